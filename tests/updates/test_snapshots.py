"""The stored format: what a snapshot reproduces, when it is replaced, and how it survives faults."""

import errno
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pandas as pd
import pytest
from editions import FIXTURE, OLD_YEAR, STUDY, get_panel, list_snapshots, publish_edition, write_edition
from panels import run_check, run_cli, write_directory

from peerbeat import load, snapshots
from peerbeat.analysis.study import compute_results
from peerbeat.errors import InputError
from peerbeat.paths import read_files
from peerbeat.rendering.cache import read_study_inputs

HIGH_COST = "audit: {cost: 0.01}\n"


def read_json(path):
    return json.loads(path.read_text("utf-8"))


def write_from_prices(directory):
    """Returns from a prices table, with `where`, `scale`, `exclude`, a universe and no statuses."""
    panel = get_panel().assign(
        industry="All", exchange=lambda rows: rows["firm"].str[7].map({"0": "B"}).fillna("A")
    )
    prices = pd.concat(
        panel.assign(date=(panel["year"] + offset).astype(str) + day, adjprice=panel[column])
        for column, offset, day in (("adjprice", 0, "-12-31"), ("adjprice_lagged", 1, "-06-30"))
    )[["firm", "date", "adjprice"]].dropna()
    firm, year = panel.iloc[40][["firm", "year"]]
    study = f"""{STUDY}prices: {{file: prices.csv}}
where: year > 2010
scale: {{revenue: 1.01}}
exclude: [{{firm: {firm}, year: {year}, column: revenue}}]
universe: exchange == "A"
extra_signals: [totalassets]
signals: {{growth: {{formula: Revenue / lag(Revenue), label: Ümsatz}}, past: {{formula: return * 1}}}}
"""
    directory.mkdir()
    accounts = panel.drop(columns=["adjprice", "adjprice_lagged"])
    return write_directory(directory, accounts, study, prices=prices)


def test_a_snapshot_reproduces_a_panel_that_many_settings_shaped(tmp_path):
    directory = write_from_prices(tmp_path / "data")
    original, (study, _) = load(directory), publish_edition(directory)
    snapshot = list_snapshots(directory)[0].move(tmp_path / "archive")
    shutil.rmtree(directory)
    restored = load(snapshot)
    pd.testing.assert_frame_equal(restored.panel, original.panel, check_exact=True, check_categorical=False)
    assert (restored.settings, restored.provenance) == (original.settings, original.provenance)
    assert compute_results(restored) == study.results == read_json(snapshot / "results.json")
    assert study.results["audit"]["spread"]["mean"] is not None


def test_a_snapshot_alone_reproduces_its_withheld_verdict_and_its_changes(full_update, tmp_path):
    directory, study = full_update
    snapshot = list_snapshots(directory)[-1].copy(tmp_path / "archive")
    assert study.results["audit"]["verdict"] == "withheld"
    assert compute_results(load(snapshot)) == study.results
    assert run_check(snapshot) == run_check(directory)
    assert read_study_inputs(snapshot).omitted_pages == read_study_inputs(directory).omitted_pages
    assert publish_edition(snapshot)[1] is None
    assert not (snapshot / "snapshots").exists()


@pytest.mark.parametrize("name", ["snapshot.json", "provenance.json"])
def test_a_snapshot_that_lost_a_file_is_not_read_as_an_ordinary_panel(name, directory):
    (snapshot,) = list_snapshots(directory)
    (snapshot / name).unlink()
    with pytest.raises(InputError, match=f"damaged: {name}"):
        load(snapshot)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require valid Unicode in file names")
def test_a_file_name_that_is_not_utf8_is_saved_as_text(directory):
    (write_edition(directory, get_panel()) / os.fsdecode(b"caf\xe9.csv")).write_text("x")
    publish_edition(directory)
    assert "Not read: caf\\udce9.csv" in " ".join(load(list_snapshots(directory)[-1]).provenance.notes)


