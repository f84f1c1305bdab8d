"""Facts on the data and on Part I."""

from collections.abc import Iterable

import pandas as pd

from peerbeat.analysis.results import Study
from peerbeat.messages import format_examples, format_quantity
from peerbeat.report.formats import (
    SIGNIFICANCE,
    Topic,
    compare_values,
    count,
    format_exact,
    gap,
    listed,
    lowercase_label,
    number,
    p_value,
    percent,
    points,
    setting,
    tiny,
    years,
)


def list_signals(study: Study, names: Iterable[str]) -> str:
    return listed([lowercase_label(study.settings.labels[name]) for name in names] or ["no signal"])


def list_significant(study: Study, fit: pd.DataFrame, sign: int = 0) -> str:
    """The signals whose coefficient in `fit` is significant, and has the `sign` unless that is 0."""
    rows = fit.loc[list(study.settings.names)]
    return list_signals(study, rows.index[(rows["p"] < SIGNIFICANCE) & (sign * rows["coef"] >= 0)])


def describe_data(study: Study) -> Topic:
    extent, provenance = study.diagnostics.extent, study.provenance
    delisted_count = study.diagnostics.by_year["left"].sum()
    source = "simulated firms" if provenance.simulated else provenance.source or "source not given"
    return {
        "rows": format_quantity(extent.rows, "row"),
        "firms": format_quantity(extent.firms, "simulated firm" if provenance.simulated else "firm"),
        "years": years(extent.first_year, extent.last_year),
        "source": " ".join(source.split()).rstrip("."),
        "delisted_firms": format_quantity(delisted_count, "firm"),
        "planted_premium": points(provenance.planted_premium or 0),
        "has_delistings": delisted_count > 0,
        "has_findings": bool(study.diagnostics.findings),
        "is_offered": provenance.is_simulator_output,
        "leads_with_factors": provenance.simulated and study.record is not None,
    }


def describe_signals(study: Study) -> Topic:
    raw, clipped = study.baseline.raw_percentiles.abs().max(), study.baseline.percentiles.abs().max()
    widest = (raw / clipped).idxmax()
    return {
        "names": list_signals(study, study.settings.names),
        "lower_limit": setting(study.settings.winsorize[0]),
        "upper_limit": setting(study.settings.winsorize[1]),
        "most_extreme": list_signals(study, [widest]),
        "raw_extreme": number(raw[widest], 0 if raw[widest] >= 100 else 3),
        "winsorized_extreme": number(clipped[widest], 0 if clipped[widest] >= 100 else 3),
        "has_extreme_units": not clipped.between(1e-6, 1e6).all(),
    }


def describe_model(study: Study) -> Topic:
    baseline, (first, *others) = study.baseline, study.settings.names
    fit, (firm_a, firm_b) = baseline.coefficients, (baseline.example_firms.loc[name] for name in "AB")
    outliers = [f"{row.firm} {row.year}" for row in baseline.outliers.itertuples()]
    return {
        "sample_size": count(baseline.n),
        "winner_share": percent(baseline.share_winners),
        "positive_signals": list_significant(study, fit, 1),
        "negative_signals": list_significant(study, fit, -1),
        "outliers": format_examples(outliers) or "none",
        "first_signal": list_signals(study, [first]),
        "other_signals": listed(
            f"{list_signals(study, [name])} at {format_exact(firm_a[name])}" for name in others
        ),
        "step": format_exact(baseline.steps[first]),
        "odds_ratio": number(baseline.odds_ratio),
        "odds_change": points(baseline.odds_ratio - 1) + "%",
        "value_a": format_exact(firm_a[first]),
        "value_b": format_exact(firm_b[first]),
        "probability_a": percent(firm_a["probability"]),
        "probability_b": percent(firm_b["probability"]),
        "probability_gap": gap(firm_a["probability"], firm_b["probability"]),
        "has_outliers": bool(outliers),
        "has_other_signals": bool(others),
    }


def describe_course(study: Study) -> Topic:
    differences = study.course_differences
    return {
        "gap_rows": format_quantity(differences.gap_rows, "row"),
        "no_industry_rows": format_quantity(differences.dashed_rows, "row"),
        "nonpositive_values": format_quantity(study.provenance.nonpositive, "such value"),
        "coefficient_gap": tiny(
            (differences.coefficients - study.baseline.trained["statsmodels"]).abs().max()
        ),
        "changed_predictions": format_quantity(differences.changed_prediction_count, "prediction"),
    }


