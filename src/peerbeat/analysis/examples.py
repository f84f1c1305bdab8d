"""Part I's worked examples: gradient descent, and the daily direction of the S&P 500."""

import numpy as np
import pandas as pd
import statsmodels.formula.api as smf
from statsmodels.genmod.families import Binomial

from peerbeat.analysis.results import DailyModel, Descent, Smarket, ToyDescent
from peerbeat.paths import SMARKET
from peerbeat.settings import TARGET
from peerbeat.stats.model import (
    Array,
    apply_sigmoid,
    build_design_matrix,
    compute_confusion_matrices,
    fit_coefficients,
)

RATE, ITERATIONS = 0.5, 5000
TOY_TRUTH, TOY_START, TOY_RATE, TOY_ITERATIONS = (-1.0, 1.0), (3.0, -3.0), 1.0, 50
SMARKET_TEST_YEAR = 2005


def compute_log_loss(X: Array, y: Array, beta: Array) -> float:
    z = X @ beta
    return float(np.mean(np.logaddexp(0, z) - y * z))


def run_gradient_descent(X: Array, y: Array, start: Array, rate: float, iterations: int) -> Array:
    """The coefficients at the start and after each iteration, a row each."""
    path = np.tile(start, (iterations + 1, 1)).astype(float)
    for i in range(iterations):
        p = 1 / (1 + np.exp(-(X @ path[i])))
        gradient = X.T @ (p - y) / len(y)
        path[i + 1 :] = path[i] - rate * gradient
        if np.abs(gradient).max() < 1e-12:
            break  # converged: the remaining iterations would repeat this point
    return path


@np.errstate(over="ignore")
def run_training_descent(training: pd.DataFrame, names: list[str]) -> Descent:
    rows = training.assign(**(training[names] - training[names].mean()) / training[names].std())
    X, y = build_design_matrix(rows, names), rows[TARGET].to_numpy()
    path = run_gradient_descent(X, y, np.zeros(X.shape[1]), RATE, ITERATIONS)
    # The loss costs as much as an iteration, so it is computed only where the figure and the table need it.
    indices = np.union1d(np.geomspace(1, ITERATIONS, 30).round().astype(int), range(0, ITERATIONS + 1, 500))
    return Descent(
        rate=RATE,
        loss=pd.Series([compute_log_loss(X, y, path[index]) for index in indices], indices),
        coefficients=pd.DataFrame({"descent": path[-1], "statsmodels": fit_coefficients(rows, names)}),
        steps_taken=int(np.diff(path, axis=0).any(axis=1).sum()),
    )


def run_toy_descent() -> ToyDescent:
    rng = np.random.RandomState(2)
    x = rng.randn(50, 1).ravel()
    y = rng.binomial(1, apply_sigmoid(TOY_TRUTH[0] + TOY_TRUTH[1] * x)).astype(float)
    points, axis = pd.DataFrame({"x": x, "y": y}), np.linspace(-5, 5, 41)
    X = build_design_matrix(points, ["x"])
    path = run_gradient_descent(X, y, np.array(TOY_START), TOY_RATE, TOY_ITERATIONS)
    losses = [compute_log_loss(X, y, beta) for beta in path]
    surface = [[compute_log_loss(X, y, np.array([intercept, slope])) for intercept in axis] for slope in axis]
    return ToyDescent(
        points=points,
        rate=TOY_RATE,
        path=pd.DataFrame(path, columns=["intercept", "slope"]).assign(loss=losses),
        surface=pd.DataFrame(surface, index=axis, columns=axis),
        best=tuple(fit_coefficients(points.assign(**{TARGET: y}), ["x"])),
        truth=TOY_TRUTH,
    )


def run_smarket() -> Smarket:
    days = pd.read_csv(SMARKET)
    labeled = days.assign(Up=(days["Direction"] == "Up").astype(int))
    training, test = labeled[days["Year"] < SMARKET_TEST_YEAR], labeled[days["Year"] == SMARKET_TEST_YEAR]

    def fit_direction(predictors: str) -> DailyModel:
        fit = smf.glm(f"Up ~ {predictors}", data=training, family=Binomial()).fit()
        confusion = compute_confusion_matrices(test["Up"], fit.predict(test), [0.5]).iloc[0]
        return DailyModel(pd.DataFrame({"coef": fit.params, "p": fit.pvalues}), confusion)

    full, small = fit_direction("Lag1 + Lag2 + Lag3 + Lag4 + Lag5 + Volume"), fit_direction("Lag1 + Lag2")
    return Smarket(days, SMARKET_TEST_YEAR, days.corr(numeric_only=True), full, small, test["Up"].mean())
