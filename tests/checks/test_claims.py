"""A claim must pass three general tests, correct work gets its verdict, and each message's cure works."""

import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from panels import make_dataset, run_check, run_cli, simulate_panel, write_directory
from prose import render_page_text

import peerbeat
from peerbeat.analysis.audit import run_final_step
from peerbeat.analysis.claims import list_faults_and_cautions
from peerbeat.analysis.inference import summarize_performance
from peerbeat.analysis.study import prepare_pipeline
from peerbeat.checks.diagnostics import inspect_dataset
from peerbeat.settings import Signal
from peerbeat.stats.returns import compute_log_growth, compute_yearly_returns, shift_by_year

CALM = {"premium": 0.0, "swing": 0.01, "loss_maker_volatility": 0.3, "payout": 0.5}
SOUND, PLANTED = simulate_panel(500, **CALM), simulate_panel(500, **CALM | {"premium": 0.1})
SCORE = "signals: {mine: {formula: prediction%s}}\n"


def evaluate_dataset(dataset):
    """The verdict, faults and cautions, and the backtest, without the rest of the study."""
    dataset, pipeline = prepare_pipeline(dataset)
    part_one, audited = pipeline.run_backtest(dataset.settings), run_final_step(pipeline, dataset.settings)
    premium = dataset.provenance.planted_premium
    faults, cautions = list_faults_and_cautions(
        pipeline.panel, part_one, audited, inspect_dataset(dataset), premium
    )
    verdict = "withheld" if faults else summarize_performance(audited.by_year).verdict
    return verdict, " ".join(faults), " ".join(cautions), audited


@pytest.fixture
def review(tmp_path):
    def evaluate_files(panel, study="", **tables):
        return evaluate_dataset(peerbeat.load(write_directory(tmp_path, panel, study, **tables)))

    return evaluate_files


def add_prediction(panel, last_leaked_year, first_year=2000, noise=0.4, horizon=2):
    """Noise, plus the audit's outcome up to `last_leaked_year`. It is blank before `first_year`."""
    outcome = shift_by_year(panel, compute_log_growth(panel, "adjprice"), horizon).fillna(0)
    values = outcome * (panel["year"] <= last_leaked_year) + np.random.default_rng(0).normal(
        0, noise, len(panel)
    )
    return panel.assign(prediction=values.where((panel["year"] >= first_year) & panel["adjprice"].notna()))


def replace_prices(panel, returns):
    return panel.drop(columns="adjprice").assign(**{"return": returns})


def test_sound_markets_get_their_verdict_with_no_caution(review):
    assert review(SOUND)[:3] == ("no_evidence", "", "")
    assert review(PLANTED)[:3] == ("skill", "", "")


def test_predictions_for_the_training_years_are_withheld_until_they_are_dated(review):
    verdict, faults, _, _ = review(add_prediction(SOUND, 2016), SCORE % "")
    assert verdict == "withheld" and "fitted_through" in faults
    *outcome, audited = review(add_prediction(SOUND, 2016), SCORE % ", fitted_through: 2016")
    assert outcome == ["no_evidence", "", ""]
    assert audited.by_year.index.tolist() == list(range(2017, 2023))


def test_a_small_leak_is_caught_by_its_missing_date_alone(review):
    verdict, faults, _, _ = review(add_prediction(SOUND, 2024, noise=2), SCORE % "")
    assert verdict == "withheld" and "shuffled cross-validation" in faults and "AUC" not in faults


def test_a_false_declaration_is_too_good_to_be_true_with_either_sign(review):
    panel = add_prediction(SOUND, 2024)
    assert "mean AUC is 0.7" in review(panel, SCORE % ", point_in_time: true")[1]
    assert (
        "mean AUC is 0.2"
        in review(panel.eval("prediction = -prediction"), SCORE % ", fitted_through: 2010")[1]
    )


def test_a_leak_that_only_part_one_can_use_is_a_caution(review):
    panel = add_prediction(SOUND, 2024, noise=0.2, horizon=1)
    verdict, _, cautions, _ = review(panel, SCORE % ", point_in_time: true")
    assert verdict == "no_evidence" and "Part I's test AUC is 0.8" in cautions


def test_a_large_planted_premium_is_no_leak():
    panel = simulate_panel(600, premium=0.4)
    assert evaluate_dataset(make_dataset(panel, planted_premium=0.4))[0] == "skill"
    assert "Too good to be true" in evaluate_dataset(make_dataset(panel))[1]


