"""The whole book: from the checkout, from a wheel and from git."""

import csv
import html
import json
import re
import sys
import venv
from pathlib import Path

import pandas as pd
import pypdfium2
import pytest
from editions import list_snapshots, publish_edition

from peerbeat.paths import read_files
from peerbeat.rendering.project import read_book
from peerbeat.simulation import write_market
from rendering.books import CHECKOUT, read_pdf_text, run_process

STOCKPUP = CHECKOUT.parent / "shared" / "data" / "stockpup"
MARKUP = "=<script>alert(1)</script> $x$ #let *a* | {{< env SECRET >}}"


@pytest.fixture(scope="module", autouse=True)
def only_installed_packages():
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("PYTHONPATH", raising=False)
        yield


def install_package(requirement, directory):
    """A new environment with its own peerbeat. It borrows the libraries, which take a minute to install."""
    venv.create(directory, symlinks=True)
    libraries = Path(pd.__file__).parents[1]
    (next(directory.glob("lib/*/site-packages")) / "libraries.pth").write_text(str(libraries))
    pip = (sys.executable, "-m", "pip", "--python", directory / "bin" / "python")
    run_process(directory, *pip, "install", "--no-deps", "--ignore-installed", requirement)
    return directory / "bin" / "peerbeat"


def test_the_default_render_prints_no_warning(site, shared_directory):
    assert (shared_directory / "default-book.log").read_text() == ""
    assert not [page for page in site.rglob("*.html") if "cell-output-stderr" in page.read_text()]
    assert {"handout.pdf", "results.json", "scores.csv", "workshop.ipynb", "usdata.csv"} <= {
        path.name for path in site.iterdir()
    }


@pytest.mark.parametrize("where", ["committed", "rendered"])
def test_the_frozen_pages_are_small_and_name_no_local_path(site, where):
    files = read_files((CHECKOUT if where == "committed" else site.parent) / "_freeze" / "simulated")
    assert 0 < sum(map(len, files.values())) < 5_000_000
    local = re.compile(
        rb"(?<![\w./-])/(home|Users|root|tmp|var|work)/|[A-Z]:\\\w|site-packages|peerbeat-batch"
    )
    assert [name for name, content in files.items() if local.search(content)] == []


def write_markup_market(directory):
    write_market(directory, firms=300, seed=1, premium=0.05)
    panel = pd.read_csv(directory / "usdata.csv", converters={"firm": str}).drop(columns="simulated_premium")
    firms = pd.read_csv(directory / "usfirms.csv", dtype=str, keep_default_na=False)
    panel["firm"], firms["empresa"] = MARKUP + " f" + panel["firm"], MARKUP + " f" + firms["empresa"]
    firms["naics1"] = MARKUP + " i" + firms["naics1"]
    panel[MARKUP + " signal"] = panel["revenue"] / panel["totalassets"]
    panel["adjprice"] *= 1.02 ** (panel["year"] - 2000)  # real data pay dividends
    earlier = panel.query("year < 2022").assign(revenue=panel["revenue"] * 1.01)
    earlier.to_csv(directory / "usdata.csv", index=False)
    firms.to_csv(directory / "usfirms.csv", index=False)
    study = {"source": MARKUP + " source", "extra_signals": [MARKUP + " signal"], "paper": "letter"}
    (directory / "study.yml").write_text(json.dumps(study))
    publish_edition(directory)
    panel.to_csv(directory / "usdata.csv", index=False)


def test_a_wheel_renders_names_with_markup_as_text(tmp_path):
    run_process(tmp_path, sys.executable, "-m", "pip", "wheel", "--no-deps", CHECKOUT)
    peerbeat = install_package(next(tmp_path.glob("peerbeat-*.whl")), tmp_path / "venv")
    write_markup_market(tmp_path / "names")
    untouched = read_files(tmp_path / "venv"), read_files(tmp_path / "names")

    _, stderr = run_process(
        tmp_path, peerbeat, "render", "--data", "names", "--out", "out", SECRET="leaked-secret"
    )
    assert stderr == ""
    assert read_files(tmp_path / "venv") == untouched[0]
    assert read_files(tmp_path / "names").items() > untouched[1].items()
    assert len(list_snapshots(tmp_path / "names")) == 2
    assert "What moved the spread" in (tmp_path / "out/chapters/14-changes.html").read_text()

    pages = "".join(page.read_text() for page in (tmp_path / "out").rglob("*.html"))
    printed = read_pdf_text(tmp_path / "out" / "handout.pdf")
    with pypdfium2.PdfDocument(tmp_path / "out" / "handout.pdf") as handout:
        assert handout.get_page_size(0) == (612, 792)  # US Letter
        assert len(handout) <= 45  # with long names, and three pages on the ranking and the changes
    assert "<script>alert" not in pages
    assert "leaked-secret" not in pages + printed
    for text in (html.unescape(pages), printed):
        squeezed = re.sub(r"[\s\u200b\u2060]", "", text)
        for kind in ("f", "source", "signal"):
            assert MARKUP.replace(" ", "") + kind in squeezed
    with (tmp_path / "out" / "scores.csv").open(encoding="utf-8-sig") as file:
        scores = list(csv.DictReader(file))
    assert scores
    assert all(MARKUP in row[key] and row[key][0] != "=" for row in scores for key in ("firm", "industry"))


@pytest.fixture(scope="module")
def from_git(tmp_path_factory):
    if not (CHECKOUT / ".git").exists():
        pytest.skip("the checkout is not a git repository")
    directory = tmp_path_factory.mktemp("from-git")
    peerbeat = install_package(f"git+{CHECKOUT.as_uri()}", directory / "venv")
    run_process(directory, peerbeat, "init", "book")
    return peerbeat, directory / "book"


def test_an_install_from_git_carries_the_book_and_its_data(from_git):
    peerbeat, book = from_git
    assert read_book(book).pages.keys() == read_book(CHECKOUT).pages.keys()
    assert list(peerbeat.parents[1].rglob("peerbeat/book_source/data/smarket/Smarket.csv"))
    assert list(peerbeat.parents[1].rglob("peerbeat/book_source/data/jkp/*.csv"))
    assert (book / "_environment-generated").exists()
    assert read_book(book, "part1,students").is_abridged


def assert_matches(found, expected):
    if isinstance(expected, dict | list):
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_matches(found[key], expected[key])
    else:
        assert found == pytest.approx(expected, abs=1e-6)


@pytest.mark.slow
@pytest.mark.skipif(not STOCKPUP.exists(), reason="the real panel is not beside the checkout")
def test_a_real_panel_renders(from_git, tmp_path):
    peerbeat, book = from_git
    _, stderr = run_process(book, peerbeat, "render", "--data", STOCKPUP.copy(tmp_path / "data"))
    assert stderr == ""
    expected = json.loads((STOCKPUP / "expected.json").read_text())
    assert_matches(json.loads((book / "_book/results.json").read_text()), expected)
    assert f"{expected['baseline']['n']:,}" in read_pdf_text(book / "_book/handout.pdf")
    assert not (book / "_book/usdata.csv").exists()
    assert not [page for page in book.glob("_book/**/*.html") if "cell-output-stderr" in page.read_text()]
