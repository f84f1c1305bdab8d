"""`quarto render` and `quarto preview`."""

import re
import shutil
import socket
import urllib.request
from contextlib import suppress

import psutil
import pytest

from peerbeat.paths import read_files
from peerbeat.rendering.hooks import parse_quarto_arguments
from rendering.books import (
    assert_report_shows,
    commit_files,
    copy_data,
    get_git_status,
    get_hash_prefix,
    list_colliding_files,
    read_report_text,
    run_process,
    start_process,
    wait_until,
    write_colliding_files,
    write_small_book,
)


@pytest.fixture(scope="module")
def first_render(tmp_path_factory, markets):
    book = write_small_book(tmp_path_factory.mktemp("plain") / "a book")
    write_colliding_files(book)
    (book / "_quarto-preview.yml").write_text("toc: false")
    commit_files(book)
    copy_data(markets[200], book)
    _, stderr = run_process(book, "quarto", "render", "--profile", "part1,students")
    assert "warn" not in stderr.lower()
    return book


@pytest.fixture
def book(first_render, tmp_path):
    return shutil.copytree(first_render, tmp_path / "a book")


def test_both_profiles_work(first_render, markets):
    assert_report_shows(first_render / "_book", markets[200])
    text = read_report_text(first_render / "_book")
    assert "A question?" in text
    assert not [words for words in ("secret", "s words", "See also", "Second", "later.html") if words in text]
    assert not list(first_render.glob("_book/**/fig-hidden*"))
    assert get_git_status(first_render) == ""


def test_a_file_in_the_root_does_not_replace_a_download(first_render):
    assert list_colliding_files(first_render / "_book") == []


def test_publishing_uploads_this_edition_and_nothing_of_the_last(book, tmp_path):
    (book / "_draft/chapters/later.html").write_text("From an edition on licensed data.")
    run_process(tmp_path, "git", "init", "--bare", "origin")
    run_process(book, "git", "remote", "add", "origin", tmp_path / "origin")
    run_process(book, "git", "push", "origin", "HEAD:refs/heads/gh-pages")
    run_process(book, "quarto", "publish", "gh-pages", "--no-prompt", "--no-browser", "--profile", "part1")
    names = run_process(tmp_path / "origin", "git", "ls-tree", "-r", "--name-only", "gh-pages")[0].split()
    assert {"index.html", "handout.pdf", "results.json", "workshop.ipynb"} <= set(names)
    assert "chapters/later.html" not in names


def test_new_data_and_settings_reach_every_output_but_not_git(book, markets, tmp_path):
    copy_data(markets[240], book)
    (book / "data" / "study.yml").write_text("record: false\n")
    # A profile that has the name of a subcommand.
    stdout, stderr = run_process(
        book, "quarto", "render", "--profile", "preview", EXECUTION_LOG=tmp_path / "runs"
    )
    assert_report_shows(book / "_book", markets[240])
    assert sorted((tmp_path / "runs").read_text().split()) == ["details", "index"]
    text = read_report_text(book / "_book")
    assert all(words in text for words in ("The secret answer", "Second", "later.html"))
    assert not [words for words in ("Factors", "Third", "See also", "12-record") if words in text]
    assert "Firms: 200 -> 240" in stdout
    handouts = [path.read_bytes() for path in book.glob("data/snapshots/*/handout.pdf")]
    assert len(handouts) == 2 and (book / "_book/handout.pdf").read_bytes() in handouts
    assert "warn" not in stderr.lower()
    assert get_git_status(book) == ""


def test_bad_data_are_refused_without_a_traceback(book):
    published = read_files(book / "_book")
    (book / "data" / "study.yml").write_text('panel: "absent\\e[2J.csv"')
    _, stderr = run_process(book, "quarto", "render", status=1)
    assert "absent [2J.csv" in stderr
    assert not re.search("kernel|Traceback", stderr)
    assert read_files(book / "_book") == published


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--to", "docx"], "format docx is not supported"), (["--profile", "student"], "no profile student")],
)
def test_what_cannot_be_made_fails_clearly(book, arguments, message):
    _, stderr = run_process(book, "quarto", "render", *arguments, status=1)
    assert message in stderr
    assert not list(book.rglob("*.docx"))


@pytest.mark.parametrize(("command", "status"), [("peerbeat", 2), ("quarto", 1)])
def test_a_book_from_an_earlier_init_is_told_how_to_upgrade(book, command, status):
    (book / "_peerbeat.py").write_text("from peerbeat.rendering.hooks import main\n\nmain()\n")
    _, stderr = run_process(book, command, "render", status=status)
    assert "Run `peerbeat init NEW`" in stderr
    assert "Traceback" not in stderr


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("render --output-dir publish", ("render", [])),
        ("--profile preview render -t html,typst", ("render", ["html", "typst"])),
        ("--profile=publish preview --to=docx", ("preview", ["docx"])),
    ],
)
def test_an_options_value_is_not_taken_for_the_subcommand(arguments, expected):
    assert parse_quarto_arguments(["deno", "run", "quarto.js", *arguments.split()]) == expected


@pytest.mark.slow
def test_a_preview_follows_the_data_before_and_while_it_runs(book, markets):
    published = read_files(book / "_book")
    copy_data(markets[240], book)
    (book / "data" / "study.yml").write_text("record: false\n")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def read_page():
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/chapters/details.html") as response:
            return response.read().decode()

    with start_process(book, "quarto", "preview", "--no-browser", "--port", port) as preview:
        try:
            assert any("Listening" in line for line in preview.stderr)
            assert get_hash_prefix(markets[240] / "usdata.csv") in read_page()
            assert "12-record" not in read_page()
            assert not (book / "_draft" / "handout.pdf").exists()
            copy_data(markets[200], book)
            wait_until(lambda: get_hash_prefix(markets[200] / "usdata.csv") in read_page())
            assert list_colliding_files(book / "_draft") == []
        finally:
            for process in (*psutil.Process(preview.pid).children(recursive=True), preview):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
    assert read_files(book / "_book") == published
