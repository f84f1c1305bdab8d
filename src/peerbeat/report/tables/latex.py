"""A table as a LaTeX tabular, which needs only pdflatex and booktabs."""

import re
from itertools import groupby

from peerbeat.report.tables.theme import Table

ESCAPES = {
    **{char: "\\" + char for char in "#$%&_{}"},
    **{char: f"${char}$" for char in "<>|"},
    **{char: f"{{{char}}}" for char in "[]*"},  # or the previous line's \\ would take them as options
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "`": r"\textasciigrave{}",
    '"': r'\texttt{"}',
    "−": "$-$",
    "Δ": r"$\Delta$",
}
# pdflatex's default fonts lack these, and it would stop at one.
UNPRINTABLE = re.compile("[^ -~¡-ž–—‘’“”…€−Δ]|[«»ÐðÞþĄąĐđĘęĦħĮįĸĿŀŉŊŋŦŧŲų]")
LONG_TEXT = 45  # characters, beyond which a column wraps


def escape_latex(text: str) -> str:
    """LaTeX that shows this text and runs none of it. A character with no glyph shows as its code point."""
    printable = UNPRINTABLE.sub(lambda char: f"[U+{ord(char[0]):04X}]", " ".join(text.split()))
    return re.sub("-(?=-)", "-{}", printable.translate(str.maketrans(ESCAPES)))


def format_tabular(table: Table) -> str:
    columns = [_get_alignment(table, index) for index in range(len(table.headings))]
    lines = [rf"\begin{{tabular}}{{{''.join(columns)}}}", r"\toprule"]
    if any(shared for shared, _ in table.headings):
        spans = groupby(shared for shared, _ in table.headings)
        lines.append(_format_row([_format_span(len(list(span)), "c", shared) for shared, span in spans]))
    lines += [_format_row([escape_latex(own) for _, own in table.headings]), r"\midrule"]
    for index, row in enumerate(table.cells):
        if index in table.group_headings:
            lines.append(_format_row([_format_span(len(columns), "l", table.group_headings[index])]))
        lines.append(_format_row([escape_latex(cell) for cell in row]))
    lines.append(r"\bottomrule")
    if table.note:
        lines.append(_format_row([_format_span(len(columns), "l", table.note)]))
    return "\n".join([*lines, r"\end{tabular}", ""])


def _get_alignment(table: Table, index: int) -> str:
    if index >= table.text_columns:
        return "r"
    return r"p{0.5\linewidth}" if any(len(row[index]) > LONG_TEXT for row in table.cells) else "l"


def _format_span(width: int, alignment: str, text: str) -> str:
    return rf"\multicolumn{{{width}}}{{{alignment}}}{{{escape_latex(text)}}}"


def _format_row(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"
