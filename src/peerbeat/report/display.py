"""How results enter a chapter: as Markdown and SVG, which serve the website and the handout alike."""

import re
from typing import Any

from IPython.core.formatters import DisplayFormatter
from IPython.core.getipython import get_ipython


def escape_markdown(text: str) -> str:
    """Markdown that shows exactly this text, whatever a firm's name contains."""
    if re.fullmatch(r"[+−-]?\d[\d,]*(\.\d+)?%?", text):  # so that a number works inside math too
        return text.replace("%", r"\%")
    return re.sub(r"([!-/:-@\[-`{-~])", r"\\\1", " ".join(text.split()))


def convert_table_to_markdown(table: Any) -> str:
    """The bare table, which the theme styles."""
    html = table.as_raw_html()
    bare = html[html.index("<table") : html.rindex("</table>")]
    return f"```{{=html}}\n{' '.join(bare.split())}</table>\n```"


class _BookFormatter(DisplayFormatter):
    """Quarto drops most HTML outputs from the PDF, and loads outside scripts for them on the web."""

    def format(self, obj: Any, include: Any = None, exclude: Any = None) -> tuple[Any, Any]:
        outputs, metadata = super().format(obj, include, exclude)
        html = outputs.get("text/html", "")
        if re.search(r"<(table|div|p|ul|ol|h\d)\b", html) and "<script" not in html:
            outputs.setdefault("text/markdown", f"```{{=html}}\n{outputs.pop('text/html').strip()}\n```")
        return outputs, metadata


def use_book_formats() -> None:
    shell = get_ipython()
    if shell is None or shell.display_formatter is None:
        return
    formatters = shell.display_formatter.formatters
    shell.display_formatter = _BookFormatter(parent=shell, formatters=formatters)
    formatters["text/markdown"].for_type(str, escape_markdown)
    formatters["text/markdown"].for_type("great_tables.gt.GT", convert_table_to_markdown)
    formatters["text/html"].for_type("great_tables.gt.GT", lambda table: None)
    formatters["image/svg+xml"].for_type(
        "peerbeat.report.figures.theme.Chart", lambda chart: chart._repr_svg_()
    )
