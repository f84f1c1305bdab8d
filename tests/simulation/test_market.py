"""The simulated market has the stated premium and scale, and `peerbeat simulate` overwrites nothing."""

import json

import pytest
from panels import simulate_panel

from peerbeat.cli import main
from peerbeat.settings import Settings
from peerbeat.simulation import Market, simulate_market
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.signals import compute_raw_signals


@pytest.mark.parametrize("premium", [0, 0.08])
def test_the_premium_is_the_expected_spread_in_simple_returns(premium):
    pipeline = Pipeline(simulate_panel(12_000, premium=premium, swing=0))
    simple, log = (
        pipeline.run_backtest(Settings(last_training_year=2002, simple_returns=kind)).by_year["spread"].mean()
        for kind in (True, False)
    )
    assert simple == pytest.approx(premium, abs=0.012)
    assert log > premium + 0.1  # volatile loss makers


def test_the_default_has_the_scale_and_data_errors_of_a_real_export():
    panel, firms = simulate_market(Market())
    assert (len(panel), panel["year"].min(), panel["year"].max()) == (142_500, 2000, 2024)
    sizes = firms["naics1"].value_counts().drop("-")
    assert len(sizes) == 19
    assert sizes.max() > 50 * sizes.min()
    assert 0.3 < (firms["status"] == "cancelado").mean() < 0.5
    assert (panel[["originalprice", "sharesoutstanding"]] == 0).any().all()
    assert compute_raw_signals(simulate_panel(5700, seed=0), Settings().signals).abs().max(axis=None) > 1e7


def run_cli(*arguments):
    return main([str(argument) for argument in arguments])


def test_a_simulated_directory_is_seeded_and_labeled_simulated(tmp_path, capsys):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert run_cli("simulate", "--out", tmp_path / name, "--firms", 200, "--seed", seed) == 0
    a, b, c = ((tmp_path / name / "usdata.csv").read_bytes() for name in "abc")
    assert a == b != c
    capsys.readouterr()
    assert run_cli("results", "--data", tmp_path / "a") == 0
    assert json.loads(capsys.readouterr().out)["data"]["simulated"] is True


@pytest.mark.parametrize("name", ["usdata.csv", "usfirms.csv", "usdata.xlsx"])
def test_simulate_leaves_a_users_files_alone(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert run_cli("simulate", "--out", tmp_path, "--firms", 10) == 2
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "mine"}


@pytest.mark.parametrize("option", [("--firms", 0), ("--seed", -1), ("--premium", 5), ("--premium", "nan")])
def test_impossible_markets_are_refused(tmp_path, option):
    assert run_cli("simulate", "--out", tmp_path, *option) == 2
