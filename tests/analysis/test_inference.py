"""Fits, measures, intervals and the verdict."""

import numpy as np
import pandas as pd
import pytest
from panels import make_dataset, simulate_panel
from scipy import stats
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from statsmodels.discrete.discrete_model import Logit
from statsmodels.stats.power import TTestPower

from peerbeat.analysis.audit import get_audited_settings, score_latest_year
from peerbeat.analysis.inference import (
    compare_standard_errors,
    compute_detectable_spread,
    compute_t_interval,
    decide_verdict,
)
from peerbeat.analysis.influence import list_influential_holdings
from peerbeat.analysis.results import UnavailableResult
from peerbeat.analysis.robustness import (
    build_benchmark_settings,
    compute_rank_correlations,
    estimate_market_exposure,
    measure_calibration,
)
from peerbeat.analysis.study import compute_results, run_study
from peerbeat.dataset import EXTRA_PREFIX
from peerbeat.settings import TARGET, Settings
from peerbeat.stats.model import compute_auc, compute_confusion_matrices, fit_coefficients
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.portfolios import drop_holdings
from peerbeat.stats.returns import compute_yearly_returns, shift_by_year
from peerbeat.stats.signals import compute_past_volatility

FINAL = get_audited_settings(Settings())
SIGNALS = FINAL.names


@pytest.fixture(scope="module")
def pipeline():
    return Pipeline(simulate_panel())


@pytest.mark.parametrize("unit", [1, 1e-6, 1e6])
def test_a_planted_coefficient_is_recovered_in_any_unit(unit):
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(50_000, 2)), columns=SIGNALS)
    labels = rng.binomial(1, expit(0.3 + 0.8 * rows["oepspw"] - 0.5 * rows["bmrw"]))
    fitted = fit_coefficients((rows * unit).assign(beat_ind_next=labels), SIGNALS) * [1, unit, unit]
    assert fitted.tolist() == pytest.approx([0.3, 0.8, -0.5], abs=0.03)


def test_a_probability_on_the_threshold_is_no_pick_and_no_picks_have_no_precision():
    table = compute_confusion_matrices(
        pd.Series([0, 0, 1, 1, 1]), pd.Series([0.2, 0.6, 0.5, 0.7, 0.8]), [0.5, 0.9]
    )
    assert table.loc[0, ["tn", "fp", "fn", "tp"]].tolist() == [1, 1, 1, 2]
    assert table.loc[0, "accuracy":].tolist() == pytest.approx([3 / 5, 2 / 3, 2 / 3, 1 / 2])
    assert np.isnan(table.loc[1, "precision"])


def test_auc_counts_ties_as_half_and_skips_missing_labels():
    labels, score = pd.Series([0, 1, 0, 1, np.nan]), pd.Series([1, 1, 2, 3, 9])
    assert compute_auc(labels, score) == roc_auc_score(labels[:4], score[:4]) == 2.5 / 4


def test_the_interval_uses_students_t():
    interval = compute_t_interval(pd.Series([1.0, 2, 3, 4, 5, np.nan]))
    assert [interval.low, interval.high] == pytest.approx([3 - 2.776445 * 0.5**0.5, 3 + 2.776445 * 0.5**0.5])


@pytest.mark.parametrize(
    ("mean", "years", "verdict"),
    [
        (0.05, 5, "skill"),
        (-0.05, 5, "reversed"),
        (0.01, 5, "no_evidence"),  # it only covers its costs
        (-0.005, 5, "no_evidence"),  # a sure loss, but the opposite portfolio loses too
        (0.05, 4, "too_few_years"),
    ],
)
def test_verdict(mean, years, verdict):
    gross = pd.Series(mean + np.linspace(-0.001, 0.001, years))
    assert decide_verdict(gross, pd.Series([0.01] * years)) == verdict


def test_the_smallest_detectable_spread_has_eighty_percent_power():
    yearly = pd.Series(np.random.default_rng(0).normal(0, 0.07, 12))
    effect = compute_detectable_spread(yearly) / yearly.std()
    assert TTestPower().power(effect, nobs=12, alpha=0.025, alternative="larger") == pytest.approx(0.8)


