"""Confidence intervals, standard errors and the verdict rule."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import special
from statsmodels.discrete.discrete_model import LogitResults
from statsmodels.regression.linear_model import OLS

from peerbeat.analysis.results import Interval, Performance, Verdict, compute_if_supported
from peerbeat.errors import InsufficientDataError
from peerbeat.settings import MIN_YEARS
from peerbeat.stats.model import Array, fit_coefficients, fit_logit


def compute_t_interval(yearly: pd.Series, test_count: int = 1) -> Interval:
    """The mean and its 95% confidence interval over years, with Bonferroni's correction for `test_count`."""
    mean, margin = yearly.mean(), special.stdtrit(yearly.count() - 1, 1 - 0.025 / test_count) * yearly.sem()
    return Interval(float(mean), float(mean - margin), float(mean + margin))


def regress_on_factors(yearly: pd.Series, factors: pd.DataFrame) -> dict[str, Interval]:
    """Least squares on yearly returns: the `alpha`, and a beta under each factor's name."""
    fit = OLS(yearly, factors.assign(alpha=1.0)[["alpha", *factors]]).fit()
    return {name: Interval(fit.params[name], *limits) for name, limits in fit.conf_int().iterrows()}


def decide_verdict(gross: pd.Series, cost: pd.Series) -> Verdict:
    if gross.count() < MIN_YEARS:
        return "too_few_years"
    if compute_t_interval(gross - cost).low > 0:
        return "skill"
    # The opposite portfolio makes the opposite trades, so it pays the same costs.
    return "reversed" if compute_t_interval(-gross - cost).low > 0 else "no_evidence"


def compute_detectable_spread(yearly: pd.Series) -> float:
    """The true spread at which the verdict `skill` has 80% power, given the SD of `yearly`."""
    if yearly.count() < MIN_YEARS:
        return np.nan
    critical_value = special.stdtrit(yearly.count() - 1, 0.975)
    return float(special.nctdtrinc(yearly.count() - 1, 0.2, critical_value) * yearly.sem())


def summarize_performance(by_year: pd.DataFrame) -> Performance:
    """Summarize a backtest's `by_year` over the years that have a spread."""
    years = by_year[by_year["spread"].notna()]
    return Performance(
        spread=compute_t_interval(years["spread"]),
        auc=float(years["auc"].mean()),
        years=len(years),
        n=int(years["n"].sum()),
        verdict=decide_verdict(years["gross"], years["cost"]),
        smallest_detectable=compute_detectable_spread(years["spread"]),
        break_even_cost=float(years["gross"].mean() / years["traded"].mean()),
    )


@np.errstate(over="ignore")
def compute_clustered_variances(fit: LogitResults, groups: np.ndarray) -> Array:
    """Each coefficient's variance, with the small-sample factor G/(G − 1) that Stata uses for a logit."""
    codes, clusters = pd.factorize(groups)
    influences = fit.cov_params() @ fit.model.score_obs(fit.params).T  # of each row on each coefficient
    squares = np.array([np.sum(np.bincount(codes, influence) ** 2) for influence in influences])
    return squares * len(clusters) / (len(clusters) - 1)


def compare_standard_errors(sample: pd.DataFrame, signals: Sequence[str]) -> pd.DataFrame:
    """A t-test of each signal's coefficient, by five estimators of its standard error."""
    firm_count, year_count = sample["firm"].nunique(), sample["year"].nunique()
    if min(firm_count, year_count) < 2:
        raise InsufficientDataError("Clustered errors need at least two firms and two years.")
    fit = fit_logit(sample, signals)
    groupings = sample["firm"].cat.codes.to_numpy(), sample["year"].to_numpy(), np.arange(len(sample))
    by_firm, by_year, by_row = (compute_clustered_variances(fit, groups) for groups in groupings)
    fits = [compute_if_supported(fit_coefficients, rows, signals) for _, rows in sample.groupby("year")]
    terms = ["intercept", *signals]
    yearly = pd.DataFrame([each for each in fits if isinstance(each, pd.Series)], columns=terms, dtype=float)
    estimates = {  # coefficients, variances and degrees of freedom
        "plain": (fit.params, fit.bse**2, np.inf),
        "firm": (fit.params, by_firm, firm_count - 1),
        "year": (fit.params, by_year, year_count - 1),
        # Each row is in both its firm's cluster and its year's, so it is subtracted once.
        "two_way": (fit.params, by_firm + by_year - by_row, min(firm_count, year_count) - 1),
        "fama_macbeth": (yearly.mean(), yearly.sem() ** 2, len(yearly) - 1),
    }
    frames = {
        method: pd.DataFrame(dict(zip(("coef", "variance", "dof"), values, strict=True)), terms)[1:]
        for method, values in estimates.items()
    }
    table = pd.concat(frames, names=["method", "signal"])
    se = table["variance"].where(table["variance"] > 0) ** 0.5  # a two-way variance can be negative
    t, dof = table["coef"] / se, table["dof"]
    return table[["coef"]].assign(se=se, t=t, p=2 * special.stdtr(dof, -t.abs()), dof=dof)