@pytest.mark.parametrize(
    ("formula", "needs_date"),
    [("own", True), ("-log(own)", True), ("own / ebit", False), ("own / lag(own)", False), ("ebit", False)],
)
def test_only_a_ready_made_column_needs_a_date(formula, needs_date):
    dataset = make_dataset(SOUND.assign(own=SOUND["revenue"]), signals=(Signal("x", formula, "x"),))
    assert any(finding.withholds_claim for finding in inspect_dataset(dataset).findings) is needs_date


def test_a_score_is_sorted_on_as_it_is_whatever_its_scale(review):
    panel = add_prediction(SOUND, 2009, first_year=2010).eval("prediction = 1000 + 50 * prediction")
    audited = review(panel, SCORE % ", fitted_through: 2009")[3]
    assert audited.by_year.index[0] == 2010
    means = audited.holdings.groupby(["year", "quintile"])["mine"].mean().unstack()
    assert (means.diff(axis=1).iloc[:, 1:] > 0).all(axis=None)


def test_a_score_beside_other_signals_is_fitted_and_tested_only_on_later_years(review):
    study = "signals: {mine: {formula: prediction, fitted_through: 2018}, value: bookvalue / marketvalue}"
    audited = review(add_prediction(SOUND, 2018), study)[3]
    assert audited.by_year.index[0] == 2019 and audited.coefficients["mine"].iloc[0] > 1


def test_returns_with_no_dividends_lose_their_claim_and_the_dividend_column_cures_it(review):
    market = CALM | {"payout": 0.9}
    panel, total = simulate_panel(500, omits_dividends=True, **market), simulate_panel(500, **market)
    verdict, faults, _, _ = review(panel)
    assert verdict == "withheld" and "dividend: dvpsx_f / ajex" in faults
    previous = shift_by_year(panel, panel["adjprice"], -1)
    paid = (previous * (1 + compute_yearly_returns(total)) - panel["adjprice"]).clip(lower=0)
    *outcome, audited = review(panel.assign(dvpsx_f=paid, ajex=1), "columns: {dividend: dvpsx_f / ajex}")
    assert outcome == ["no_evidence", "", ""]
    assert audited.by_year["spread"].tolist() == pytest.approx(review(total)[3].by_year["spread"].tolist())


def test_log_returns_withhold_any_verdict_until_they_are_converted(review):
    logs = compute_log_growth(SOUND, "adjprice").clip(-0.99)
    assert "Returns are logarithms" in review(replace_prices(SOUND, logs))[1]
    cured = review(SOUND.drop(columns="adjprice").assign(x=logs), "columns: {return: exp(x) - 1}")
    assert cured[:3] == ("no_evidence", "", "")


@pytest.mark.parametrize(("transform", "is_withheld"), [(np.expm1, False), (np.positive, True)])
def test_monthly_log_returns_are_found_after_compounding(transform, is_withheld, tmp_path):
    rng = np.random.default_rng(0)
    dates = pd.date_range("2010-12-31", "2020-12-31", freq="ME")
    months = pd.MultiIndex.from_product([range(60), dates], names=["firm", "date"]).to_frame(index=False)
    logs = pd.Series(rng.normal(0, 0.1, len(months)))
    months["marketvalue"] = 100 * np.exp((logs - 0.002).groupby(months["firm"]).cumsum())
    accounts = months[months["date"].dt.month == 12]
    accounts = accounts[["firm"]].assign(year=accounts["date"].dt.year, industry="x", ebit=5, bookvalue=50)
    prices = months.assign(**{"return": transform(logs)})
    write_directory(tmp_path, accounts, "prices: {file: prices.csv}", prices=prices)
    assert ("Returns are logarithms (withholds the verdict)" in run_check(tmp_path)) is is_withheld


@pytest.mark.parametrize(("years", "direction"), [(1, "next"), (-1, "previous")])
def test_shifted_returns_withhold_any_verdict(years, direction, review):
    returns = shift_by_year(SOUND, compute_yearly_returns(SOUND), years)
    assert f"matches the {direction} year's growth" in review(replace_prices(SOUND, returns))[1]


