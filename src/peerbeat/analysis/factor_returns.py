"""Part III: published factor returns, and a real panel compared with them."""

from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import pandas as pd
from scipy import stats

from peerbeat.analysis import results
from peerbeat.analysis.audit import get_audited_settings
from peerbeat.analysis.inference import compute_t_interval, regress_on_factors
from peerbeat.analysis.results import FACTORS, REGIONS, SERIES, Interval, compute_if_supported
from peerbeat.errors import InsufficientDataError
from peerbeat.paths import RECORD
from peerbeat.schema import normalize_column_name
from peerbeat.settings import COURSE_SIGNALS, MIN_YEARS, Settings
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.returns import flag_suspects, get_holding_window

SIGNAL_BY_SERIES = dict(zip(SERIES, COURSE_SIGNALS, strict=True))
MIN_REGRESSION_YEARS = 2 * MIN_YEARS  # four coefficients would overfit fewer


def read_monthly_returns(region: str) -> pd.DataFrame:
    return pd.read_csv(RECORD / f"{region}.csv", index_col="month", parse_dates=True, date_format="%Y-%m")


def sum_by_year(monthly: pd.DataFrame, month_offset: int = 0) -> pd.DataFrame:
    """By year, the sum of the twelve months that start `month_offset` months after its January."""
    years = (monthly.index - pd.DateOffset(months=month_offset)).year
    return monthly.groupby(years).sum(min_count=12).dropna()


def read_yearly_returns(region: str) -> pd.DataFrame:
    return sum_by_year(read_monthly_returns(region)[list(SERIES)])


def map_series[Value](compute: Callable[[pd.Series], Value]) -> dict[str, dict[str, Value]]:
    """Apply `compute` to the yearly returns of each region and series."""
    return {
        region: {name: compute(yearly) for name, yearly in read_yearly_returns(region).items()}
        for region in REGIONS
    }


def count_windows(yearly: pd.Series) -> pd.DataFrame:
    """For each length, the windows of so many consecutive years whose confidence interval is above zero."""
    counts = {}
    for length in range(2, len(yearly) + 1):
        window = yearly.rolling(length)
        low = window.mean() - stats.t.ppf(0.975, length - 1) * window.std() / length**0.5
        counts[length] = {"count": low.count(), "above": (low > 0).sum()}
    return pd.DataFrame(counts).T.assign(share=lambda table: table["above"] / table["count"])


def measure_premium(yearly: pd.Series) -> results.Premium:
    first, last, spread = int(yearly.index[0]), int(yearly.index[-1]), compute_t_interval(yearly)
    return results.Premium(yearly, yearly.cumsum(), spread, first, last, count_windows(yearly))


def compare_publication_periods() -> pd.DataFrame:
    """For each signal that its first paper found significant, the mean US return in its years and after."""
    papers = pd.read_csv(RECORD / "papers.csv", index_col="signal").query("significance == 1")
    rows = pd.read_csv(RECORD / "us_yearly.csv").melt("year", var_name="signal").join(papers, on="signal")
    during = rows.query("first_year <= year <= last_year").groupby("signal")["value"].mean()
    return papers.assign(during=during, after=rows.query("year > last_year").groupby("signal").value.mean())


def select_common_years(spread: pd.Series, published: pd.DataFrame, min_count: int) -> pd.DataFrame:
    if len(rows := published.assign(spread=spread).dropna()) < min_count:
        raise InsufficientDataError(
            f"It needs {min_count} test years that the record covers, and has {len(rows)}."
        )
    return rows


def fit_factors(pipeline: Pipeline, settings: Settings, published: pd.DataFrame) -> results.FactorFit:
    def correlate_sort(series: str) -> Interval:
        """Sort the audit's firms on one signal, with no fit and, like the published `series`, no costs."""
        formula = normalize_column_name(SIGNAL_BY_SERIES[series].formula)
        names = [each.name for each in settings.signals if normalize_column_name(each.formula) == formula]
        if not names:
            raise InsufficientDataError("It is not among this edition's signals.")
        backtest = pipeline.run_backtest(replace(settings, inputs=tuple(names), fit_model=False))
        rows = select_common_years(backtest.by_year["gross"], published, MIN_YEARS)
        correlation = stats.pearsonr(rows["spread"], rows[series])
        return Interval(correlation.statistic, *correlation.confidence_interval())

    def estimate_loadings() -> dict[str, Interval]:
        spread = pipeline.run_backtest(settings).by_year["spread"]
        rows = select_common_years(spread, published, MIN_REGRESSION_YEARS)
        return regress_on_factors(rows["spread"], rows[list(FACTORS)])

    correlations = {series: compute_if_supported(correlate_sort, series) for series in SERIES}
    return results.FactorFit(correlations, compute_if_supported(estimate_loadings))


def compare_with_factors(pipeline: Pipeline, settings: Settings) -> results.Comparison:
    """Compare the backtest of the audited `settings` with the US factors, over the months that it holds."""
    column, delay = get_holding_window(pipeline.panel, settings)
    published = sum_by_year(read_monthly_returns("us"), 12 * (1 + delay) + 6 * (column == "adjprice_lagged"))
    backtest = pipeline.run_backtest(settings)
    year_count = len(select_common_years(backtest.by_year["spread"], published, MIN_YEARS))
    holdings = backtest.holdings[flag_suspects(backtest.holdings)].dropna(subset="outcome")
    suspects = holdings[holdings["year"].isin(published.index)].sort_values("outcome", ascending=False)
    fit = cleaned = fit_factors(pipeline, settings, published)
    if len(suspects):
        cleaned = fit_factors(pipeline, replace(settings, drop_suspect_returns=True), published)
    # Suspect returns drive an estimate if they move it out of the interval that it has without them.
    estimates = cleaned.estimates.assign(mean=fit.estimates["mean"])
    is_robust = estimates["mean"].between(estimates["low"], estimates["high"]).all()
    names = tuple(f"{row.firm} {row.year}" for row in suspects.itertuples())
    return results.Comparison(year_count, fit, names, None if is_robust else cleaned)


def run_record(pipeline: Pipeline, settings: Settings, simulated: bool) -> results.Record:
    comparison: results.Comparison | results.UnavailableResult
    if simulated:
        comparison = results.UnavailableResult("Simulated years have nothing in common with real ones.")
    else:
        comparison = compute_if_supported(compare_with_factors, pipeline, get_audited_settings(settings))
    return results.Record(map_series(measure_premium), compare_publication_periods(), comparison)


def serialize_record() -> dict[str, Any]:
    """The `record` of results.json."""
    return map_series(lambda yearly: {**asdict(compute_t_interval(yearly)), "years": len(yearly)})
