"""A small book with the real configuration and theme, and helpers to render and inspect it."""

import hashlib
import os
import re
import shutil
import subprocess
import time
import uuid
from pathlib import Path

import pypdfium2

from peerbeat.rendering.project import copy_book

CHECKOUT = Path(__file__).parents[2]

# Every kernel runs this first. It appends the name of each page that it executes to the file EXECUTION_LOG.
# If PAUSE_FILE is set, it creates that file and sleeps.
KERNEL_SPY = """
def log_execution(cell):
    import os, pathlib, re, time
    with open(os.environ.get("EXECUTION_LOG", os.devnull), "a") as log:
        log.writelines(f"{name}\\n" for name in re.findall(r"# page (\\w+)", cell.raw_cell))
    if "PAUSE_FILE" in os.environ and "# page" in cell.raw_cell:
        pathlib.Path(os.environ["PAUSE_FILE"]).touch()
        time.sleep(120)
get_ipython().events.register("pre_run_cell", log_execution)
"""

SETUP_CELL = """
```{python}
#| include: false
from peerbeat import figures, say, tables
from peerbeat.book import open_study
study = open_study()  # page NAME
```
"""

INDEX = """Front page: `{python} say.evidence(study)` See @fig-curve.

[Get the [results](results.json).]{.web-only}

::: {.content-visible when-meta="has-record"}
See also @sec-record.
:::
"""

DETAILS = """An opening sentence.

```{python}
tables.file_hashes(study)
```

`{python} say.evidence(study)` starts a line, and ``{python} 1 / 0`` only looks like code.

- A list holds a cell
  ```{python}
  say.evidence(study)
  ```
  and goes on with `{python} say.evidence(study)` `{python} say.evidence(study)`.

::: {.callout-note}
Quarto's own blocks work with our theme.
:::

```{python}
#| label: fig-curve
#| fig-cap: A curve.
#| fig-alt: A curve that rises.
figures.sigmoid()
```

[Get the [notebook](/workshop.ipynb), [scores](../scores.csv) and [panel](/usdata.csv).]{.web-only}

::: {.solution}
```{python}
#| label: fig-hidden
#| fig-cap: For teachers.
figures.sigmoid()
```
:::

::: {.questions}
1. A question?

   ::: {.answer}
   The secret answer.
   :::
:::
"""

CHAPTER_LIST = """  chapters:
    - index.qmd
    - part: First
      chapters: [chapters/details.qmd]
    - part: Second
      chapters: [chapters/later.qmd]
    - part: Third
      chapters: [chapters/12-record.qmd]
"""


def write_page(path, title, text):
    """The tests share a cache, so each page's code gets a unique comment."""
    path.write_text(f"# {title}\n{SETUP_CELL.replace('NAME', f'{path.stem} {uuid.uuid4()}')}\n{text}")


def write_small_book(directory):
    copy_book(directory)
    shutil.rmtree(directory / "chapters")
    (directory / "chapters").mkdir()
    config = directory / "_quarto.yml"
    config.write_text(re.sub(r"  chapters:\n(    .*\n|  appendices:\n)+", CHAPTER_LIST, config.read_text()))
    write_page(directory / "index.qmd", "Summary {.unnumbered}", INDEX)
    write_page(directory / "chapters/details.qmd", "Details", DETAILS)
    (directory / "chapters/later.qmd").write_text("# Later\n\nThe audit's words.\n")
    (directory / "chapters/12-record.qmd").write_text("# Factors {#sec-record}\n\nThe record's words.\n")
    return directory


def copy_data(market, book):
    """With an old modification time, as an unpacked archive would have."""
    for path in market.glob("*.*"):
        os.utime(shutil.copy(path, book / "data"), (1e9, 1e9))


def write_colliding_files(book, names=("results.json", "scores.csv", "workshop.ipynb", "usdata.csv")):
    """Files in the book's root that have the names of downloads."""
    for name in names:
        (book / name).write_text('{"cells": [], "metadata": {}, "from": "the book root"}')
        os.utime(book / name, (4e9, 4e9))  # Quarto copies a file only over an older one


def list_colliding_files(site):
    return [path.name for path in site.iterdir() if path.is_file() and b"the book root" in path.read_bytes()]


def read_report_text(site):
    """The text of the pages, the search index and the PDF."""
    files = [*site.rglob("*.html"), site / "search.json"]
    return " ".join([*(path.read_text() for path in files), read_pdf_text(site / "handout.pdf")])


def read_pdf_text(path):
    with pypdfium2.PdfDocument(path) as document:
        return " ".join(" ".join(page.get_textpage().get_text_range() for page in document).split())


def get_hash_prefix(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def assert_report_shows(site, market):
    """The website, the PDF and results.json all give the hash of that market's panel."""
    expected = get_hash_prefix(market / "usdata.csv")
    assert expected in (site / "chapters/details.html").read_text()
    assert expected in read_pdf_text(site / "handout.pdf")
    assert expected in (site / "results.json").read_text()
    assert (site / "chapters/details_files/figure-html/fig-curve-output-1.svg").exists()


def replace_text(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new))


def start_process(directory, *command, stderr=subprocess.PIPE, **variables):
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.Popen(
        list(map(str, command)),
        cwd=directory,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=stderr,
        text=True,
    )


def run_process(directory, *command, status=0, **variables):
    process = start_process(directory, *command, **variables)
    stdout, stderr = process.communicate()
    assert process.returncode == status, (stdout, stderr)
    return stdout, stderr


def wait_until(condition, timeout=90):
    deadline = time.monotonic() + timeout
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.2)


def commit_files(directory):
    run_process(directory, "git", "init")
    run_process(directory, "git", "add", "--all")
    run_process(directory, "git", "config", "user.name", "Test")
    run_process(directory, "git", "config", "user.email", "test@example.com")
    run_process(directory, "git", "commit", "-m", "All")


def get_git_status(directory):
    return run_process(directory, "git", "status", "--porcelain")[0]