@pytest.mark.parametrize(("years", "is_withheld"), [(1, False), (-1, True)])
def test_a_lagged_price_from_the_june_before_the_accounts_is_withheld(years, is_withheld, review):
    june = np.sqrt(SOUND["adjprice"] * shift_by_year(SOUND, SOUND["adjprice"], years))
    assert ("wrong timing" in review(SOUND.assign(adjprice_lagged=june))[1]) is is_withheld


def test_a_change_of_unit_is_a_suspect_return_but_a_crash_or_a_reverse_split_is_not():
    panel = SOUND.copy()
    complete = panel.dropna().groupby("firm").size().loc[lambda sizes: sizes == 25].index
    is_later = [(panel["firm"] == firm) & (panel["year"] >= 2012) for firm in complete[:3]]
    panel.loc[is_later[0], "adjprice"] /= 100
    panel.loc[is_later[1], ["adjprice", "originalprice", "marketvalue"]] /= 100
    panel.loc[is_later[2], "originalprice"] *= 100
    suspects = inspect_dataset(make_dataset(panel)).suspects
    assert suspects[["firm", "year"]].to_numpy().tolist() == [[complete[0], 2012]]
    rows = evaluate_dataset(make_dataset(panel, smallest_share_dropped=0.0))[3].holdings.query(
        "has_unit_change"
    )
    assert rows[["firm", "year"]].to_numpy().tolist() == [[complete[0], 2010]]


def filter_exits(panel, is_kept):
    """Keep the firms that are still listed, and those whose last year and number pass `is_kept`."""
    last_year = panel["year"].where(panel["adjprice"].notna()).groupby(panel["firm"]).transform("max")
    return panel[(last_year == 2024) | is_kept(last_year, panel["firm"].cat.codes)]


def test_a_market_with_few_delistings_gets_its_verdict_by_declaring_it(review):
    panel = filter_exits(SOUND, lambda _, number: number % 20 == 0)
    cure = re.search(r"`(audit: .*?)`", review(panel)[1])[1]
    assert review(panel, cure)[1:3] == ("", "")
    assert "counts only if 1%" in review(filter_exits(SOUND, lambda *_: False), cure)[1]


@pytest.mark.parametrize("study", ["", "audit: {includes_delisted_firms: true}\n"])
def test_a_claim_must_hold_without_the_early_years_of_survivors(study, review):
    panel = filter_exits(add_prediction(SOUND, 2011, noise=1.5), lambda last_year, _: last_year >= 2012)
    study += SCORE % ", point_in_time: true"
    verdict, faults, _, _ = review(panel, study)
    assert verdict == "withheld" and faults.startswith("The claim rests on years of survivors")
    assert review(panel, study + faults.split("`")[1])[:3] == ("no_evidence", "", "")


def test_a_claim_that_holds_in_the_later_years_is_kept(review):
    assert review(filter_exits(PLANTED, lambda last_year, _: last_year >= 2008))[0] == "skill"


def test_the_universe_limits_purchases_and_keeps_the_later_returns(review):
    limit = SOUND["marketvalue"].median()
    *outcome, audited = review(SOUND, f'universe: marketvalue > {limit} and industry not in ["retail"]')
    assert outcome == ["no_evidence", "", ""]
    holdings = audited.holdings.astype({"firm": str}).set_index(["firm", "year"])
    assert holdings["marketvalue"].min() > limit and "retail" not in {x.lower() for x in holdings["industry"]}
    rows = SOUND.assign(
        outcome=shift_by_year(SOUND, compute_yearly_returns(SOUND), 2),
        end_value=shift_by_year(SOUND, SOUND["marketvalue"], 2),
    )
    rows = rows.astype({"firm": str}).set_index(["firm", "year"]).loc[holdings.index]
    assert (rows["end_value"] < limit).sum() > 50
    np.testing.assert_allclose(holdings["outcome"], rows["outcome"])


def test_blanks_outside_the_universe_are_no_finding_and_a_misspelled_universe_is(tmp_path):
    panel = SOUND.assign(ebit=SOUND["ebit"].mask(SOUND["industry"] == "Manufacturing"))
    panel = panel.drop(columns=["revenue", "cogs", "sgae", "depreciation"])
    typo = run_check(write_directory(tmp_path, panel, 'universe: industry != "Manufactoring"'))
    assert "Blank columns" in typo and "The universe excludes no firm" in typo
    output = run_check(write_directory(tmp_path, panel, 'universe: industry != "Manufacturing"'))
    assert "Blank columns" not in output and "excludes no firm" not in output


