"""Part I: the study as finance courses teach it."""

import math
import warnings
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import xlogy
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score, roc_curve
from statsmodels.discrete.discrete_model import LogitResults

from peerbeat.analysis.examples import run_training_descent
from peerbeat.analysis.results import Baseline, CourseCodeDifferences, LogitSummary
from peerbeat.checks.coverage import flag_filled_rows
from peerbeat.dataset import Dataset
from peerbeat.errors import InsufficientDataError
from peerbeat.formulas import Formula
from peerbeat.schema import RECIPES
from peerbeat.settings import TARGET, Settings, Signal
from peerbeat.stats.model import compute_confusion_matrices, fit_logit, predict_probabilities
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.portfolios import QUINTILES
from peerbeat.stats.returns import compute_yearly_returns, shift_by_year
from peerbeat.stats.sample import select_years
from peerbeat.stats.signals import compute_raw_signals, flag_outliers, flag_universe, list_required_columns

PERCENTILE_LEVELS = np.arange(2001) / 2000
ROC_POINT_COUNT = 200


def count_attrition(dataset: Dataset, pipeline: Pipeline) -> pd.Series:
    """The number of rows that remain after each requirement."""
    panel, universe = pipeline.panel, dataset.settings.universe
    requirements = {"filled": flag_filled_rows(panel), "industry": panel["industry"].notna()}
    if universe:
        requirements["universe"] = flag_universe(panel, universe)
        if not requirements["universe"].any():
            raise InsufficientDataError(f"No row meets `universe: {universe}`. Check its units and spelling.")
    requirements["signals"] = pipeline.get_signals(dataset.settings).notna().all(axis=1)
    counts = {"panel": len(dataset.panel), **pd.DataFrame(requirements).cummin(axis=1).sum()}
    if (sample := pipeline.get_sample(dataset.settings)).empty:
        raise InsufficientDataError(
            f"The sample is empty. Of {counts['panel']:,} rows, {counts['industry']:,} have an industry, "
            f"{counts['signals']:,} also have every signal, and none has a return in the next calendar year. "
            "`peerbeat check` shows what is missing."
        )
    return pd.Series(counts | {"outcome": len(sample)})


@np.errstate(over="ignore")
def summarize_fit(fit: LogitResults, names: list[str]) -> LogitSummary:
    values = np.column_stack([fit.params, fit.bse, fit.tvalues, fit.pvalues, fit.conf_int()])
    coefficients = pd.DataFrame(values, ["intercept", *names], ["coef", "se", "z", "p", "low", "high"])
    # `fit.prsquared` would fit the null model, whose likelihood follows from the share of winners.
    n, share = len(fit.model.endog), fit.model.endog.mean()
    pseudo_r2 = 1 - fit.llf / (n * (xlogy(share, share) + xlogy(1 - share, 1 - share)))
    return LogitSummary(coefficients, n, float(fit.llf), float(pseudo_r2))


def fit_with_sklearn(training: pd.DataFrame, names: list[str], scale: Any = 1.0, **options: Any) -> pd.Series:
    """Fit `LogisticRegression(**options)` on the signals divided by `scale`, and undo that scaling."""
    model = LogisticRegression(**options).fit(training[names] / scale, training[TARGET])
    return pd.Series([model.intercept_[0], *model.coef_[0] / scale], index=["intercept", *names])


def choose_examples(sample: pd.DataFrame, signals: tuple[Signal, ...]) -> tuple[pd.Series, pd.DataFrame]:
    """Each signal's step, and firms A and B: at the first signal's quartiles and the others' medians."""
    steps, firms = {}, {}
    for index, signal in enumerate(signals):
        low, median, high = sample[signal.name].quantile([0.25, 0.5, 0.75])
        if low == high:  # as for a dummy
            low, high = sample[signal.name].agg(["min", "max"])
        decimals = -math.floor(math.log10(high - low))
        values = (low, high) if index == 0 else (median, median)
        steps[signal.name] = signal.step or round(high - low, decimals)
        firms[signal.name] = signal.examples or [round(value, decimals + 1) for value in values]
    return pd.Series(steps), pd.DataFrame(firms, index=["A", "B"])


@np.errstate(over="ignore", invalid="ignore")
def compute_fitted_curve(fit: LogitResults, sample: pd.DataFrame, firms: pd.DataFrame) -> pd.DataFrame:
    """The fitted probability as the first signal varies, with the others at the example `firms`' values."""
    first, *others = firms.columns
    limits = [*sample[first].quantile([0.05, 0.95]), *firms[first]]
    values = np.linspace(min(limits), max(limits), 36)
    curve = fit.get_prediction(np.column_stack(np.broadcast_arrays(1.0, values, *firms.loc["A", others])))
    low, high = curve.conf_int().T
    return pd.DataFrame({"probability": curve.predicted, "low": low, "high": high}, index=values)