def describe_test(study: Study) -> Topic:
    baseline, test, split = study.baseline, study.baseline.test, study.baseline.split
    # Two standard errors of the AUC of pure noise, and never a gap too small to use.
    auc_tolerance = max(0.015, 2 / (3 * split["n"]["test"]) ** 0.5)
    return {
        "training_size": count(split["n"]["training"]),
        "training_years": years(*split.loc["training", ["first", "last"]]),
        "size": count(split["n"]["test"]),
        "years": years(*split.loc["test", ["first", "last"]]),
        "library_gap": tiny((baseline.trained["sklearn"] - baseline.trained["statsmodels"]).abs().max()),
        "threshold": setting(study.settings.threshold),
        **{name: percent(test[name]) for name in ("accuracy", "precision", "sensitivity", "specificity")},
        "picks": format_quantity(test["tp"] + test["fp"], "pick"),
        "winner_share": percent(split["winner_share"]["test"]),
        "naive_accuracy": percent(baseline.naive_accuracy),
        "accuracy_comparison": compare_values(test["accuracy"], baseline.naive_accuracy),
        "auc": number(baseline.auc),
        "auc_comparison": compare_values(baseline.auc, 0.5, auc_tolerance),
    }


def describe_threshold(study: Study) -> Topic:
    low, high = study.baseline.threshold_range.iloc[0], study.baseline.threshold_range.iloc[-1]
    return {
        **{f"low_{name}": percent(low[name]) for name in ("sensitivity", "specificity")},
        **{f"high_{name}": percent(high[name]) for name in ("sensitivity", "specificity", "precision")},
        "high_picks": format_quantity(high["tp"] + high["fp"], "pick"),
        "has_picks": high["tp"] + high["fp"] > 0,
    }


def describe_quintiles(study: Study) -> Topic:
    returns = study.baseline.quintile_returns
    spreads = returns.loc["spread"]
    return {
        "log_spread": points(spreads["log"]),
        "simple_spread": points(spreads["simple"]),
        "log_comparison": compare_values(spreads["log"], spreads["simple"], 0.001),
        "rising_steps": count((returns["simple"].drop("spread").diff() > 0).sum()),
        "has_spread": spreads.notna().all(),
    }


def describe_descent(study: Study) -> Topic:
    descent, toy = study.baseline.descent, study.toy
    coefficient_gap = (descent.coefficients["descent"] - descent.coefficients["statsmodels"]).abs().max()

    def format_point(values: Iterable[float], decimals: int) -> str:
        return f"({', '.join(number(value, decimals) for value in values)})"

    return {
        "rate": format_exact(descent.rate),
        "iterations": count(descent.loss.index[-1]),
        "first_loss": number(descent.loss.iloc[0], 5),
        "last_loss": number(descent.loss.iloc[-1], 5),
        "coefficient_gap": tiny(coefficient_gap),
        "has_converged": coefficient_gap < 1e-6,
        "toy_size": count(len(toy.points)),
        "toy_rate": format_exact(toy.rate),
        "toy_iterations": count(toy.path.index[-1]),
        "toy_truth": format_point(toy.truth, 0),
        "toy_start": format_point(toy.path.iloc[0, :2], 0),
        "toy_end": format_point(toy.path.iloc[-1, :2], 6),
        "toy_optimum": format_point(toy.best, 6),
    }


def describe_smarket(study: Study) -> Topic:
    smarket = study.smarket
    full, small = smarket.full.test["accuracy"], smarket.small.test["accuracy"]
    smallest_p = smarket.full.coefficients["p"].drop("Intercept").min()
    return {
        "day_count": count(len(smarket.days)),
        "years": years(smarket.days["Year"].min(), smarket.days["Year"].max()),
        "test_year": str(smarket.test_year),
        "largest_correlation": number(smarket.correlations["Today"].filter(like="Lag").abs().max()),
        "volume_correlation": number(smarket.correlations["Year"]["Volume"]),
        "smallest_p": p_value(smallest_p),
        "p_comparison": compare_values(smallest_p, SIGNIFICANCE),
        "naive_accuracy": percent(smarket.always_up),
        "full_accuracy": percent(full),
        "full_against_coin": compare_values(full, 0.5),
        "small_accuracy": percent(small),
        "small_against_naive": compare_values(small, smarket.always_up),
    }