def test_two_way_and_yearly_errors_match_statsmodels(pipeline):
    sample = pipeline.get_sample(Settings())
    errors = compare_standard_errors(sample, SIGNALS)

    def build_logit(rows):
        return Logit(rows[TARGET], rows[list(SIGNALS)].assign(one=1.0))

    groups = np.column_stack([sample["firm"].cat.codes, sample["year"]])
    two_way = build_logit(sample).fit(disp=0, cov_type="cluster", cov_kwds={"groups": groups})
    assert errors.loc["two_way", "se"].tolist() == pytest.approx(two_way.bse[:2].tolist(), rel=1e-3)
    assert errors.loc["year", "dof"].tolist() == [23, 23]
    yearly = pd.DataFrame([build_logit(rows).fit(disp=0).params[:2] for _, rows in sample.groupby("year")])
    assert errors.loc["fama_macbeth", "t"].tolist() == pytest.approx((yearly.mean() / yearly.sem()).tolist())


def test_influence_equals_leaving_each_row_out(pipeline):
    backtest = pipeline.run_backtest(FINAL)
    legs = backtest.holdings.query("quintile in (1, 5)")

    def compute_spread_without(label):
        means = legs.drop(label).groupby(["year", "quintile"])["return"].mean().unstack()
        return (means[5] - means[1] - backtest.by_year["cost"]).mean()

    without = pd.Series(
        {label: compute_spread_without(label) for label in legs["return"].abs().nlargest(30).index}
    )
    label = (without - backtest.by_year["spread"].mean()).abs().idxmax()
    top = list_influential_holdings(backtest).iloc[0]
    assert top[["firm", "year"]].tolist() == legs.loc[label, ["firm", "year"]].tolist()
    assert top["spread_without"] == pytest.approx(without[label])
    assert drop_holdings(backtest, [label]).by_year["spread"].mean() == pytest.approx(without[label])


def test_brier_rank_correlation_and_exposure_by_hand():
    holdings = pd.DataFrame(
        {
            "year": [1, 1, 2, 2, 3, 3, 4, 4],
            TARGET: [0, 1] * 4,
            "probability": [0.4, 0.8] * 4,
            "score": [0.4, 0.8] * 4,
            "marketvalue": [3, 1] * 4,
            "return": [0, 0.4, 0, 0.8, 0.4, 0, 0, 1.6],  # a market of 0.1, 0.2, 0.3 and 0.4
        }
    ).assign(outcome=lambda rows: rows["return"])
    # 0.01 + 2 × market, plus noise that is uncorrelated with it
    by_year = pd.DataFrame({"base_rate": 0.5, "spread": [0.22, 0.40, 0.60, 0.82]}, index=[1, 2, 3, 4])
    scores, exposure = (
        measure_calibration(holdings, by_year["base_rate"]),
        estimate_market_exposure(holdings, by_year["spread"]),
    )
    assert (scores.brier, scores.base_rate_brier) == pytest.approx((0.1, 0.25))
    assert compute_rank_correlations(holdings).tolist() == pytest.approx([1, 1, -1, 1])
    assert (exposure.alpha.mean, exposure.beta.mean) == pytest.approx((0.01, 2))


def test_the_latest_year_is_scored_before_its_purchase_prices_exist(pipeline):
    scores, _ = score_latest_year(pipeline, FINAL)
    assert set(scores["year"]) == {2024}
    assert scores["quintile"].is_monotonic_decreasing and scores["rank"].is_monotonic_decreasing
    assert set(scores["quintile"]) == {1, 2, 3, 4, 5}


@pytest.mark.parametrize("filers", [[1], [20], [20, 1], [1, 1], [60, 55]])
def test_early_filers_change_neither_the_scores_nor_the_audit(pipeline, filers):
    last = pipeline.panel.query("year == 2024").dropna()
    early = [last.head(firms).assign(year=2025 + later) for later, firms in enumerate(filers)]
    longer = Pipeline(pd.concat([pipeline.panel, *early]).sort_values(["firm", "year"], ignore_index=True))
    pd.testing.assert_frame_equal(*(score_latest_year(each, FINAL)[0] for each in (longer, pipeline)))
    pd.testing.assert_frame_equal(longer.run_backtest(FINAL).by_year, pipeline.run_backtest(FINAL).by_year)


