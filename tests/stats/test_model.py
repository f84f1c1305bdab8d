"""The fit converges to the maximum-likelihood estimate, also with outliers."""

import numpy as np
import pandas as pd
import pytest
from panels import simulate_panel
from scipy.special import expit
from statsmodels.formula.api import logit

from peerbeat.analysis.audit import get_audited_settings
from peerbeat.errors import InsufficientDataError
from peerbeat.settings import TARGET, Settings
from peerbeat.stats.model import fit_coefficients, fit_logit
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.signals import flag_outliers


def draw_rows(seed, size=1500):
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame(
        {"year": 2000, "a": rng.normal(0.07, 0.06, size), "b": rng.lognormal(-0.6, 0.5, size)}
    )
    return rng, rows.assign(
        beat_ind_next=rng.binomial(1, expit(2 * rows["a"] - 0.3 * rows["b"])).astype(float)
    )


def test_it_equals_statsmodels_from_any_start():
    _, rows = draw_rows(0)
    expected, actual = logit("beat_ind_next ~ a + b", rows).fit(disp=0), fit_logit(rows, ["a", "b"])
    assert [*actual.params, *actual.bse] == pytest.approx([*expected.params, *expected.bse], abs=1e-10)
    for slope in (-3.0, 2.0, 500.0):
        start = pd.Series({"intercept": 1.0, "a": slope, "b": slope})
        assert fit_coefficients(rows, ["a", "b"], start).tolist() == pytest.approx(
            expected.params.tolist(), abs=1e-10
        )


@pytest.mark.parametrize("seed", range(20))
def test_outliers_are_no_perfect_separation(seed):
    rng, rows = draw_rows(seed)
    rows.loc[: rng.integers(0, 4), ["a", "b"]] *= 10.0 ** rng.choice([3, 6, 8])
    X = np.column_stack([np.ones(len(rows)), rows[["a", "b"]]])
    gradient = X.T @ (rows[TARGET] - expit(X @ fit_coefficients(rows, ["a", "b"])))
    assert np.abs(gradient / np.abs(X).max(axis=0)).max() < 1e-6


@pytest.mark.parametrize(("flagged", "labels"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_a_group_that_never_or_always_wins_is_refused(flagged, labels):
    _, rows = draw_rows(0)
    rows["flag"] = np.where(rows.index < 50, flagged, 1.0 - flagged)
    rows.loc[:49, TARGET] = labels
    with pytest.raises(InsufficientDataError, match="perfect separation"):
        fit_coefficients(rows, ["a", "flag"])


def test_amounts_in_the_wrong_unit_cannot_flatten_the_audits_model():
    panel = (
        simulate_panel(110, premium=0.4)
        .query("marketvalue > 1000")
        .reset_index(drop=True)
        .assign(industry="x")
    )
    panel = panel.astype({"industry": "category"})
    # Large firms, so that dropping the smallest does not remove them.
    wrong = panel[panel["year"].between(2001, 2008)].dropna().groupby("year")["marketvalue"].idxmax()
    faulty = panel.copy()
    faulty.loc[wrong, ["ebit", "bookvalue"]] *= 1e6

    def fit_slope(rows, settings):
        return Pipeline(rows).run_backtest(settings).coefficients["oepspw"].iloc[-1]

    assert abs(fit_slope(faulty, Settings())) < 0.01 < 1 < fit_slope(panel, Settings())
    assert fit_slope(faulty, get_audited_settings(Settings())) == pytest.approx(
        fit_slope(panel, get_audited_settings(Settings())), rel=0.1
    )
    assert set(faulty.index[flag_outliers(Pipeline(faulty).get_signals(Settings()), faulty["year"])]) >= set(
        wrong
    )


def test_a_signals_own_long_tail_holds_no_outliers():
    rng = np.random.default_rng(0)
    research = np.where(rng.random(500) < 0.15, rng.uniform(0.05, 0.3, 500), rng.uniform(0, 1e-5, 500))
    assert not flag_outliers(pd.DataFrame({"research": research}), pd.Series([2000] * 500)).any()
