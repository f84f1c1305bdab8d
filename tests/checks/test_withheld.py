"""A fault that could have made the verdict withholds it everywhere. Sound data keep theirs."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from panels import run_check, run_cli, write_directory
from prose import render_page_text

import peerbeat
from peerbeat.report.downloads import build_scores_table
from peerbeat.report.facts import describe_edition

FIRMS, YEARS = 300, 16


def simulate_market(ratio=2.0, issuance_rate=0.0, exit_rate=0.04):
    """No premium. Each year one share in twenty splits by `ratio`, and firms may issue shares."""
    rng = np.random.default_rng(0)
    shape = FIRMS, YEARS
    price = 20 * rng.lognormal(0.03, 0.25, shape).cumprod(axis=1)
    splits = np.where(rng.random(shape) < 0.05, ratio, 1).cumprod(axis=1)
    issued = np.where(rng.random(shape) < issuance_rate, rng.lognormal(0.6, 0.4, shape), 1).cumprod(axis=1)
    value = price * issued * rng.lognormal(3, 1, (FIRMS, 1))
    quote = price * 0.99 ** np.arange(YEARS)  # a dividend of 1%
    grids = {
        "firm": np.arange(FIRMS)[:, None],
        "year": 2005 + np.arange(YEARS),
        "industry": np.array(["Banks", "Food", "Mining", "Retail"])[np.arange(FIRMS) % 4, None],
        "revenue": value * rng.normal(0.77, 0.06, shape),
        "cogs": 0.5 * value,
        "sgae": 0.1 * value,
        "depreciation": 0.1 * value,
        "totalassets": value * (1 + rng.lognormal(-0.6, 0.5, shape)),
        "totalliabilities": value,
        "originalprice": quote / splits,
        "sharesoutstanding": value / quote * splits,
        "adjprice": price / splits[:, -1:],
        "restated_shares": value / quote * splits[:, -1:],
    }
    panel = pd.DataFrame({name: np.broadcast_to(grid, shape).ravel() for name, grid in grids.items()})
    return panel[(rng.random(shape) < exit_rate).cumsum(axis=1).ravel() == 0]


def run_audit(panel, directory, study=""):
    write_directory(directory, panel, study)
    status, out, err = run_cli("results", "--data", directory)
    assert status == 0, err
    audit = json.loads(out)["audit"]
    assert (audit["verdict"] == "withheld") == bool(audit["faults"])
    assert all(" ".join(fault.split()) in " ".join(err.split()) for fault in audit["faults"])
    return audit


@pytest.mark.parametrize(
    "panel",
    [simulate_market(), simulate_market(issuance_rate=0.3), simulate_market(ratio=0.1)],
    ids=["splits", "issuance", "reverse"],
)
def test_sound_data_keep_their_verdict(panel, tmp_path):
    assert run_audit(panel, tmp_path)["verdict"] == "no_evidence"


@pytest.mark.parametrize(
    ("mistake", "ratio"),
    [
        *(("originalprice = adjprice", ratio) for ratio in (2, 1.5, 3, 0.1)),
        ("adjprice = originalprice", 2),
        ("sharesoutstanding = restated_shares", 2),
    ],
)
def test_mixed_split_bases(mistake, ratio, tmp_path):
    [fault] = run_audit(simulate_market(ratio, issuance_rate=0.1).eval(mistake), tmp_path)["faults"]
    assert f"ratio of a share split ({max(ratio, 1 / ratio):g}" in fault


def simulate_heavy_issuance(ratio):
    """Every share count also drifts by 20% a year, and the accounts with it, so that no cluster shows."""
    panel = simulate_market(ratio)
    drift = pd.Series(np.random.default_rng(1).lognormal(0, 0.2, len(panel)), panel.index)
    scaled = panel.columns.difference(["firm", "year", "industry", "originalprice", "adjprice"])
    return panel.assign(**panel[scaled].mul(drift.groupby(panel["firm"]).cumprod(), axis=0))


@pytest.mark.parametrize(
    ("mistake", "evidence"),
    [
        ("originalprice = adjprice", "start out cheap"),
        ("sharesoutstanding = restated_shares", "does not follow"),
    ],
)
@pytest.mark.parametrize("ratio", [2, 1 / 7])
def test_mixed_split_bases_behind_heavy_issues(mistake, evidence, ratio, tmp_path):
    assert run_audit(simulate_heavy_issuance(ratio), tmp_path)["faults"] == []
    [fault] = run_audit(simulate_heavy_issuance(ratio).eval(mistake), tmp_path)["faults"]
    assert evidence in fault or (ratio < 1 and "ratio of a share split" in fault)


def test_a_quote_from_another_month_is_no_split(tmp_path):
    panel = simulate_market()
    panel["originalprice"] *= np.random.default_rng(1).lognormal(0, 0.15, len(panel))
    assert run_audit(panel, tmp_path)["faults"] == []


@pytest.mark.parametrize(
    ("study", "withheld"),
    [
        ("columns: {adjprice: Close}\nsignals: {eps: revenue / sharesoutstanding / Close}", True),
        ("columns: {adjprice: Close, marketvalue: Close * sharesoutstanding}", True),
        ("columns: {adjprice: Close}\nsignals: {past: Close / lag(Close)}", False),
        ("columns: {adjprice: Close, originalprice: Close * factor}", False),
    ],
)
def test_the_level_of_the_adjusted_price_is_known_under_any_header(study, withheld, tmp_path):
    panel = simulate_market(ratio=1).rename(columns={"adjprice": "Close"}).assign(factor=1.0)
    assert bool(run_audit(panel, tmp_path, study)["faults"]) is withheld


@pytest.mark.parametrize(("listed_in", "withheld"), [(2016, True), (2011, False)])
def test_a_list_of_the_firms_alive_in_one_year(listed_in, withheld, tmp_path):
    panel = simulate_market(exit_rate=0.05)
    panel = panel[panel.groupby("firm")["year"].transform("max") >= listed_in]
    faults = run_audit(panel, tmp_path)["faults"]
    assert [f"`where: year >= {listed_in}`" in fault for fault in faults] == [True] * withheld
    assert f"Mostly survivors in the early years{' (withholds the verdict)' * withheld}." in run_check(
        tmp_path
    )


def test_a_column_that_starts_late_is_cured_by_starting_late(tmp_path):
    panel = simulate_market().assign(
        tip=lambda rows: (rows["revenue"] / rows["cogs"]).where(rows["year"] >= 2013)
    )
    [fault] = run_audit(panel, tmp_path, "signals: {tip: tip}")["faults"]
    assert run_audit(panel, tmp_path, "signals: {tip: tip}\n" + fault.split("`")[1])["faults"] == []


@pytest.mark.parametrize("blank_years", [[], [2020], [2019, 2020]])
def test_survivors_with_a_few_blank_prices(blank_years, tmp_path):
    panel = simulate_market(exit_rate=0)
    panel.loc[(panel["firm"] < 3) & panel["year"].isin(blank_years), "adjprice"] = np.nan
    [fault] = run_audit(panel, tmp_path)["faults"]
    assert "survivors" in fault


def test_a_blank_column_that_costs_most_firms_is_named_with_its_cure(tmp_path):
    panel = simulate_market().eval("ebit = revenue - cogs - sgae - depreciation")
    panel.loc[panel["firm"] % 10 < 6, "depreciation"] = np.nan
    [fault] = run_audit(panel, tmp_path)["faults"]
    assert "depreciation is blank in" in fault
    assert run_audit(panel, tmp_path, fault.split("`")[1])["faults"] == []


def test_a_blank_column_that_costs_an_industry_is_named_but_keeps_the_verdict(tmp_path):
    panel = simulate_market()
    panel.loc[panel["firm"] % 8 == 0, ["industry", "cogs"]] = ["Insurers", np.nan]
    assert run_audit(panel, tmp_path)["faults"] == []
    assert "nearly all of Insurers out of the study: cogs is blank in 100%" in run_check(tmp_path)
    run_audit(panel, tmp_path, 'columns: {cogs: "fill(cogs, 0)"}')
    assert "Blank columns" not in run_check(tmp_path)


def test_a_blank_that_a_signal_fills_or_lags_costs_nothing(tmp_path):
    panel = simulate_market().assign(research=lambda rows: rows["sgae"].where(rows["firm"] % 5 == 0))
    run_audit(panel, tmp_path, "signals: {rd: {formula: 'fill(research, 0) / lag(totalassets, 3)'}}")
    assert "Blank columns" not in run_check(tmp_path)


def test_a_suspect_return_that_decides_the_verdict_and_the_line_that_cures_it(tmp_path):
    panel = simulate_market()
    # The accounts foretell the price two years on, so there is real skill, until one false price hides it.
    later = panel.groupby("firm")["adjprice"].pct_change().groupby(panel["firm"]).shift(-2).fillna(0)
    panel["revenue"] += 0.03 * later * panel["totalliabilities"]
    assert run_audit(panel, tmp_path)["verdict"] == "skill"
    holdings = peerbeat.run_study(peerbeat.load(tmp_path)).holdings.query(
        "year == 2014 and quintile == 1 and not imputed"
    )
    firm = int(holdings["firm"].iloc[0])
    panel.loc[(panel["firm"] == firm) & (panel["year"] >= 2016), "adjprice"] *= 300

    [fault] = run_audit(panel, tmp_path)["faults"]
    assert f"would differ without {firm} 2014" in fault
    exclusion = fault.split("`")[1]
    assert [entry["year"] for entry in yaml.safe_load(exclusion)["exclude"]] == [2015, 2016]
    audit = run_audit(panel, tmp_path, exclusion)
    assert (audit["verdict"], audit["suspect"]) == ("skill", None)


def test_check_lists_every_suspect_return(tmp_path):
    panel = simulate_market(exit_rate=0)
    panel.loc[(panel["firm"] < 7) & (panel["year"] >= 2010), "adjprice"] *= 50
    panel.to_csv(tmp_path / "usdata.csv", index=False)
    listing = run_check(tmp_path).partition("Every suspect return")[2]
    assert [firm for firm in range(9) if f" {firm} 2010 adjprice" in listing] == list(range(7))


def test_no_output_gives_a_verdict_on_faulty_data(tmp_path):
    run_audit(simulate_market().eval("originalprice = adjprice"), tmp_path)
    study = peerbeat.run_study(peerbeat.load(tmp_path))
    for page in ("index", "09-ladder"):
        assert re.search("verdict is “?withheld", render_page_text(page, study))
        assert "Give originalprice and sharesoutstanding as they stood" in render_page_text(page, study)
    assert "Do not use them" in render_page_text("09-ladder", study)
    assert set(build_scores_table(study)["verdict"]) == {"withheld"}
    assert set(peerbeat.tables.leavers(study).numbers["verdict"]) == {"withheld"}
    assert set(peerbeat.tables.influence(study).numbers["verdict_without"]) == {"withheld"}
    assert "no evidence" not in [
        text.get_text() for text in peerbeat.figures.specifications(study).axes[0].texts
    ]
    assert "withheld" in describe_edition(study)["short_label"]
