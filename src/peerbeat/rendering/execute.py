"""Execute and cache the pages whose code only displays the study. Stock Quarto executes all other pages.

Only a page's code is executed and cached, so a prose edit executes nothing. Pages are executed in batches,
each as one document, because starting a kernel costs more than a page does.
"""

import json
import os
import posixpath
import re
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from peerbeat.paths import read_files, write_files
from peerbeat.rendering import cache, quarto
from peerbeat.rendering.project import Book, write_chapter_list
from peerbeat.rendering.quarto import MARKDOWN, ExecutedPage
from peerbeat.terminal import print_stage

_CELL = re.compile(r"(?ms)^[ \t]*(?P<fence>`{3,}) *\{(?P<language>\w+)[^\n]*\n(?P<code>.*?)^[ \t]*(?P=fence)")
_INLINE = re.compile(r"(?<!`)`\{(?P<language>\w+)\}[ \t](?P<code>[^`]+)`")
# A closed grammar: no line in it can read a file or change state that another page in its kernel sees.
_MODULE = "(explorables|figures|say|tables|workshop)"
_CACHEABLE_LINE = re.compile(
    rf"""\s*( from\ peerbeat\ import\ {_MODULE}(,\ {_MODULE})*
            | from\ peerbeat\.book\ import\ open_study
            | study\ =\ open_study\(\)
            | facts\ =\ say\.collect_facts\(study\)
            | facts(\.[a-z]\w*){{2}}
            | {_MODULE}\.[a-z]\w*\((study)?\)
        )?\s*(\#.*)?""",
    re.VERBOSE,
)
# Front matter, a fence that may quote a cell, a label that another page may repeat, and markup that reads
# a file or the environment.
_UNCACHEABLE_MARKUP = re.compile(
    r"\A\s*---|````|#\| *label:(?! *(fig|tbl|lst)-)|\{\{< *(include|embed|env) |!\["
)

_MAX_KERNELS = min(os.cpu_count() or 1, 4)
_BATCH_PAGE = "peerbeat-batch.qmd"
_PROSE_MARKER = "<!-- peerbeat: prose -->"
_PAGE_MARKER = "<!-- peerbeat: next page -->"
_RESET_CELL = """```{python}
#| include: false
import gc, os
gc.freeze()  # spares the reset a slow garbage collection
# An orderly shutdown sometimes hangs for seconds, and there is nothing to save.
get_ipython().kernel.do_shutdown = lambda restart, end=os._exit: end(0)
%reset -sf
```"""


def is_cacheable(book: Book, page: str) -> bool:
    text, options = book.pages[page], book.get_execution_options(page)
    chunks = _find_code(text)
    return (
        page in book.sources
        and page.endswith((".qmd", ".md"))
        and options == book.get_execution_options(page, "typst")
        and not options.keys() & {"jupyter", "engine"}
        and not _UNCACHEABLE_MARKUP.search(text)
        and all(chunk["language"] == "python" for chunk in chunks)
        and all(_CACHEABLE_LINE.fullmatch(line) for chunk in chunks for line in chunk["code"].splitlines())
        # That call also sets the display formats, which must not depend on the previous page.
        and all("open_study()" in chunk["code"] for chunk in chunks[:1])
    )


def ensure_pages(book: Book, inputs: cache.StudyInputs) -> dict[str, ExecutedPage]:
    """The results of the cacheable pages that have code. Only the default data's are stored in the book."""
    context = inputs.key, quarto.find_quarto()[1]
    keys = {
        page: cache.compute_key(page, _strip_prose(text), book.get_execution_options(page), context)
        for page, text in book.pages.items()
        if _CELL.search(text) and is_cacheable(book, page)
    }
    tracked = {page: book.directory / "_freeze/simulated" / posixpath.splitext(page)[0] for page in keys}
    private = {page: cache.get_cache_directory("pages") / key for page, key in keys.items()}
    executed = {}
    with cache.lock_cache("pages"):  # another render may be updating the tracked pages
        for page, key in keys.items():
            for entry in (tracked[page], private[page]):
                if page not in executed and cache.has_valid_checksum(entry, key):
                    executed[page] = read_files(entry)
                    del executed[page][cache.CHECKSUM_FILE]
    executed |= _execute_pages(book, [page for page in keys if page not in executed], inputs)
    if cache.hash_code() == inputs.code_hash:  # after an edit, the keys may not describe the results
        with cache.lock_cache("pages"):
            for page, key in keys.items():
                cache.store_entry(private[page], key, partial(write_files, executed[page]))
                if inputs.simulate_if_empty and not inputs.file_hashes and book.directory == Path.cwd():
                    cache.store_entry(tracked[page], key, partial(write_files, executed[page]))
    return executed


