"""Tables of Part I."""

from functools import partial

import numpy as np
import pandas as pd

from peerbeat.analysis.results import Study
from peerbeat.formulas import Formula
from peerbeat.report.formats import coefficient, count, number, p_value, percent, points
from peerbeat.report.tables.theme import Columns, Table, build_table
from peerbeat.schema import RECIPES
from peerbeat.settings import COURSE_SIGNALS

AMOUNTS = frozendict(ebit="Operating earnings", marketvalue="Market value", bookvalue="Book value")
PERCENTILES = frozendict(
    {0: "Lowest", 0.01: "1%", 0.25: "25%", 0.5: "Median", 0.75: "75%", 0.99: "99%", 1: "Highest"}
)
ATTRITION_STEPS = frozendict(
    panel="All rows",
    filled="With any data",
    industry="With an industry",
    universe="In the universe",
    signals="With every signal",
    outcome="With next year’s return and label",
)
MEASURES = frozendict(
    accuracy=("(TP + TN) ÷ all", "The share of all predictions that are right"),
    precision=("TP ÷ (TP + FP)", "The share of predicted winners that win"),
    sensitivity=("TP ÷ (TP + FN)", "The share of winners that are predicted"),
    specificity=("TN ÷ (TN + FP)", "The share of losers that are predicted"),
)


def _label_terms(study: Study, coefficients: pd.DataFrame) -> pd.DataFrame:
    return coefficients.rename({"intercept": "Intercept", **study.settings.labels}).reset_index(names="term")


def odds() -> Table:
    p = np.array([0.2, 0.5, 0.6, 0.8])
    columns: Columns = {
        "Probability": (partial(number, decimals=1), "probability"),
        "Odds": (partial(number, decimals=2), "odds"),
        "Log-odds": (number, "log_odds"),
    }
    return build_table(
        pd.DataFrame({"probability": p, "odds": p / (1 - p), "log_odds": np.log(p / (1 - p))}), columns
    )


def definitions(study: Study | None = None) -> Table:
    """With no `study`, those of the course."""
    signals = study.settings.signals if study else COURSE_SIGNALS
    recipes = study.course_differences.derived if study else RECIPES
    used = {name for signal in signals for name in Formula(signal.formula).names}
    has_prices = not study or "adjprice" in study.course_differences.items
    rows = [
        (text, name, recipes.get(name, "as in the data")) for name, text in AMOUNTS.items() if name in used
    ]
    rows += [(signal.label, signal.name, f"{signal.formula}, winsorized") for signal in signals]
    rows += [
        ("Log return", "stockreturn", "log(adjprice / lag(adjprice))" if has_prices else "log(1 + return)")
    ]
    frame = pd.DataFrame(rows, columns=["quantity", "name", "definition"])
    return build_table(frame, {name.capitalize(): (str, name) for name in frame})


def percentiles(study: Study) -> Table:
    stages = {"raw": study.baseline.raw_percentiles, "winsorized": study.baseline.percentiles}
    rows = [
        {
            "signal": f"{label}, {stage}",
            **{heading: values[name][share] for share, heading in PERCENTILES.items()},
        }
        for name, label in study.settings.labels.items()
        for stage, values in stages.items()
    ]
    columns: Columns = {
        heading: (lambda value: number(value, 0 if abs(value) >= 100 else 3), heading)
        for heading in PERCENTILES.values()
    }
    return build_table(pd.DataFrame(rows), {"Signal": (str, "signal"), **columns}, study)


def attrition(study: Study) -> Table:
    left = study.baseline.attrition.rename(ATTRITION_STEPS)
    rows = pd.DataFrame({"lost": -left.diff().fillna(0).astype(int), "left": left}).reset_index(names="step")
    return build_table(
        rows, {"Step": (str, "step"), "Rows lost": (count, "lost"), "Rows left": (count, "left")}, study
    )


def logit_summary(study: Study) -> Table:
    fit = study.baseline.fit
    rows = _label_terms(study, fit.coefficients)
    rows = rows.assign(n=fit.n, log_likelihood=fit.log_likelihood, pseudo_r2=fit.pseudo_r2)
    if study.baseline.without_outliers is not None:
        refitted = _label_terms(study, study.baseline.without_outliers)
        rows = pd.concat([rows, refitted.assign(term=refitted["term"] + ", without outliers")])
    columns: Columns = {
        "Term": (str, "term"),
        "Coefficient": (coefficient, "coef"),
        "Standard error": (coefficient, "se"),
        "z": (partial(number, decimals=2), "z"),
        "p-value": (p_value, "p"),
        "95% confidence interval": (lambda *limits: " to ".join(map(coefficient, limits)), "low", "high"),
    }
    note = f"Whole sample: N = {count(fit.n)}, log-likelihood {number(fit.log_likelihood, 1)}, "
    return build_table(rows, columns, study, f"{note}pseudo R² {coefficient(fit.pseudo_r2)}.")


