"""Values that were published, or computed apart from this package."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels
from scipy.special import expit

import peerbeat
from peerbeat.analysis.examples import run_gradient_descent, run_smarket, run_toy_descent
from peerbeat.analysis.inference import compute_clustered_variances
from peerbeat.stats.model import fit_logit

STOCKPUP = Path(__file__).parents[3] / "shared" / "data" / "stockpup"


def test_smarket():
    smarket = run_smarket()
    published = [0.1912, -0.0542, -0.0458, 0.0072, 0.0064, -0.0042, -0.1163]
    assert smarket.full.coefficients["coef"].tolist() == pytest.approx(published, abs=5e-5)
    cells = ["tn", "fn", "fp", "tp", "accuracy"]
    assert smarket.full.test[cells].tolist() == pytest.approx([77, 97, 34, 44, 0.480159], abs=1e-6)
    assert smarket.small.test[cells].tolist() == pytest.approx([35, 35, 76, 106, 0.559524], abs=1e-6)
    assert smarket.always_up == 141 / 252
    assert smarket.correlations.loc["Year", "Volume"] == pytest.approx(0.539006, abs=1e-6)


def test_toy_descent():
    toy = run_toy_descent()
    assert toy.path.iloc[-1][["intercept", "slope"]].tolist() == pytest.approx(
        [-1.002386, 1.783347], abs=1e-6
    )
    assert toy.best == pytest.approx((-1.022440, 1.842035), abs=1e-6)


def test_stopping_at_convergence_ends_where_every_iteration_would():
    rng = np.random.default_rng(0)
    X, y, beta = np.column_stack([np.ones(200), rng.normal(size=200)]), rng.integers(0, 2, 200), np.zeros(2)
    for _ in range(5000):
        beta = beta - 0.5 * X.T @ (expit(X @ beta) - y) / 200
    assert run_gradient_descent(X, y, np.zeros(2), 0.5, 5000)[-1] == pytest.approx(beta, abs=1e-10)


def test_petersens_firm_clustered_variances():
    path = Path(statsmodels.__file__).parent / "stats" / "tests" / "test_data.txt"
    rows = pd.read_csv(path, sep=r"\s+", names=["firm", "year", "x", "y"])
    fit = fit_logit(rows.assign(beat_ind_next=(rows["y"] > 0).astype(float)), ["x"])
    assert compute_clustered_variances(fit, rows["firm"].to_numpy()) == pytest.approx(
        [0.00358954, 0.00275766], abs=1e-8
    )


@pytest.fixture(scope="module")
def stockpup():
    if not STOCKPUP.exists():
        pytest.skip("the StockPup panel is not beside this checkout, and may not be redistributed")
    return peerbeat.run_study(peerbeat.load(STOCKPUP))


def test_stockpup_baseline(stockpup):
    expected = json.loads((STOCKPUP / "expected.json").read_text())["baseline"]
    actual = stockpup.results["baseline"]
    assert list(actual) == list(expected)
    for name, value in expected.items():
        assert actual[name] == pytest.approx(value, abs=1e-6, rel=0), name


def test_stockpup_audit(stockpup):
    assert stockpup.audit.verdict == "no_evidence"
    assert stockpup.audit.uses_lagged_prices
    assert stockpup.audit.partly_filled_year == 2018
    assert stockpup.audit.strategy.influence.loc[0, ["firm", "year"]].tolist() == ["MAA", 2016]
    suspect = {"firm": "MAA", "year": 2016, "return": 222.6327, "spread_without": -0.0349}
    assert stockpup.results["audit"]["suspect"] == pytest.approx(suspect, abs=5e-5)
    assert not stockpup.audit.cautions
    assert stockpup.results["audit"]["spread"]["mean"] == pytest.approx(0.0899, abs=5e-5)


def test_descent_accepts_an_integer_start():
    X, y = np.ones((4, 1)), np.array([1, 1, 1, 0])
    assert run_gradient_descent(X, y, np.array([0]), 1, 500)[-1] == pytest.approx([np.log(3)])
