"""Execute a page's code on a study and apply its conditions, as Quarto would, to read its text."""

import ast
import re
from pathlib import Path
from unittest.mock import patch

from peerbeat.report.facts import describe_edition

BOOK = Path(__file__).parents[1]
PAGES = {path.stem: path for path in [BOOK / "index.qmd", *sorted(BOOK.glob("chapters/*.qmd"))]}
CODE = re.compile(r"^ *```\{python\}\n(.*?)^ *```$|`\{python\} ([^`]+)`", re.DOTALL | re.MULTILINE)
INNERMOST_SPAN = re.compile(r"\[((?:[^][]|\[[^][]*\](?!\{))*)\]\{([^}]*)\}")
_flags_by_study = {}


def is_visible(attributes, flags, profiles):
    if "students" in profiles and re.search(r"\.(solution|answer)\b", attributes):
        return False
    conditions = re.findall(r'(when|unless)-(meta|profile)="([^"]+)"', attributes)
    holds = all(
        (value in (flags if kind == "meta" else profiles)) == (mode == "when")
        for mode, kind, value in conditions
    )
    return not holds if ".content-hidden" in attributes else holds


def select_visible_text(source, flags, profiles):
    stack, lines = [], []
    for line in source.splitlines():
        if not (fence := re.match(r" *:::+(.*)", line)):
            lines += [line] * all(stack)
        elif fence[1].strip():
            stack.append(is_visible(fence[1], flags, profiles))
        else:
            stack.pop()
    assert not stack, "a div is not closed"
    text, replaced = "\n".join(lines), True
    while replaced:
        text, replaced = INNERMOST_SPAN.subn(
            lambda span: span[1] * is_visible(span[2], flags, profiles), text
        )
    return text


def render_page_text(page, study, *profiles):
    """The Markdown that this edition shows, on one line. Figures and tables are skipped."""
    if id(study) not in _flags_by_study:
        _flags_by_study[id(study)] = (
            study,
            {*describe_edition(study)["flags"], *["has-record"] * bool(study.record)},
        )
    namespace = {}

    def execute_code(match):
        if match[2]:
            result = eval(match[2], namespace)
            # Quarto leaves an expression with an empty result standing in the page.
            assert isinstance(result, str) and result, match[2]
            return result
        if re.search(r"#\| label: (fig|tbl)-", match[1]):
            return ""
        if not isinstance(ast.parse(match[1]).body[-1], ast.Expr):
            exec(match[1], namespace)
            return ""
        return re.sub(r"\\(\W|_)", r"\1", eval(match[1].strip().splitlines()[-1], namespace).data)

    with patch("peerbeat.book.open_study", lambda: study):
        executed = CODE.sub(execute_code, PAGES[page].read_text("utf-8"))
    text = " ".join(select_visible_text(executed, _flags_by_study[id(study)][1], profiles).split())
    assert not re.search(r"(?<![.\w])(nan|inf)\b", text), page
    return text
