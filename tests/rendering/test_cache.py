"""What makes a result stale, and what does not."""

import json
import os
import shutil
from importlib import metadata

import pytest

import peerbeat
from peerbeat.errors import InputError
from peerbeat.paths import write_files
from peerbeat.rendering import cache
from peerbeat.rendering.cache import ensure_study, load_study, read_study_inputs
from rendering.books import copy_data


@pytest.fixture
def data(markets, tmp_path):
    return shutil.copytree(markets[200], tmp_path / "data")


@pytest.mark.parametrize("name", ["usdata.csv", "usfirms.csv", "study.yml"])
def test_each_data_file_counts_by_content_and_not_by_date(data, markets, name):
    assert read_study_inputs(data).key == read_study_inputs(markets[200]).key
    (data / "study.yml").write_text("source: Mine\n")
    before = read_study_inputs(data).key
    dates = (data / name).stat()
    with (data / name).open("a") as file:
        file.write("\n")
    os.utime(data / name, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert read_study_inputs(data).key != before


def test_the_package_source_counts_but_not_its_path_or_line_endings(tmp_path, monkeypatch):
    before = cache.hash_code()
    monkeypatch.setattr(cache, "PACKAGE", shutil.copytree(cache.PACKAGE, tmp_path / "copy"))
    settings = cache.PACKAGE / "settings.py"
    settings.write_bytes(settings.read_bytes().replace(b"\n", b"\r\n"))
    assert cache.hash_code() == before
    settings.write_bytes(settings.read_bytes() + b"# edited")
    assert (edited := cache.hash_code()) != before
    (cache.PACKAGE / "analysis" / "placebo.json").write_text("{}")
    assert cache.hash_code() != edited


def test_a_library_version_counts(monkeypatch):
    before, version = cache.hash_code(), metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "0.1" if name == "pandas" else version(name))
    assert cache.hash_code() != before


def test_an_empty_directory_named_by_the_user_never_gets_the_simulated_study(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert read_study_inputs(tmp_path).key != read_study_inputs(None).key


def test_data_that_change_while_they_are_read_are_not_cached(data):
    (data / "study.yml").write_text("source: Before\n")
    inputs = read_study_inputs(data)
    (data / "study.yml").write_text("source: After\n")
    with pytest.raises(InputError, match="changed while"):
        ensure_study(inputs)
    assert not cache.has_valid_checksum(cache.get_cache_directory("studies") / inputs.key, inputs.key)


@pytest.mark.parametrize(
    "name", ["study.pickle", "panel.pickle", "downloads/results.json", cache.CHECKSUM_FILE]
)
def test_a_damaged_study_is_rebuilt(markets, name):
    inputs = read_study_inputs(markets[240])
    path = ensure_study(inputs) / name
    path.write_bytes(path.read_bytes()[:10])
    study = load_study(entry := ensure_study(inputs))
    assert not study.frames, "no frame is read until it is asked for"
    assert study.panel["firm"].nunique() == 240
    assert json.loads((entry / "downloads/results.json").read_text()) == study.results


def test_a_chapter_finds_the_books_data_from_its_own_directory(book, markets, monkeypatch):
    copy_data(markets[200], book)
    (book / "chapters" / "data").mkdir()
    monkeypatch.chdir(book / "chapters")
    monkeypatch.setenv("QUARTO_PROJECT_ROOT", str(book))
    assert peerbeat.load().panel["firm"].nunique() == 200


def test_the_cache_is_private_and_keeps_only_whole_and_recent_entries(tmp_path, monkeypatch):
    monkeypatch.setenv("PEERBEAT_CACHE", str(tmp_path))
    (unrelated := cache.get_cache_directory("data") / "unrelated").mkdir()
    os.utime(unrelated, (1e9, 1e9))
    for old in range(3):
        os.utime(cache.ensure_entry("data", cache.compute_key(old), lambda entry: None), (1e9, 1e9))
    recent = {cache.ensure_entry("data", cache.compute_key(name), lambda entry: None) for name in "abc"}
    write_files(
        {"usdata.csv": b"half written"}, cache.get_cache_directory("data") / cache.compute_key("killed")
    )
    cache.prune_cache()
    assert {path for path in cache.get_cache_directory("data").iterdir() if path.is_dir()} == recent | {
        unrelated
    }
    assert cache.get_cache_directory("data").stat().st_mode & 0o077 == 0