def _compare_fits(study: Study, fits: pd.DataFrame, **headings: str) -> Table:
    columns: Columns = {heading: (partial(number, decimals=6), name) for name, heading in headings.items()}
    return build_table(_label_terms(study, fits), {"Term": (str, "term"), **columns}, study)


def training_coefficients(study: Study) -> Table:
    fits = study.baseline.trained.assign(course=study.course_differences.coefficients)
    return _compare_fits(
        study, fits, statsmodels="statsmodels", sklearn="scikit-learn", course="With its default solver"
    )


def descent_coefficients(study: Study) -> Table:
    return _compare_fits(
        study, study.baseline.descent.coefficients, descent="Gradient descent", statsmodels="statsmodels"
    )


def confusion(study: Study) -> Table:
    tn, fp, fn, tp = study.baseline.test[["tn", "fp", "fn", "tp"]].astype(int)
    rows = [["Loser", tn, "TN", fp, "FP"], ["Winner", fn, "FN", tp, "TP"]]
    columns: Columns = {
        "Actual": (str, "actual"),
        "Predicted loser": ("{:,} ({})".format, "avoided", "avoided_as"),
        "Predicted winner": ("{:,} ({})".format, "picked", "picked_as"),
    }
    return build_table(
        pd.DataFrame(rows, columns=["actual", "avoided", "avoided_as", "picked", "picked_as"]), columns, study
    )


def measures(study: Study) -> Table:
    rows = [[name.capitalize(), *texts, study.baseline.test[name]] for name, texts in MEASURES.items()]
    columns: Columns = {
        "Measure": (str, "measure"),
        "Formula": (str, "formula"),
        "Meaning": (str, "question"),
    }
    frame = pd.DataFrame(rows, columns=["measure", "formula", "question", "value"])
    return build_table(frame, columns | {"Value": (percent, "value")}, study)


def quintile_returns(study: Study) -> Table:
    quintiles: Columns = {f"Q{quintile}": (percent, f"Q{quintile}") for quintile in range(1, 6)}
    means = study.baseline.quintile_returns.set_axis([*quintiles, "spread"]).T
    columns = {"Measure": (str, "measure"), **quintiles, "Q5 − Q1 (points)": (points, "spread")}
    return build_table(means.rename("Mean {} return".format).reset_index(names="measure"), columns, study)


def descent_loss(study: Study) -> Table:
    loss = study.baseline.descent.loss
    # Every 500th iteration and a few earlier ones, without those that print the same loss as the one before.
    loss = loss[(loss.index % 500 == 0) | loss.index.isin(loss.index[loss.index < 500][1::3])]
    loss = loss[~loss.round(7).duplicated() | (loss.index == loss.index[-1])]
    columns: Columns = {"Iteration": (count, "iteration"), "Log-loss": (partial(number, decimals=7), "loss")}
    return build_table(loss.rename_axis("iteration").reset_index(name="loss"), columns, study)


def smarket_preview(study: Study) -> Table:
    days = study.smarket.days.head(4)
    return build_table(days, {name: (number if days[name].dtype == float else str, name) for name in days})


def smarket_coefficients(study: Study) -> Table:
    columns: Columns = {"Coefficient": (partial(number, decimals=4), "coef"), "p-value": (p_value, "p")}
    return build_table(
        study.smarket.full.coefficients.reset_index(names="term"), {"Term": (str, "term"), **columns}
    )


def smarket_results(study: Study) -> Table:
    models = {"Five lags and volume": study.smarket.full.test, "Two lags": study.smarket.small.test}
    columns: Columns = {
        "Model": (str, "model"),
        ("Predicted down", "Fell"): (count, "tn"),
        ("Predicted down", "Rose"): (count, "fn"),
        ("Predicted up", "Fell"): (count, "fp"),
        ("Predicted up", "Rose"): (count, "tp"),
        "Accuracy": (percent, "accuracy"),
    }
    return build_table(pd.DataFrame(models).T.reset_index(names="model"), columns)
