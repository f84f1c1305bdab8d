"""The model's signals, and those of the benchmark models."""

import numpy as np
import pandas as pd

from peerbeat.errors import InsufficientDataError
from peerbeat.formulas import Formula
from peerbeat.settings import Settings, Signal
from peerbeat.stats.returns import compute_yearly_returns, get_source_column, shift_by_year

RANK_PREFIX, LOW_VOLATILITY = "rank:", "volatility:low"  # a user's signal has no colon in its name
VOLATILITY_YEARS = 5
OUTLIER_DISTANCE = 100  # interquartile ranges from the year's median
MAX_OUTLIER_SHARE = 0.02
MIN_COVERAGE = 0.1  # the share of firm-years in which a benchmark signal must have a value


def list_required_columns(panel: pd.DataFrame, signals: tuple[Signal, ...]) -> list[str]:
    """The numeric columns that Part I starts from."""
    names = [name for signal in signals for name in Formula(signal.formula).names if name != "year"]
    return list(dict.fromkeys([*names, "marketvalue", get_source_column(panel, "adjprice")]))


def flag_universe(panel: pd.DataFrame, universe: str | None) -> pd.Series:
    """Whether each row meets the condition `universe`. With none, all do."""
    if universe is None:
        return pd.Series(True, index=panel.index)
    return Formula(universe, "universe").evaluate(panel, lambda x, years: shift_by_year(panel, x, -years))


def compute_raw_signals(
    panel: pd.DataFrame, signals: tuple[Signal, ...], universe: str | None = None
) -> pd.DataFrame:
    """Evaluate each signal's formula for the rows in `universe`. A `lag` also reads the rows outside it."""
    # `fill` and `lag` must give no value to a row with no required column.
    exists = panel[list_required_columns(panel, signals)].notna().any(axis=1)
    is_selected = exists & flag_universe(panel, universe)

    def shift_values(values: pd.Series, years: int) -> pd.Series:
        return shift_by_year(panel, values.where(exists), -years)

    columns = {x.name: Formula(x.formula).evaluate(panel, shift_values).where(is_selected) for x in signals}
    return pd.DataFrame(columns, index=panel.index, copy=False)


def compute_yearly_quantiles(values: pd.DataFrame, year: pd.Series, *levels: float) -> list[np.ndarray]:
    """For each of `levels`, that quantile of each column in each row's year."""
    table = values.groupby(year).quantile(list(levels))
    indices = table.index.unique(0).get_indexer(year)
    # The transposes keep each column contiguous in memory, as in `values`.
    return [table.xs(level, level=1).to_numpy().T.take(indices, axis=1).T for level in levels]


def winsorize_by_year(values: pd.DataFrame, year: pd.Series, limits: tuple[float, float]) -> pd.DataFrame:
    """Clip each column at its year's quantiles `limits`, unless it is a dummy: all 0 or 1 in that year."""
    low, high = compute_yearly_quantiles(values, year, *limits)
    is_continuous = ((values * (values - 1)).abs() > 0).groupby(year).transform("any")
    low, high = np.where(is_continuous, low, 0), np.where(is_continuous, high, 1)
    return pd.DataFrame(values.to_numpy().clip(low, high), values.index, values.columns, copy=False)


def flag_outliers(signals: pd.DataFrame, year: pd.Series) -> pd.Series:
    """The rows that stay extreme after winsorization, whose limits a small year interpolates from them."""
    low, median, high = compute_yearly_quantiles(signals, year, 0.25, 0.5, 0.75)
    is_extreme = ((signals - median).abs() > OUTLIER_DISTANCE * (high - low)) & (high > low)
    if is_extreme.any(axis=None):  # many extreme rows are the signal's own tail
        by_year = is_extreme.groupby(year)
        is_extreme &= (by_year.transform("sum") <= 2) | (by_year.transform("mean") <= MAX_OUTLIER_SHARE)
    return is_extreme.any(axis=1)


def standardize_by_year(values: pd.Series, year: pd.Series) -> pd.Series:
    """A missing value becomes the mean, 0, so that every benchmark model has the same firms."""
    by_year = values.groupby(year)
    scores = (values - by_year.transform("mean")) / by_year.transform("std")
    return scores.where(by_year.transform("max") > by_year.transform("min")).fillna(0.0)


def compute_past_volatility(panel: pd.DataFrame) -> pd.Series:
    """The SD of a firm's last `VOLATILITY_YEARS` yearly returns, where it has at least two."""
    returns = compute_yearly_returns(panel)
    history = np.array([shift_by_year(panel, returns, -lag) for lag in range(VOLATILITY_YEARS)])
    has_two = np.isfinite(history).sum(axis=0) >= 2
    volatility = np.nanstd(history[:, has_two], axis=0, ddof=1)
    return pd.Series(volatility, panel.index[has_two]).reindex(panel.index)


def compute_benchmark_signal(
    panel: pd.DataFrame, sample: pd.DataFrame, name: str, settings: Settings
) -> pd.Series:
    """For the rows of `sample`: a signal's yearly rank, low volatility, or an extra signal."""
    if name.startswith(RANK_PREFIX):
        return sample[name.removeprefix(RANK_PREFIX)].groupby(sample["year"]).rank(pct=True)
    raw = -compute_past_volatility(panel) if name == LOW_VOLATILITY else panel[name]
    raw = raw.where(flag_universe(panel, settings.universe))
    clipped = winsorize_by_year(raw.to_frame(name), panel["year"], settings.winsorize)[name].loc[sample.index]
    if (coverage := clipped.notna().mean()) < MIN_COVERAGE:
        raise InsufficientDataError(
            f"It is missing in {1 - coverage:.1%} of the firm-years that can be held."
        )
    values = standardize_by_year(clipped, sample["year"])
    if not values.any():
        raise InsufficientDataError("It does not vary among the firms of any year.")
    for signal in settings.names:
        standardized = standardize_by_year(sample[signal], sample["year"])
        if standardized.any() and abs(values.corr(standardized)) > 0.999:
            raise InsufficientDataError(f"It repeats the signal {signal}.")
    return values