@pytest.mark.parametrize(
    ("study", "phrase"),
    [
        ("universe: marketvalue < 0", "No row meets `universe: marketvalue < 0`"),
        (SCORE % ", fitted_through: 2030", "fitted_through is 2030"),
        (SCORE % "", "give `fitted_through`"),
    ],
)
def test_settings_that_leave_nothing_to_test_are_refused(study, phrase, tmp_path):
    write_directory(tmp_path, add_prediction(SOUND, 0, first_year=2018)[:3000], study)
    status, _, stderr = run_cli("results", "--data", tmp_path)
    assert status == 2 and phrase in " ".join(stderr.split())


def test_a_rare_dummy_survives_winsorization_and_waits_until_it_can_be_fitted(review):
    panel = SOUND.assign(strikes=1.0 * ((SOUND.index % 151 == 0) & (SOUND["year"] > 2007)))
    study = "signals: {value: bookvalue / marketvalue, loss: ebit < 0, strike: strikes * ebit != 0}"
    *outcome, audited = review(panel, study)
    assert outcome == ["no_evidence", "", ""]
    assert set(audited.holdings["strike"]) == {0, 1}
    slopes = audited.coefficients["strike"]
    assert (slopes.loc[:2008] == 0).all() and slopes.iloc[-1] != 0


def test_the_worked_example_of_the_docs_gets_its_verdict(tmp_path, monkeypatch):
    text = (Path(__file__).parents[2] / "docs" / "method.md").read_text("utf-8")
    [code], [study] = (re.findall(rf"```{kind}\n(.*?)```", text, re.DOTALL) for kind in ("python", "yaml"))
    monkeypatch.chdir(tmp_path)
    assert run_cli("simulate", "--out", "my-data", "--firms", 600, "--premium", 0.2)[0] == 0
    exec(code, {})
    Path("my-scores/study.yml").write_text(study)
    study = peerbeat.run_study(peerbeat.load("my-scores"))
    assert (study.audit.verdict, study.audit.strategy.by_year.index[0]) == ("skill", 2011)
    assert study.provenance.simulated
    assert study.baseline.split["first"].tolist() == [2011, 2017]
    assert study.ranking.scores["probability"].isna().all() and not study.robustness.calibration
    for page in ("index", "09-ladder"):
        text = render_page_text(page, study)
        assert "“Boosted trees” (through 2010)" in text and re.search("[Nn]o check (can )?see", text)
    assert "Brier" in render_page_text("10-stability", study)


def test_the_report_gives_the_universe_the_cautions_and_the_later_years(tmp_path):
    panel = filter_exits(
        simulate_panel(400, **CALM | {"payout": 0.0}), lambda last_year, _: last_year >= 2009
    )
    write_directory(tmp_path, panel, "universe: marketvalue > 100000")
    status, stdout, stderr = run_cli("results", "--data", tmp_path)
    audit = json.loads(stdout)["audit"]
    assert (status, audit["verdict"], audit["suspect"]) == (0, "no_evidence", None)
    assert "dividend" in audit["cautions"][0] and "caution" in stderr
    later = np.mean([row["spread"] for row in audit["by_year"] if row["year"] >= 2009])
    assert audit["after_survivor_years"]["spread"] == pytest.approx(later)

    study = peerbeat.run_study(peerbeat.load(tmp_path))
    assert study.audit.restrict_verdict("skill") == study.audit.restrict_verdict("reversed") == "withheld"
    assert replace(study.audit, cautions=()).restrict_verdict("skill") == "skill"
    attrition = peerbeat.tables.attrition(study).numbers.set_index("step")["left"]
    assert attrition["In the universe"] == len(panel.query("marketvalue > 100000").dropna(subset="industry"))
    for page in ("index", "09-ladder"):
        text = render_page_text(page, study)
        assert "marketvalue > 100000" in text and "Returns leave out dividends" in text
        assert (
            f"hold mostly survivors. Without those years the spread is {peerbeat.say.points(later)}" in text
        )


def test_gross_returns_are_not_called_logarithms(tmp_path):
    panel = simulate_panel(200, **CALM)
    gross = panel["adjprice"] / panel.groupby("firm")["adjprice"].shift()
    panel = panel.drop(columns="adjprice").assign(**{"return": gross.where(gross > 0)})
    output = run_check(write_directory(tmp_path, panel))
    assert "No price ever falls" in output and "logarithms" not in output