def run_baseline(dataset: Dataset, pipeline: Pipeline) -> Baseline:
    settings, names = dataset.settings, list(dataset.settings.names)
    attrition, sample = count_attrition(dataset, pipeline), pipeline.get_sample(settings)
    backtest = pipeline.run_backtest(settings)
    training, test = select_years(sample, 0, settings.last_training_year), backtest.holdings
    if test[TARGET].nunique() < 2:
        raise InsufficientDataError(
            f"There is only one class in the test years after {settings.last_training_year}: "
            "no firm beats its industry's median, or all do. Check those years' prices, or split earlier."
        )
    logit, is_outlier = fit_logit(sample, names), flag_outliers(sample[names], sample["year"])
    fit, trained = summarize_fit(logit, names), backtest.coefficients.iloc[0]
    refit = summarize_fit(fit_logit(sample[~is_outlier], names), names) if is_outlier.any() else None
    scale = training[names].std()  # the solver fails on columns of very unequal scale
    sklearn = fit_with_sklearn(training, names, scale, alpha=0, solver="newton-cholesky", tol=1e-12)
    steps, firms = choose_examples(sample, settings.signals)
    split = [(*rows["year"].agg(["min", "max"]), len(rows), rows[TARGET].mean()) for rows in (training, test)]
    roc = np.column_stack(roc_curve(test[TARGET], test["probability"])[:2])
    roc = roc[np.unique(np.linspace(0, len(roc) - 1, ROC_POINT_COUNT).astype(int))]
    simple_backtest = pipeline.run_backtest(replace(settings, simple_returns=True))
    quintile_returns = {  # over the years that have a spread, so that it equals Q5 minus Q1
        kind: each.by_year.dropna(subset="spread")[[*QUINTILES, "spread"]].mean()
        for kind, each in {"log": backtest, "simple": simple_backtest}.items()
    }
    training_scores = predict_probabilities(trained, training)
    return Baseline(
        raw_percentiles=pipeline.get_raw_signals(settings).quantile(PERCENTILE_LEVELS),
        percentiles=pipeline.get_signals(settings).quantile(PERCENTILE_LEVELS),
        attrition=attrition,
        share_winners=float(sample[TARGET].mean()),
        fit=fit,
        outliers=sample.loc[is_outlier, ["firm", "year"]].astype({"firm": str}),
        without_outliers=refit.coefficients if refit else None,
        steps=steps,
        odds_ratio=float(np.exp(steps.iloc[0] * logit.params[1])),
        example_firms=firms.assign(probability=predict_probabilities(fit.coefficients["coef"], firms)),
        fitted_curve=compute_fitted_curve(logit, sample, firms),
        split=pd.DataFrame(split, ["training", "test"], ["first", "last", "n", "winner_share"]),
        trained=pd.DataFrame({"sklearn": sklearn, "statsmodels": trained}),
        test=compute_confusion_matrices(test[TARGET], test["probability"], [settings.threshold]).iloc[0],
        naive_accuracy=float(test[TARGET].value_counts(normalize=True).max()),
        auc=float(roc_auc_score(test[TARGET], test["probability"])),
        roc=pd.DataFrame(roc, columns=["false_positive_rate", "true_positive_rate"]),
        sweep=compute_confusion_matrices(training[TARGET], training_scores, np.arange(201) / 200),
        quintile_returns=pd.DataFrame(quintile_returns),
        descent=run_training_descent(training, names),
    )


def build_public_sample(pipeline: Pipeline, settings: Settings) -> pd.DataFrame:
    """The frame behind `study.sample`: the course's column names, sorted by firm and year."""
    sample = pipeline.get_sample(settings).sort_index().reset_index(drop=True).astype({TARGET: int})
    columns = ["firm", "year", "industry", *settings.names, TARGET]
    return sample[columns].assign(stockreturn_next=np.log1p(sample["outcome"]))


def is_derived(panel: pd.DataFrame, name: str) -> bool:
    """Whether the column `name` equals its recipe on the other columns. A file may supply its own instead."""
    recipe = Formula(RECIPES[name])
    has_columns = {name, *recipe.names} <= set(panel)
    return has_columns and np.array_equal(recipe.evaluate(panel), panel[name], equal_nan=True)


def measure_course_differences(dataset: Dataset, pipeline: Pipeline) -> CourseCodeDifferences:
    panel, settings = dataset.panel, dataset.settings  # with the empty rows, as the course's code sees it
    needed = list_required_columns(panel, settings.signals)
    derived = {name: text for name, text in RECIPES.items() if name in needed and is_derived(panel, name)}
    items = chain(*(Formula(derived[name]).names if name in derived else [name] for name in needed))

    has_signals = compute_raw_signals(panel, settings.signals, settings.universe).notna().all(axis=1)
    is_same_firm = panel["firm"].cat.codes.diff(-1) == 0
    precedes_gap = is_same_firm & (panel["year"].diff(-1) < -1) & panel["industry"].notna()
    prices = panel.get("adjprice")
    next_row_return = panel["return"].shift(-1) if prices is None else prices.shift(-1) / prices - 1
    next_year_return = shift_by_year(panel, compute_yearly_returns(panel), 1)
    is_dashed = panel["firm"].isin(dataset.provenance.dashed_firms) & panel["industry"].isna()

    training = select_years(pipeline.get_sample(settings), 0, settings.last_training_year)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the error being measured
        coefficients = fit_with_sklearn(training, list(settings.names), alpha=1e-10, max_iter=1000)
    test = pipeline.run_backtest(settings).holdings
    is_predicted = predict_probabilities(coefficients, test) > settings.threshold
    return CourseCodeDifferences(
        needed=tuple(needed),
        items=tuple(dict.fromkeys(items)),
        derived=derived,
        industries_change=bool((is_same_firm & (panel["industry"].cat.codes.diff(-1) != 0)).any()),
        gap_rows=int((has_signals & precedes_gap & (next_row_return > -1)).sum()),
        dashed_rows=int((has_signals & is_dashed & (next_year_return > -1)).sum()),
        coefficients=coefficients,
        changed_prediction_count=int((is_predicted != (test["probability"] > settings.threshold)).sum()),
    )
