"""The audit is rarely fooled, and finds what is there."""

import json
from dataclasses import asdict

import pandas as pd
import pytest

from peerbeat.analysis.placebo import MARKETS, evaluate_market, read_placebo
from peerbeat.paths import PLACEBO


def test_the_packaged_results_are_of_todays_markets():
    expected = {name: asdict(market) for name, market in MARKETS.items()}
    assert json.loads(PLACEBO.read_text())["markets"] == expected, "Run `make placebo`."


@pytest.mark.parametrize("market", MARKETS)
def test_todays_code_gives_the_packaged_runs(market):
    runs = read_placebo().runs.query("market == @market")
    # A run of each outcome, so that a change to any rule shows.
    packaged = runs.groupby(["unchecked_claims", "withheld"]).head(1).reset_index(drop=True)
    fresh = pd.DataFrame([evaluate_market(market, seed) for seed in packaged["seed"]])
    pd.testing.assert_frame_equal(fresh, packaged, atol=1e-5, obj="Run `make placebo`. The runs")


def test_the_packaged_rates_meet_their_bounds():
    summary = read_placebo().summary
    sound, faulty = summary.loc[:"small"], summary.loc[["split_trap", "survivors", "leak", "no_dividends"]]
    assert (summary["markets"] == 200).all()
    assert sound["audit_claims"][sound["premium"] == 0].max() <= 0.05
    assert sound.loc["planted", "audit_claims"] >= 0.9
    assert sound.loc["planted", "audit_sd"] == pytest.approx(0.07, abs=0.005)
    assert sound["withheld"].mean() <= 0.01
    assert faulty["audit_claims"].max() <= 0.02
    assert faulty["unchecked_claims"].drop("survivors").min() > 0.5  # or they would be no traps
