"""Reading a book: its sources, its chapter list, and which pages are cached."""

import re

import pytest

from peerbeat.errors import InputError
from peerbeat.paths import read_files, write_files
from peerbeat.rendering.execute import is_cacheable
from peerbeat.rendering.project import copy_book, read_book, read_sources
from peerbeat.rendering.render import is_self_contained
from rendering.books import CHECKOUT, replace_text


def format_cell(code):
    return f"```{{python}}\n{code}\n```"


def test_every_shipped_page_is_cached():
    book = read_book(CHECKOUT)
    assert [page for page in book.pages if not is_cacheable(book, page)] == []
    assert is_self_contained(book)


def test_a_teacher_can_delete_and_repeat_paragraphs_and_keep_the_cache(tmp_path):
    copy_book(tmp_path)
    path = tmp_path / "index.qmd"
    kept, *_, removed = [line for line in path.read_text().splitlines() if "`{python} " in line]
    replace_text(path, removed, f"A sentence of my own.\n\n{kept}")
    assert is_cacheable(read_book(tmp_path), "index.qmd")


@pytest.mark.parametrize(
    "addition",
    [
        pytest.param(format_cell('say.LABELS |= {"be_me": "RENAMED"}'), id="changes the package"),
        pytest.param(format_cell("figures.sigmoid(); tables.odds = None"), id="second statement"),
        pytest.param(format_cell("figures.sigmoid().savefig('a.png')"), id="writes a file"),
        pytest.param("`{python} say.count(len(open('notes.txt').read()))`", id="reads a file inline"),
        pytest.param(format_cell("from peerbeat import load"), id="loads other data"),
        pytest.param(format_cell("%run helper.py"), id="magic"),
        pytest.param(format_cell("#| label: setup"), id="label that another page may repeat"),
        pytest.param("```{r}\nfigures.sigmoid()\n```", id="other language"),
        pytest.param("{{< include _part.qmd >}}", id="include"),
        pytest.param("![A photo](../data/photo.png)", id="image"),
        pytest.param(f"````\n{format_cell('figures.sigmoid()')}\n````", id="quoted cell"),
    ],
)
def test_a_page_that_can_affect_or_depend_on_anything_else_is_not_cached(book, addition):
    assert is_cacheable(read_book(book), "index.qmd")
    replace_text(book / "index.qmd", "Front page:", f"{addition}\n\nFront page:")
    assert not is_cacheable(read_book(book), "index.qmd")


@pytest.mark.parametrize("prefix", ["---\njupyter: other\n---\n", format_cell("tables.odds()") + "\n"])
def test_front_matter_or_code_before_open_study_is_not_cached(book, prefix):
    replace_text(book / "index.qmd", "# Summary", f"{prefix}# Summary")
    assert not is_cacheable(read_book(book), "index.qmd")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("chapters/_metadata.yml", "jupyter: other"),
        ("chapters/_metadata.yml", "format: {typst: {echo: false}}"),
        ("_quarto-students.yml", "project: {pre-render: second.py}"),
        ("_quarto-students.yml", "bibliography: ../shared.bib"),
        ("_quarto-students.yml", "project: {resources: [data/*.md]}"),
        ("_quarto-students.yml", "project: {resources: [data]}"),
        ("_quarto-students.yml", "project: {resources: /data/}"),
        ("chapters/later.qmd", "[x](../data/README.md#top)"),
        ("chapters/later.qmd", '[x](/data/READ%4DE.md "Title")'),
        ("chapters/later.qmd", "[x]: <../data/README.md>"),
        ("chapters/later.qmd", '<a href="../data/README.md">x</a>'),
        ("_environment", "QUARTO_PROFILE=students"),
    ],
)
def test_a_book_with_external_inputs_is_left_to_stock_quarto(book, name, text):
    assert is_self_contained(read_book(book, "students"))
    write_files({name: text.encode()}, book)
    assert not is_self_contained(read_book(book, "students"))


def test_a_very_long_link_is_not_an_error(book):
    (book / "chapters/later.qmd").write_text(f"[x](data:text/plain,{'a' * 5000})")
    assert is_self_contained(read_book(book))


def test_execution_options_come_from_the_book_and_then_the_pages_directory(book):
    replace_text(book / "_quarto.yml", "fig-format: svg", "fig-format: png\necho: true")
    (book / "chapters/_metadata.yml").write_text("execute: {echo: false}")
    get_options = read_book(book).get_execution_options
    assert get_options("chapters/details.qmd") == get_options("index.qmd") | {"echo": False}
    assert get_options("index.qmd").items() >= {"echo": True, "fig-format": "png"}.items()


@pytest.mark.parametrize("prefix", ["./chapters/", "chapters//", "theme/../chapters/", "{book}/chapters/"])
def test_a_chapter_path_that_breaks_references_is_refused_with_its_correction(book, prefix):
    replace_text(book / "_quarto.yml", "chapters/later", f"{prefix.format(book=book)}later")
    with pytest.raises(InputError, match=r"Write chapters/later\.qmd"):
        read_book(book)


def test_any_page_can_be_omitted_and_an_empty_part_goes_with_it(book):
    edition = read_book(book, omitted_pages=["chapters/later.qmd"])
    assert list(edition.pages) == ["index.qmd", "chapters/details.qmd", "chapters/12-record.qmd"]
    assert [entry["part"] for entry in edition.config["book"]["chapters"][1:]] == ["First", "Third"]


def test_data_output_and_intermediate_files_are_not_sources(book):
    before = set(read_sources(book))
    others = [
        "data/a.csv",
        "mine/usdata.csv",
        "report/.peerbeat.json",
        "report/index.html",
        "venv/pyvenv.cfg",
    ]
    others += ["index.html", "index.quarto_ipynb_1", "chapters/details_files/a.svg", "images/photo.png"]
    write_files(dict.fromkeys(others, b""), book)
    assert set(read_sources(book)) - before == {"images/photo.png"}


def test_init_overwrites_nothing(tmp_path):
    (tmp_path / "_quarto.yml").write_text("Mine")
    with pytest.raises(InputError, match=r"_quarto\.yml exists"):
        copy_book(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["Mine"]


def test_init_writes_no_link_to_a_file_that_it_leaves_out(tmp_path):
    copy_book(tmp_path)
    assert "_quarto-students.yml" in read_files(tmp_path)
    for path in tmp_path.rglob("*.*md"):
        for target in re.findall(r"\]\((?!http)([^)#]+\.q?md)", path.read_text()):
            assert (path.parent / target).exists(), (path, target)