def test_the_first_format_still_opens_and_compares(tmp_path):
    """Never regenerate this fixture: it stands for the snapshots on users' disks."""
    (snapshot,) = FIXTURE.glob("snapshots/*/")
    stored, results = read_json(snapshot / "results.json"), compute_results(load(snapshot))
    provenance = json.loads(json.dumps(asdict(load(snapshot).provenance)))
    assert provenance.items() >= read_json(snapshot / "provenance.json").items()
    assert results["data"] == stored["data"]
    assert results["baseline"]["coef"] == pytest.approx(stored["baseline"]["coef"])
    assert results["audit"]["spread"] == pytest.approx(stored["audit"]["spread"])
    assert results["changes"] == stored["changes"]
    directory = FIXTURE.copy(tmp_path / "data")
    for name in ("usdata.parquet", "study.yml"):  # without the rest, they are a user's ordinary files
        (snapshot / name).copy_into(directory)
    update = compute_results(load(directory))
    assert [step["change"] for step in update["changes"]["attribution"]] == pytest.approx([0] * 5, abs=1e-9)
    assert update["track_record"][0]["snapshot"] == snapshot.name


def test_saving_does_not_change_the_key_but_an_earlier_snapshot_does(directory, tmp_path):
    write_edition(directory, get_panel())
    key = read_study_inputs(directory).key
    assert publish_edition(directory)[1].startswith("Saved the snapshot")
    assert read_study_inputs(directory).key == key == read_study_inputs(directory.copy(tmp_path / "copy")).key
    assert publish_edition(directory)[1] is None
    shutil.rmtree(list_snapshots(directory)[0])
    assert read_study_inputs(directory).key != key
    assert "chapters/14-changes.qmd" in read_study_inputs(directory).omitted_pages


def test_new_settings_replace_the_snapshot_of_the_same_files(directory):
    (snapshot,) = list_snapshots(directory)
    study, _ = publish_edition(write_edition(directory, get_panel(OLD_YEAR), HIGH_COST))
    assert "changes" not in study.results
    assert [path.name for path in directory.glob("snapshots/*/")] == [snapshot.name]
    assert load(snapshot).settings.cost == 0.01


def test_a_students_edition_does_not_replace_the_full_one(directory):
    (snapshot,) = list_snapshots(directory)
    assert "holds the full edition" in publish_edition(directory, b"%PDF students", is_full_edition=False)[1]
    assert (snapshot / "handout.pdf").read_bytes() == b"%PDF full"


def test_a_ranking_cannot_be_rewritten_once_later_years_were_rendered(full_update, tmp_path):
    directory = full_update[0].copy(tmp_path / "data")
    before = read_files(directory / "snapshots")
    write_edition(directory, get_panel(OLD_YEAR), "signals: {size: log(marketvalue)}")
    assert "hindsight" in publish_edition(directory)[1]
    assert read_files(directory / "snapshots") == before


def test_compare_with_selects_a_snapshot_and_protects_it(directory):
    (snapshot,) = list_snapshots(directory)
    write_edition(directory, get_panel(OLD_YEAR), f"{HIGH_COST}compare_with: {snapshot.name}")
    study, line = publish_edition(directory)
    assert study.results["changes"]["settings"] == {"audit.cost": {"before": 0.0025, "after": 0.01}}
    assert line.startswith("Kept") and load(snapshot).settings.cost == 0.0025
    write_edition(directory, get_panel(OLD_YEAR), f"compare_with: {snapshot.name[:-1]}")
    with pytest.raises(InputError, match=f"names no snapshot.*Did you mean `{snapshot.name}`"):
        load(directory)


def test_snapshots_false_neither_saves_nor_compares(directory):
    study, line = publish_edition(write_edition(directory, get_panel(), "snapshots: false"))
    assert (line, len(list_snapshots(directory)), "changes" in study.results) == (None, 1, False)


