"""The logistic regression: estimation, prediction and evaluation."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from statsmodels.discrete.discrete_model import Logit, LogitResults

from peerbeat.errors import InsufficientDataError
from peerbeat.settings import TARGET

type Array = NDArray[np.float64]


@np.errstate(over="ignore")  # an overflow still gives the right probability, 0
def apply_sigmoid(z: Array) -> Array:
    return 1 / (1 + np.exp(-z))


def build_design_matrix(rows: pd.DataFrame, signals: Sequence[str]) -> Array:
    return np.vstack([np.ones(len(rows)), *(rows[name].to_numpy() for name in signals)]).T


def compute_cross_products(X: Array, weights: Array | float = 1.0) -> Array:
    """X'WX. With so few columns, a loop over them is faster than a matrix product."""
    return np.array([(weights * column) @ X for column in X.T])


def is_collinear(X: Array) -> bool:
    products = compute_cross_products(X)
    norms = np.sqrt(np.diag(products))
    return bool(np.linalg.matrix_rank(products / np.outer(norms, norms), tol=1e-12) < X.shape[1])


def solve_newton(X: Array, y: Array, beta: Array) -> Array | None:
    """Newton's method from `beta`, or None if the maximum-likelihood estimate does not exist.

    statsmodels' solver is slower and can diverge on one outlier, and scikit-learn's misses separation.
    """
    with suppress(np.linalg.LinAlgError), np.errstate(all="ignore"):
        z = X @ beta
        if np.abs(z).max() > 10:  # the Hessian vanishes in the sigmoid's tails, so start from zero
            beta, z = 0 * beta, 0 * z
        for _ in range(200):
            p = apply_sigmoid(z)
            # The ridge keeps the system solvable when one row dominates the others.
            hessian = compute_cross_products(X, p * (1 - p)) * (1 + 1e-14 * np.eye(len(beta)))
            step = np.linalg.solve(hessian, X.T @ (y - p))
            z_step = X @ step
            if np.all(np.abs(z_step) < 1e-5 * (1 + np.abs(z))):
                return None if np.all((z > 0) == y) else beta + step
            # Halve a long step until it does not overshoot the maximum.
            while 1 < np.abs(z_step).max() < np.inf and z_step @ (y - apply_sigmoid(z + z_step)) < 0:
                step, z_step = step / 2, z_step / 2
            beta, z = beta + step, z + z_step
    return None


def is_estimable(values: pd.Series, labels: pd.Series) -> bool:
    """False for a constant, and for a dummy of which one value occurs in only one class."""
    negatives, positives = values[labels == 0], values[labels == 1]
    return (
        bool(negatives.min() < positives.max() and positives.min() < negatives.max()) or values.nunique() > 2
    )


def fit_coefficients(rows: pd.DataFrame, names: Sequence[str], start: pd.Series | None = None) -> pd.Series:
    """The maximum-likelihood coefficients by name. `start`, such as last year's, only saves iterations."""
    X, y, terms = build_design_matrix(rows, names), rows[TARGET].to_numpy(), ["intercept", *names]
    initial = np.zeros(len(terms)) if start is None else start[terms].to_numpy()
    constant = [name for name, x in zip(names, X.T[1:], strict=True) if np.ptp(x) <= 1e-12 * abs(x[0])]
    if np.ptp(y) == 0:
        problem = f"there is only one class: {'every' if y[0] else 'no'} firm beats its industry's median"
        remedy = "Check that prices change and that industries hold several firms"
    elif constant:
        problem, remedy = f"the signal {constant[0]} is constant", "Check the columns in its formula"
    # One outlier can make two signals look collinear, so the test is repeated on normalized rows.
    elif is_collinear(X) and is_collinear(X / np.abs(X).max(axis=1, keepdims=True)):
        problem = f"the signals {', '.join(names)} are collinear, so their effects cannot be told apart"
        remedy = "Check that they come from different columns"
    elif (beta := solve_newton(X, y, initial)) is None:
        problem = "the signals show perfect separation of the classes, so the coefficients are infinite"
        remedy = "Add firms or years, and check that no signal holds a later return"
    else:
        return pd.Series(beta, index=terms)
    years = f"{rows['year'].min()} to {rows['year'].max()}"
    raise InsufficientDataError(f"In the {len(rows):,} firm-years from {years}, {problem}. {remedy}.")


@np.errstate(all="ignore")
def fit_logit(rows: pd.DataFrame, signals: Sequence[str]) -> LogitResults:
    """`fit_coefficients` as a statsmodels result, for its standard errors. The intercept comes first."""
    beta, X = fit_coefficients(rows, signals).to_numpy(), build_design_matrix(rows, signals)
    model = Logit(rows[TARGET].to_numpy(), X, check_rank=False, hasconst=True)
    return model.fit(beta, maxiter=0, disp=0, warn_convergence=False)


def predict_probabilities(coefficients: pd.Series, rows: pd.DataFrame) -> pd.Series:
    """Each row's probability of beating its industry."""
    terms = (coefficients[name] * rows[name].to_numpy() for name in coefficients.index[1:])
    return pd.Series(apply_sigmoid(coefficients["intercept"] + sum(terms)), index=rows.index)


def compute_auc(labels: pd.Series, scores: pd.Series) -> float:
    """`roc_auc_score` over the rows that have a label, 7 times faster. NaN with only one class."""
    positives, negatives = (np.sort(scores.to_numpy()[labels.to_numpy() == label]) for label in (1, 0))
    if not len(positives) or not len(negatives):
        return np.nan
    counts = np.searchsorted(negatives, positives, "left") + np.searchsorted(negatives, positives, "right")
    return float(np.mean(counts) / 2 / len(negatives))


def compute_confusion_matrices(labels: pd.Series, scores: pd.Series, thresholds: ArrayLike) -> pd.DataFrame:
    """For each threshold, the confusion matrix of predicting 1 above it, and four measures (0/0 is NaN)."""
    table = pd.DataFrame({"threshold": thresholds})
    negatives, positives = (np.sort(scores[labels == label]) for label in (0, 1))
    tn, fn = (pd.Series(each.searchsorted(table["threshold"], "right")) for each in (negatives, positives))
    fp, tp = len(negatives) - tn, len(positives) - fn
    table = table.assign(tn=tn, fp=fp, fn=fn, tp=tp, accuracy=(tn + tp) / len(labels))
    return table.assign(precision=tp / (tp + fp), sensitivity=tp / (tp + fn), specificity=tn / (tn + fp))
