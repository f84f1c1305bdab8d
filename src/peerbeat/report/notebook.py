"""workshop.ipynb, gathered from the `challenge` and `workshop` blocks of the chapters."""

import re
from collections.abc import Iterator
from operator import attrgetter
from textwrap import dedent

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from peerbeat.analysis.results import Study
from peerbeat.report import workshop
from peerbeat.report.display import escape_markdown
from peerbeat.report.facts import Facts

_TITLE = re.compile(r"^# (.*?)(?: \{.*\})?$", re.MULTILINE)
# Inside code, neither a comment nor a fence counts.
_VERBATIM = r"(?P<code>(?P<ticks>`{3,}|~{3,}).*?(?P=ticks)|`[^`\n]+`)"
_COMMENT = re.compile(rf"{_VERBATIM}|<!--.*?-->", re.DOTALL)
_FENCE = re.compile(rf"{_VERBATIM}|^[ \t]*:::+(?P<attributes>[^\n]*)", re.MULTILINE | re.DOTALL)
_SPAN = re.compile(r"\[(?:[^][]|\[[^][]*\])*\]\{([^}]*)\}")
_NOT_FOR_STUDENTS = re.compile(r"(content-hidden.* when|content-visible.* unless)-profile=.?students\b")
_CODE = re.compile(r"^(```+) *\{?\.?python\}? *\n(.*?)\n\1 *$", re.MULTILINE | re.DOTALL)
_GENERATED = re.compile(r"^workshop\.(\w+)\(study\)$", re.MULTILINE)
_FACT = re.compile(r"`\{python\} facts\.([\w.]+)`")
_CHALLENGE = re.compile(r"\*\*(Challenge \d+)")
_HIDDEN = {"answer", "solution"}


def build_notebook(study: Study, pages: dict[str, str], students: bool) -> str:
    """The notebook's JSON. For `students`, cells to fill in replace the solutions."""
    data = f"Data: {escape_markdown(Facts(study).data.source)}."
    if study.provenance.simulated:
        data = "The data are **simulated**, and say nothing about real stocks."
    cells = [new_markdown_cell(f"# The workshop\n\n{data}")]
    for source in pages.values():
        page = _COMMENT.sub(r"\g<code>", source)
        if page_cells := list(_gather_cells(study, page, students)):
            cells += [new_markdown_cell(f"## {title}") for title in _TITLE.findall(page)[:1]] + page_cells
    # nbformat draws random identifiers, and the same book must give the same bytes.
    cells = [cell | {"id": f"cell-{index}"} for index, cell in enumerate(cells)]
    kernel = {"name": "python3", "display_name": "Python 3", "language": "python"}
    return (
        nbformat.writes(new_notebook(cells=nbformat.from_dict(cells), metadata={"kernelspec": kernel})) + "\n"
    )


def _gather_cells(study: Study, page: str, students: bool) -> Iterator[nbformat.NotebookNode]:
    """A challenge's steps are the solutions that follow it."""
    challenge, step = "", 0
    for outer, opened, text in _split_divs(page):
        classes = outer | opened
        if students and classes & _HIDDEN:
            if {"workshop", "solution"} <= classes and not {"workshop", "solution"} <= outer:
                step += 1
                if _CODE.search(text):
                    yield new_code_cell(f"# {challenge}, step {step}: your code here\n")
                else:
                    yield new_markdown_cell(f"*{challenge}, step {step}: your answer here*")
        elif classes & {"workshop", "challenge"}:
            if "challenge" in opened:
                challenge, step = "".join(_CHALLENGE.findall(text)[:1]), 0
            if students:
                text = _SPAN.sub(lambda span: "" if _parse_classes(span[1]) & _HIDDEN else span[0], text)
            yield from _split_cells(study, "**Hints.**\n" * ("hint" in opened) + dedent(text))


def _split_divs(page: str) -> Iterator[tuple[set[str], set[str], str]]:
    """After each fence: the classes of the divs around it, those of the div that it opens, and the text."""
    fences = [fence for fence in _FENCE.finditer(page) if not fence["code"]]
    ends = [fence.start() for fence in fences[1:]] + [len(page)]
    stack: list[set[str]] = []
    for fence, end in zip(fences, ends, strict=False):
        attributes = fence["attributes"].strip(": \t")
        if not attributes:
            del stack[-1:]
        yield set().union(*stack), _parse_classes(attributes), page[fence.end() : end]
        if attributes:
            stack.append(_parse_classes(attributes))


def _parse_classes(attributes: str) -> set[str]:
    """Of `{.one .two}`, or of a bare `one`. What Quarto hides from students counts as an answer."""
    classes = set(re.findall(r"(?:^|(?<![^\s{])\.)([\w-]+)", attributes))
    return classes | {"answer"} if _NOT_FOR_STUDENTS.search(attributes) else classes


def _split_cells(study: Study, text: str) -> Iterator[nbformat.NotebookNode]:
    prose, *rest = _CODE.split(text, maxsplit=1)
    if prose := prose.strip():
        yield new_markdown_cell(
            _FACT.sub(lambda fact: escape_markdown(attrgetter(fact[1])(Facts(study))), prose)
        )
    if rest:
        _, code, remainder = rest
        if call := _GENERATED.search(code):
            yield from _split_cells(study, getattr(workshop, call[1])(study).data)
        else:
            yield new_code_cell(code)
        yield from _split_cells(study, remainder)
