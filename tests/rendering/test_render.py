"""`peerbeat render` on a small book: what it skips, and what it never loses."""

import json
import os
import re
import shutil
import signal
import sys
from contextlib import suppress

import psutil
import pytest

from peerbeat.errors import BuildError
from peerbeat.paths import read_files, write_files
from peerbeat.rendering import quarto
from peerbeat.rendering.cache import STUDY_VARIABLE, find_current_study
from rendering.books import (
    assert_report_shows,
    commit_files,
    get_git_status,
    list_colliding_files,
    read_report_text,
    replace_text,
    run_process,
    start_process,
    wait_until,
    write_colliding_files,
    write_small_book,
)

RENDER = ("peerbeat", "render")


@pytest.fixture(scope="module")
def first_render(tmp_path_factory):
    """On the default data, beside a kernel of the user's under the name that Quarto would choose."""
    directory = tmp_path_factory.mktemp("first")
    other_kernel = {
        "argv": [sys.executable, "-c", "raise SystemExit"],
        "language": "python",
        "display_name": "Stray",
    }
    write_files({"kernels/python3/kernel.json": json.dumps(other_kernel).encode()}, directory / "jupyter")
    book = write_small_book(directory / "book")
    write_colliding_files(book, ["results.json", "scores.csv", "workshop.ipynb"])
    (book / "_quarto-two.yml").write_text("parts: 2")
    _, stderr = run_process(book, *RENDER, JUPYTER_DATA_DIR=directory / "jupyter", JUPYTER_PREFER_ENV_PATH=0)
    assert stderr == ""
    commit_files(book)
    return book


@pytest.fixture
def rendered(first_render, tmp_path):
    return shutil.copytree(first_render, tmp_path / "book")


def test_the_full_edition_has_everything(first_render):
    text = read_report_text(first_render / "_book")
    assert all(words in text for words in ("The secret answer", "s words", "See also", "Factors"))
    assert (first_render / "_freeze/simulated/chapters/details/fig-curve-output-1.svg").exists()
    assert list(first_render.glob("_book/**/fig-hidden*"))


def test_a_file_in_the_root_does_not_replace_a_download(first_render):
    assert list_colliding_files(first_render / "_book") == []


@pytest.mark.parametrize(("argument", "expected"), [("render", "Nothing changed"), ("--help", "usage")])
def test_help_and_an_unchanged_report_import_no_data_library(rendered, argument, expected):
    stdout, imports = run_process(rendered, "peerbeat", argument, PYTHONPROFILEIMPORTTIME=1)
    assert expected in stdout
    assert "peerbeat.cli" in imports
    assert not re.search(r"\b(numpy|pandas|pyarrow|duckdb|polars|IPython)\b", imports)


def test_an_edit_executes_only_pages_whose_code_changed_and_warnings_show(
    rendered, tmp_path, shared_directory
):
    replace_text(
        rendered / "index.qmd",
        "See @fig-curve.",
        "See @fig-curve and [a page](gone.qmd), `{python} say.evidence(study)`",
    )
    replace_text(rendered / "chapters/details.qmd", "An opening sentence.", "A new sentence.")
    studies = {
        path: path.stat().st_mtime_ns for path in shared_directory.glob("cache/studies/*/study.pickle")
    }
    _, stderr = run_process(rendered, *RENDER, EXECUTION_LOG=tmp_path / "runs")
    assert (tmp_path / "runs").read_text() == "index\n"
    assert studies
    assert studies == {path: path.stat().st_mtime_ns for path in studies}
    text = (rendered / "_book/search.json").read_text()
    assert f"and a page, {re.search('Front page: (.{30})', text)[1]}" in text
    assert "A new sentence." in text
    assert "Unable to resolve link target: gone.qmd" in stderr


def test_a_clone_executes_only_a_damaged_page_and_gets_the_same_bytes(
    first_render, tmp_path, shared_directory
):
    run_process(tmp_path, "git", "clone", first_render, "clone")
    (tmp_path / "clone/_freeze/simulated/chapters/details/page.md").write_bytes(b"\xff")
    shutil.copytree(shared_directory / "cache/studies", tmp_path / "cache/studies")
    run_process(
        tmp_path / "clone", *RENDER, PEERBEAT_CACHE=tmp_path / "cache", EXECUTION_LOG=tmp_path / "runs"
    )
    assert (tmp_path / "runs").read_text() == "details\n"
    assert get_git_status(tmp_path / "clone") == ""


def test_a_failing_page_leaves_the_last_report(rendered):
    before = read_files(rendered / "_book")
    replace_text(rendered / "index.qmd", "say.evidence(study)", "say.misspelled(study)")
    _, stderr = run_process(rendered, *RENDER, status=1)
    assert "index.qmd" in stderr
    assert "AttributeError" in stderr
    assert read_files(rendered / "_book") == before