def prepare_project(
    project: Path, book: Book, inputs: cache.StudyInputs, executed: dict[str, ExecutedPage]
) -> None:
    """Give Quarto the `executed` results and no others, the edition's chapters, and edition.json."""
    for page in {*book.pages, *(name for name in book.sources if name.endswith(".qmd"))}:
        quarto.delete_frozen_page(project, page)
    for page, result in executed.items():
        markdown = _restore_prose(book.pages[page], result[MARKDOWN].decode())
        quarto.write_frozen_page(project, page, book.sources[page], result | {MARKDOWN: markdown.encode()})
    write_chapter_list(project, book if book.is_abridged else None)
    edition = json.loads((cache.ensure_study(inputs) / "edition.json").read_bytes())
    edition["flags"] += [flag for flag, page in cache.OPTIONAL_PAGES.items() if page in book.pages]
    write_files({"_freeze/edition.json": json.dumps(edition).encode()}, project)


def _find_code(text: str) -> list[re.Match[str]]:
    """The cells and inline expressions, in order."""
    cells = list(_CELL.finditer(text))
    inline = [x for x in _INLINE.finditer(text) if not any(c.start() <= x.start() < c.end() for c in cells)]
    return sorted(cells + inline, key=re.Match.start)


def _strip_prose(text: str) -> str:
    chunks = [f"\n\n{chunk[0]}\n\n" if chunk.re is _CELL else chunk[0] for chunk in _find_code(text)]
    return _PROSE_MARKER.join(["", *chunks, ""])


def _restore_prose(text: str, executed: str) -> str:
    """Replace each chunk of code in `text` with its result in `executed`, the output for `_strip_prose`."""
    for chunk, result in reversed([*zip(_find_code(text), executed.split(_PROSE_MARKER)[1:-1], strict=True)]):
        text = text[: chunk.start()] + result + text[chunk.end() :]
    return text


def _execute_pages(book: Book, pages: list[str], inputs: cache.StudyInputs) -> dict[str, ExecutedPage]:
    by_options: dict[str, list[str]] = {}
    # Figures take the longest, so their pages are distributed first.
    for page in sorted(pages, key=lambda page: -book.pages[page].count("label: fig-")):
        by_options.setdefault(str(book.get_execution_options(page)), []).append(page)
    batches = []
    for group in by_options.values():
        kernel_count = min(_MAX_KERNELS, (len(group) + 2) // 3)  # a kernel pays off from about three pages
        batches += [group[index::kernel_count] for index in range(kernel_count)]
    variables = {cache.STUDY_VARIABLE: f"{inputs.key} {os.getpid()}"}
    with cache.create_scratch_directory() as scratch:
        projects = {scratch / f"batch-{index}": batch for index, batch in enumerate(batches)}
        with ExitStack() as running:
            for project, batch in projects.items():
                _write_batch(book, batch, project)
                running.enter_context(quarto.run_quarto(", ".join(batch), project, **variables))
            cache.ensure_study(inputs)  # while the kernels start and import their libraries
            if pages:
                print_stage(f"Executing the code of {len(pages)} of {len(book.pages)} pages")
        return {**dict(_split_batch(book, batch, project)) for project, batch in projects.items()}


def _write_batch(book: Book, batch: list[str], project: Path) -> None:
    # Only the execution is needed, so Pandoc gets an empty page with no theme.
    html = {"minimal": True, "theme": "none", "filters": [{"at": "pre-ast", "path": "blank.lua"}]}
    config = {
        "project": {"render": [_BATCH_PAGE]},
        "title": "batch",  # without one, Quarto turns the first heading into the title
        "format": {"html": html},
        "execute": book.get_execution_options(batch[0]) | {"freeze": "auto", "daemon": False},
    }
    pages = [f"{_RESET_CELL}\n\n{_PAGE_MARKER}\n\n{_strip_prose(book.pages[page])}\n\n" for page in batch]
    files = {
        "_quarto.yml": json.dumps(config).encode(),
        "blank.lua": b"function Pandoc(doc) return pandoc.Pandoc({}, doc.meta) end",
        _BATCH_PAGE: "".join(pages).encode(),
    }
    write_files(files, project)


def _split_batch(book: Book, batch: list[str], project: Path) -> Iterator[tuple[str, ExecutedPage]]:
    """Each page's result, with the figure names that Quarto gives when it executes that page alone."""
    files, cell_offset = quarto.read_frozen_page(project, _BATCH_PAGE), 0
    for page, markdown in zip(batch, files[MARKDOWN].decode().split(_PAGE_MARKER)[1:], strict=True):
        cell_offset += 1  # the reset cell
        figures = {}
        for name, content in files.items():
            if (path := quarto.get_figure_prefix(_BATCH_PAGE) + name) in markdown:
                if unlabeled := re.fullmatch(r"cell-(\d+)(.*)", name):
                    name = f"cell-{int(unlabeled[1]) - cell_offset}{unlabeled[2]}"
                figures[name] = content
                markdown = markdown.replace(path, quarto.get_figure_prefix(page) + name)
        yield page, figures | {MARKDOWN: markdown.strip("\n").encode() + b"\n"}
        cell_offset += len(_CELL.findall(book.pages[page]))