def test_the_default_market_saves_no_snapshot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    inputs = read_study_inputs(None)
    assert snapshots.save_snapshot(inputs.directory, inputs.catalog, tmp_path, True, load) is None
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "name", ["snapshot.json", "usdata.parquet", "scores.csv", "study.yml", "handout.pdf"]
)
def test_a_damaged_snapshot_is_named_and_skipped(full_update, tmp_path, capsys, name):
    directory = write_edition(full_update[0].copy(tmp_path / "data"), get_panel())
    intact, damaged = list_snapshots(directory)
    (damaged / name).write_bytes((damaged / name).read_bytes()[:-2])
    dataset = load(directory)
    assert (dataset.history.since, list(dataset.history.rankings)) == (intact.name, [intact.name])
    assert f"{damaged.name} is damaged: {name}" in capsys.readouterr().err
    assert damaged.name in dataset.provenance.notes[-1]
    status, _, error = run_cli("results", "--data", damaged)
    assert status == 2 and name in error


def test_a_damaged_snapshot_of_the_current_data_is_saved_again(directory, capsys):
    (snapshot,) = list_snapshots(directory)
    (snapshot / "usdata.parquet").unlink()
    publish_edition(directory)
    assert "It is replaced" in capsys.readouterr().err
    pd.testing.assert_frame_equal(load(snapshot).panel, load(directory).panel)


def test_a_newer_format_is_refused_and_left_alone(directory):
    (snapshot,) = list_snapshots(directory)
    (snapshot / "snapshot.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match=r"newer format\. Upgrade peerbeat"):
        load(snapshot)
    assert "newer format" in publish_edition(directory)[1]
    assert read_json(snapshot / "snapshot.json") == {"format_version": 2}


@pytest.fixture
def save_again(first_edition, directory, tmp_path):
    """Saves the first edition's report again, with another handout."""
    site, dataset = first_edition[0].with_name("site").copy(tmp_path / "site"), load(directory)
    (site / "handout.pdf").write_bytes(b"%PDF new")
    catalog = read_study_inputs(directory).catalog
    return lambda: snapshots.save_snapshot(directory, catalog, site, True, lambda: dataset)


def test_a_kill_at_any_rename_or_removal_leaves_one_whole_snapshot(
    directory, save_again, monkeypatch, tmp_path
):
    """Each copy of the directory is what a kill at that moment would leave."""
    states = []

    def record_state(operation):
        def run_operation(*arguments, **options):
            states.append(directory.copy(tmp_path / f"state-{len(states)}"))
            return operation(*arguments, **options)

        return run_operation

    with monkeypatch.context() as patch:
        for name in ("rename", "unlink", "fsync"):
            patch.setattr(os, name, record_state(getattr(os, name)))
        save_again()
    handouts = []
    for state in states:
        (state / "usdata.csv").write_text("other data")
        catalog = read_study_inputs(state).catalog
        assert (len(catalog.earlier), catalog.problems) == (1, ())
        handouts.append((catalog.previous.path / "handout.pdf").read_bytes())
    assert set(handouts) == {b"%PDF full", b"%PDF new"}


def test_a_full_disk_keeps_the_old_snapshot_and_says_so_in_one_line(directory, save_again, monkeypatch):
    def fail_write(*arguments, **options):
        raise OSError(errno.ENOSPC, "No space left on device")

    before = read_files(directory)
    monkeypatch.setattr(pd.DataFrame, "to_parquet", fail_write)
    root = directory / "snapshots"
    assert save_again() == f"No snapshot was saved, since {root} cannot be written: No space left on device."
    assert read_files(directory) == before


def test_concurrent_saves_leave_one_valid_snapshot(directory, save_again):
    with ThreadPoolExecutor(4) as executor:
        lines = [future.result() for future in [executor.submit(save_again) for _ in range(4)]]
    assert lines.count(None) == 3
    (snapshot,) = directory.glob("snapshots/*/")
    assert (snapshots.open_snapshot(snapshot).path / "handout.pdf").read_bytes() == b"%PDF new"


def test_git_ignores_the_snapshots(directory):
    subprocess.run(["git", "init", "--quiet"], cwd=directory, check=True)
    untracked = subprocess.check_output(["git", "ls-files", "--others", "--exclude-standard"], cwd=directory)
    assert untracked.split() == [b"study.yml", b"usdata.csv", b"usfirms.csv"]