def test_bad_data_stop_the_kernels_and_leave_the_last_report(rendered, tmp_path):
    before = read_files(rendered / "_book")
    write_files({"usdata.csv": b"firm,year\nA,2001\n"}, tmp_path / "bad")
    _, stderr = run_process(rendered, *RENDER, "--data", tmp_path / "bad", status=2, MARK=tmp_path)
    assert stderr.startswith("peerbeat: usdata.csv")
    assert read_files(rendered / "_book") == before
    environments = [process.info["environ"] or {} for process in psutil.process_iter(["environ"])]
    assert str(tmp_path) not in [environment.get("MARK") for environment in environments]


def test_a_kernel_does_not_wait_for_a_render_that_has_exited(tmp_path, monkeypatch):
    with start_process(tmp_path, sys.executable, "-c", "") as exited:
        monkeypatch.setenv(STUDY_VARIABLE, f"{'0' * 32} {exited.pid}")
    with pytest.raises(BuildError, match="stopped"):
        find_current_study()


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_render_leaves_the_last_report_and_no_temporary_files(rendered, tmp_path, stop):
    before, page = read_files(rendered / "_book"), (rendered / "index.qmd").read_text()
    replace_text(rendered / "index.qmd", "# page index", "# page index edited")
    with start_process(rendered, *RENDER, PAUSE_FILE=tmp_path / "paused", TMPDIR=tmp_path) as render:
        wait_until((tmp_path / "paused").exists)
        children = psutil.Process(render.pid).children(recursive=True)
        (rendered / "index.qmd").write_text(page)
        run_process(rendered, *RENDER, TMPDIR=tmp_path)
        assert list(tmp_path.glob("peerbeat-*/batch-0")), "a live render keeps its directory"
        render.send_signal(stop)
    if stop == signal.SIGKILL:
        for child in filter(is_running, children):
            child.kill()
        assert list(tmp_path.glob("peerbeat-*"))
        run_process(rendered, *RENDER, TMPDIR=tmp_path)
    assert not list(tmp_path.glob("peerbeat-*"))
    wait_until(lambda: not any(map(is_running, children)))
    assert read_files(rendered / "_book") == before


def test_two_profiles_on_a_users_data_show_stages_on_a_terminal_and_are_ignored_by_git(
    rendered, markets, tmp_path
):
    controller, terminal = os.openpty()
    data = markets[200].copy(tmp_path / "data")
    options = ("--data", data, "--out", "site", "--profile", "students,two")
    stdout, _ = run_process(rendered, *RENDER, *options, stderr=terminal)
    stages = os.read(controller, 4096).decode().splitlines()
    os.close(controller), os.close(terminal)
    assert "Rendering the website and the PDF ..." in stages
    assert all(line.endswith(" ...") and line not in stdout for line in stages)
    assert_report_shows(rendered / "site", markets[200])
    text = read_report_text(rendered / "site")
    assert "A question?" in text
    assert not [words for words in ("secret", "See also", "Third", "12-record") if words in text]
    assert "later.html" in text
    assert not list(rendered.glob("site/**/fig-hidden*"))
    assert get_git_status(rendered) == ""
    (manifest,) = data.glob("snapshots/*/snapshot.json")
    assert json.loads(manifest.read_text())["is_full_edition"] is False
    stdout, imports = run_process(rendered, *RENDER, *options, PYTHONPROFILEIMPORTTIME=1)
    assert stdout == "Nothing changed: the report in site is up to date.\n"
    assert not re.search(r"\b(numpy|pandas|pyarrow)\b", imports)


def test_an_unknown_profile_is_refused(rendered):
    _, stderr = run_process(rendered, *RENDER, "--profile", "student", status=2)
    assert "There is no profile student. This book has: part1, students, two." in stderr


def test_without_quarto_it_says_how_to_get_it(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("sysconfig.get_path", lambda name: str(tmp_path))
    quarto.find_quarto.cache_clear()
    with pytest.raises(BuildError, match=r"releases/tag/v1\.9\.38"):
        quarto.find_quarto()


def test_the_tested_version_is_named_when_another_fails(monkeypatch, tmp_path):
    monkeypatch.setattr(quarto, "find_quarto", lambda: (shutil.which("false"), "1.11.0"))
    message = r"This is Quarto 1\.11\.0\. peerbeat is tested with Quarto 1\.9\.38"
    with pytest.raises(BuildError, match=message), quarto.run_quarto("a page", tmp_path):
        pass