def test_an_extra_signal_gains_only_if_it_knows_something():
    panel, rng = simulate_panel(), np.random.default_rng(0)
    future = shift_by_year(panel, compute_yearly_returns(panel, "adjprice"), 2)
    noise = pd.Series(rng.normal(size=len(panel))).where(panel["year"] > 2010)  # its history starts late
    panel = panel.assign(
        **{EXTRA_PREFIX + "tip": 1e9 * (future + rng.normal(size=len(panel))), EXTRA_PREFIX + "noise": noise}
    )
    study = run_study(make_dataset(panel, extra_signals=("tip", "noise")))
    strategy = study.audit.strategy
    tip, noise = (strategy.benchmarks[f"The model plus {name}"] for name in ("tip", "noise"))
    assert strategy.benchmarks["Only tip"].performance.verdict == "skill"
    assert tip.spread_gain.low > 0
    years, model_count = strategy.performance.years, len(strategy.benchmarks)
    widening = stats.t.isf(0.025 / model_count, years - 1) / stats.t.isf(0.025, years - 1)
    plain, adjusted = tip.spread_gain, tip.adjusted_spread_gain
    assert adjusted.high - adjusted.mean == pytest.approx(widening * (plain.high - plain.mean))
    cuts = [study.robustness.specifications[f"Smallest {share} dropped"].n for share in ("50%", "80%")]
    assert 0.7 * strategy.performance.n > cuts[0] > 2 * cuts[1] > 0
    assert noise.spread_gain.low < 0 < noise.spread_gain.high
    assert tip.performance.n == noise.performance.n == strategy.performance.n


def test_an_extra_signal_that_is_constant_a_copy_or_nearly_empty_is_not_reported_as_tested():
    panel = simulate_panel()
    panel = panel.assign(
        **{EXTRA_PREFIX + "flat": 0.1, EXTRA_PREFIX + "copy": 3 * panel["ebit"] / panel["marketvalue"]}
    )
    panel[EXTRA_PREFIX + "rare"] = panel["revenue"].where(panel.index % 500 == 0)
    results = compute_results(make_dataset(panel, extra_signals=("flat", "copy", "rare")))
    benchmarks = {model["rival"]: model for model in results["audit"]["rivals"]}
    flat, copy, rare = (
        benchmarks[f"The model plus {name}"]["not_testable"] for name in ("flat", "copy", "rare")
    )
    assert "missing in 99." in rare
    assert benchmarks["Only rare"]["spread"] is None
    assert benchmarks["Earnings yield alone"]["years"] == results["audit"]["ladder"][-1]["years"]
    assert "does not vary" in flat
    assert "repeats the signal oepspw" in copy


def test_the_low_volatility_benchmark_buys_calm_stocks_even_when_they_lose():
    panel = simulate_panel(premium=-0.5)  # the volatile loss makers win
    pipeline = Pipeline(panel)
    holdings = pipeline.run_backtest(build_benchmark_settings(FINAL)["Low past volatility, no fit"]).holdings
    assert (
        compute_past_volatility(pipeline.panel).groupby(holdings["quintile"]).median().is_monotonic_decreasing
    )


def test_a_short_panel_keeps_the_steps_it_can_and_says_why_the_rest_are_unavailable():
    dataset = make_dataset(
        simulate_panel().query("year >= 2019").reset_index(drop=True), last_training_year=2020
    )
    study = run_study(dataset)
    assert "needs 5 such years" in study.audit.strategy.reason
    unavailable = [name for name, step in study.audit.ladder.items() if isinstance(step, UnavailableResult)]
    assert unavailable == ["all_years", "after_costs"]
    assert study.results["audit"]["verdict"] == "too_few_years"
    assert study.results["audit"]["spread"] == {"mean": None, "low": None, "high": None}
    assert compute_results(dataset) == study.results
