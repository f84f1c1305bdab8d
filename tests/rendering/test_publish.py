"""Updating the output directory, and the summary of what changed."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from peerbeat.errors import InputError
from peerbeat.paths import read_files, write_files
from peerbeat.rendering.project import MANIFEST
from peerbeat.rendering.publish import (
    REPORT_FILES,
    check_output_directory,
    describe_changes,
    is_up_to_date,
    publish_files,
)
from rendering.books import get_git_status, run_process

OLD = {"index.html": b"old", "handout.pdf": b"old", "gone/page.html": b"old"}
NEW = {"index.html": b"new", "handout.pdf": b"new", "chapters/page.html": b"new"}


@pytest.fixture
def output(tmp_path):
    write_files(OLD, tmp_path / "old")
    write_files(NEW, tmp_path / "new")
    publish_files(tmp_path / "old", tmp_path / "output", "old")
    return tmp_path / "output"


def read_visible_files(directory):
    return {name: content for name, content in read_files(directory).items() if not name.startswith(".")}


def test_outdated_files_are_deleted_and_the_users_files_are_kept(output):
    (output / "notes.txt").write_bytes(b"mine")
    publish_files(output.with_name("new"), output, "new")
    assert read_visible_files(output) == NEW | {"notes.txt": b"mine"}
    assert not (output / "gone").exists()


def test_a_users_file_in_the_way_stops_everything(output):
    write_files({"chapters/page.html": b"mine"}, output)
    with pytest.raises(InputError, match="not written by peerbeat"):
        publish_files(output.with_name("new"), output, "new")
    assert read_visible_files(output) == OLD | {"chapters/page.html": b"mine"}


def test_a_manifest_cannot_reach_outside_its_directory(output):
    (output / MANIFEST).write_text(
        json.dumps({"key": None, "files": dict.fromkeys([*OLD, "../old/index.html"], "")})
    )
    publish_files(output.with_name("new"), output, "new")
    assert read_visible_files(output.with_name("old")) == OLD


@pytest.mark.parametrize("step", range(5))
def test_an_update_stopped_at_any_rename_is_repaired_by_the_next(output, monkeypatch, step):
    renames, replace = iter(range(99)), Path.replace

    def replace_or_interrupt(path, target):
        if next(renames) == step:
            raise KeyboardInterrupt
        replace(path, target)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", replace_or_interrupt)
        publish_files(output.with_name("new"), output, "new")
    assert not is_up_to_date(output, "new")
    publish_files(output.with_name("old"), output, "old")
    assert read_visible_files(output) == OLD


def test_a_full_disk_leaves_the_last_report_and_nothing_else(output, monkeypatch):
    def raise_disk_full(source, target):
        target.write_bytes(b"half")
        raise OSError(28, "No space left on device")

    before = read_files(output)
    monkeypatch.setattr(shutil, "copyfile", raise_disk_full)
    with pytest.raises(InputError, match="No space left"):
        publish_files(output.with_name("new"), output, "new")
    assert read_files(output).keys() == before.keys()
    assert is_up_to_date(output, "old")


def test_what_a_killed_update_left_is_cleared(output):
    write_files({".peerbeat-new/7": b"scores"}, output)
    assert not is_up_to_date(output, "old")
    publish_files(output.with_name("old"), output, "old")
    assert not (output / ".peerbeat-new").exists()


def test_updates_at_once_do_not_mix(output):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: publish_files(output.with_name(name), output, name), ["old", "new"] * 10))
    assert read_visible_files(output) in (OLD, NEW)


def test_git_ignores_our_files_and_the_users_rules_stay(output):
    write_files({".gitignore": b"unrelated", "unrelated": b"", "notes.txt": b""}, output)
    publish_files(output.with_name("new"), output, "new")
    run_process(output, "git", "init")
    assert get_git_status(output) == "?? .gitignore\n?? notes.txt\n"


def test_an_export_does_not_replace_a_report(output):
    with pytest.raises(InputError, match="replace each other"):
        check_output_directory(output, [], ["sample.csv"])


def test_a_missing_or_altered_file_is_noticed(output):
    assert is_up_to_date(output, "old")
    assert not is_up_to_date(output, "new")
    (output / "index.html").write_bytes(b"altered")
    assert not is_up_to_date(output, "old")
    (output / "index.html").unlink()
    assert not is_up_to_date(output, "old")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("old", "holds the data"),
        ("new", "not written by peerbeat"),
        ("new/index.html/in", "not a writable directory"),
    ],
)
def test_a_bad_output_directory_is_refused_early(output, name, message):
    with pytest.raises(InputError, match=message):
        check_output_directory(output.parent / name, [output.parent / "old"], REPORT_FILES)


def test_changes_name_what_moved_and_the_verdict():
    old = {
        "data": {"rows": 1000, "firms": 40},
        "baseline": {"auc": 0.5123},
        "audit": {"verdict": "no_evidence"},
    }
    new = {"data": {"rows": 1040, "firms": 40}, "baseline": {"auc": None}, "audit": {"verdict": "skill"}}
    assert describe_changes(old, new) == [
        "Since the last render:",
        "  Rows: 1,000 -> 1,040",
        "  Test AUC: 0.512 -> undefined",
        "The verdict changed: no evidence -> skill.",
    ]
    assert describe_changes(old, old | {"data": {}})[-1] == "The verdict is unchanged: no evidence."
    assert describe_changes(None, new) == describe_changes(new, new) == []


def test_changes_follow_any_signals():
    old, new = ({"baseline": {"coef": coef}} for coef in ({"roa": 0.5, "gp": 1}, {"roa": 0.25, "growth": 2}))
    assert describe_changes(old, new)[1:-1] == [
        "  Coefficient of roa: 0.500 -> 0.250",
        "  Coefficient of growth: absent -> 2.000",
        "  Coefficient of gp: 1.000 -> absent",
    ]
