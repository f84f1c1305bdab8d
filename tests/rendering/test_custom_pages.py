"""A page with an author's own code behaves as it does in stock Quarto."""

import re
import shutil

import pytest

from peerbeat.paths import read_files, write_files
from rendering.books import (
    commit_files,
    copy_data,
    get_git_status,
    list_colliding_files,
    read_pdf_text,
    replace_text,
    run_process,
    write_colliding_files,
    write_page,
    write_small_book,
)

CUSTOM_PAGE = """
```{python}
import pandas as pd
import peerbeat
from IPython.display import HTML, display
from statsmodels.iolib.table import SimpleTable
import helper

namespace = vars(say)
namespace |= {"evidence": lambda study: "RENAMED"}
print("patched", say.evidence(study))
print("encrypted", get_ipython().kernel.parent.curve_secretkey is not None)
print("loaded", peerbeat.load().panel["firm"].nunique(), "and kept", study.panel["firm"].nunique())
print("rows", len(study.sample) == study.results["baseline"]["n"], "weight" in study.holdings)
print("extra", pd.read_csv("../data/extra.csv")["value"][0], "outside", helper.read())
display(pd.DataFrame({"inframe": [1]}), pd.DataFrame({"instyler": [1]}).style.set_uuid("mine"))
display(HTML("<table><tr><td>inhtml</td></tr></table>"), SimpleTable([["instatsmodels"]]))
```

The share is $s = `{python} say.percent(0.125)`$.
"""
CACHED_PAGE = """
```{python}
say.evidence(study)
```

```{python}
figures.sigmoid()
```
"""
FILES = {
    "book/chapters/helper.py": b'from pathlib import Path\nread = Path("../../outside.txt").read_text',
    "book/chapters/_metadata.yml": b"execute:\n  echo: false\ntoc-title: From the directory\n",
    "book/data/extra.csv": b"value\nprivate\n",
    "book/second.py": b'import pathlib\npathlib.Path("_variables.yml").write_text("word: scripted")\n',
    "outside.txt": b"first",
}


@pytest.fixture(scope="module")
def book(tmp_path_factory, markets):
    """Rendered on data that are not the book's own. Its cached pages fall into two batches."""
    book = write_small_book(tmp_path_factory.mktemp("author") / "book")
    write_files(FILES, book.parent)
    copy_data(markets[240], book)
    write_page(book / "chapters/mine.qmd", "Mine", CUSTOM_PAGE)
    write_page(book / "chapters/later.qmd", "Later", "The word is {{< var word >}}.\n" + CACHED_PAGE)
    replace_text(book / "_quarto.yml", "[chapters/later.qmd]", "[chapters/mine.qmd, chapters/later.qmd]")
    replace_text(
        book / "_quarto.yml", "    - _peerbeat.py before\n", "    - _peerbeat.py before\n    - second.py\n"
    )
    (book / "_variables.yml").write_text("word: unwritten")
    write_colliding_files(book)
    commit_files(book)
    data = markets[200].copy(book.with_name("data"))
    _, stderr = run_process(book, "peerbeat", "render", "--data", data, "--out", "site")
    assert stderr == ""
    return book


def read_page(book, name):
    return (book / "site" / "chapters" / f"{name}.html").read_text()


def test_it_gets_this_editions_data_and_rows(book):
    assert "loaded 200 and kept 200" in read_page(book, "mine")
    assert "rows True True" in read_page(book, "mine")


def test_a_file_in_the_root_does_not_replace_a_download(book):
    assert list_colliding_files(book / "site") == []


def test_it_reads_files_at_their_real_paths(book):
    assert "extra private outside first" in read_page(book, "mine")


def test_its_code_does_not_affect_another_page(book):
    assert [path.name for path in book.glob("site/**/*.html") if "RENAMED" in path.read_text()] == [
        "mine.html"
    ]


def test_its_kernel_is_encrypted(book):
    assert "encrypted True" in read_page(book, "mine")


@pytest.mark.parametrize("word", ["inframe", "instyler", "inhtml", "instatsmodels"])
def test_its_tables_are_tables_on_the_web_and_in_the_pdf(book, word):
    assert re.search(rf"<t[dh][^>]*>\s*{word}\s*</t[dh]>", read_page(book, "mine"))
    assert "cdn" not in read_page(book, "mine")
    printed = read_pdf_text(book / "site/handout.pdf")
    assert word in printed
    assert not re.search(r"<class|object|Styler|<t[dh]", printed)


def test_a_formatted_number_works_inside_math(book):
    assert "<mn>12.5</mn><mi>%</mi>" in read_page(book, "mine")


def test_directory_metadata_and_a_second_script_are_honored(book):
    assert "The word is scripted." in read_page(book, "later")
    assert "figures.sigmoid" not in read_page(book, "later")


def test_git_ignores_everything_that_derives_from_the_data(book):
    assert get_git_status(book) == " M _variables.yml\n"


@pytest.mark.slow
def test_a_file_outside_the_book_is_read_again_and_the_book_equals_a_stock_render(book, markets, tmp_path):
    copy, data = shutil.copytree(book, tmp_path / "copy"), book.with_name("data").copy(tmp_path / "data")
    (tmp_path / "outside.txt").write_text("second")
    run_process(copy, "peerbeat", "render", "--data", data, "--out", "site", EXECUTION_LOG=tmp_path / "runs")
    assert "outside second" in read_page(copy, "mine")
    assert (tmp_path / "runs").read_text().split() == ["mine", "mine"]

    run_process(tmp_path, "git", "clone", book, "stock")
    stock = tmp_path / "stock"
    write_files(
        {name: (copy / name).read_bytes() for name in ("_freeze/edition.json", "data/extra.csv")}, stock
    )
    copy_data(markets[200], stock)
    (stock / "_peerbeat.py").write_text("")
    run_process(stock, "git", "rm", *list_colliding_files(stock))
    run_process(stock, "quarto", "render", EXECUTION_LOG=tmp_path / "stock-runs")
    assert len((tmp_path / "stock-runs").read_text().split()) == 8

    def strip_cell_ids(content):
        return re.sub(rb' id="[0-9a-f]{8}"| data-execution_count="\d+"', b"", content)

    site = read_files(copy / "site")
    for name, content in read_files(stock / "_draft").items():
        if "figure-typst" not in name and name != "handout.pdf":
            assert strip_cell_ids(content) == strip_cell_ids(site[name]), name
    assert read_pdf_text(stock / "_draft/handout.pdf") == read_pdf_text(copy / "site/handout.pdf")
