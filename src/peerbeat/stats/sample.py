"""The sample: the firm-years that the model uses, and their labels."""

import numpy as np
import pandas as pd

from peerbeat.settings import OBSERVED_SHARE, TARGET, Settings
from peerbeat.stats.returns import compute_yearly_returns, shift_by_year
from peerbeat.stats.signals import flag_outliers

KEY_COLUMNS = ["firm", "year", "industry", "marketvalue"]


def encode_industry_years(rows: pd.DataFrame) -> pd.Series:
    """One integer for each pair of industry and year, which groups faster than the pair."""
    return rows["year"] * 1_000_000 + rows["industry"].cat.codes


def label_winners(rows: pd.DataFrame, returns: pd.Series) -> pd.Series:
    """1 where the return is strictly above the median of its industry and year, 0 where not, else NaN."""
    median = returns.groupby(encode_industry_years(rows)).transform("median")
    return (returns > median).astype(float).where(returns.notna() & rows["industry"].notna())


def is_complete(rows: pd.DataFrame, settings: Settings) -> pd.Series:
    return rows[["industry", *settings.names]].notna().all(axis=1)


def sort_by_year(rows: pd.DataFrame, is_selected: pd.Series) -> pd.DataFrame:
    indices = np.flatnonzero(is_selected)
    return rows.iloc[indices[np.argsort(rows["year"].to_numpy(np.int16)[indices], kind="stable")]]


def select_years(rows: pd.DataFrame, first: int, last: int) -> pd.DataFrame:
    """The slice from year `first` to year `last` of `rows`, which are sorted by year."""
    return rows.iloc[slice(*np.searchsorted(rows["year"].to_numpy(), [first, last + 1]))]


def select_ex_post_sample(panel: pd.DataFrame, rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """Part I's sample: the `rows` of firms that turn out to have a return next year."""
    returns = compute_yearly_returns(panel)
    returns = returns.where(returns > -1)  # a total loss has no logarithm
    labels = shift_by_year(panel, label_winners(panel, returns), 1)
    rows = rows.assign(outcome=shift_by_year(panel, returns, 1), **{TARGET: labels})
    return sort_by_year(rows, is_complete(rows, settings) & labels.notna())


def select_ex_ante_sample(rows: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """The audit's sample: the `rows` of firms that could be bought, whatever their outcome."""
    is_eligible = rows["priced"] & is_complete(rows, settings)
    if settings.investable:
        rows = sort_by_year(rows, flag_investable(rows, is_eligible, settings))
        rows = rows.assign(**{TARGET: label_winners(rows, rows["outcome"])})
    else:  # as in Part I, every firm with a return counts in the medians
        rows = sort_by_year(rows.assign(**{TARGET: label_winners(rows, rows["outcome"])}), is_eligible)
    # A year whose outcomes would mostly be imputed is no evidence.
    return rows[rows[TARGET].notna().groupby(rows["year"]).transform("mean") >= OBSERVED_SHARE]


def flag_investable(rows: pd.DataFrame, is_eligible: pd.Series, settings: Settings) -> pd.Series:
    """`is_eligible` without each year's smallest firms and outliers, and then without small industries."""
    minimums = rows["marketvalue"].groupby(rows["year"]).quantile(settings.smallest_share_dropped)
    is_large = is_eligible & (rows["marketvalue"] >= rows["year"].map(minimums))
    is_kept, signals = is_large.copy(), rows.loc[is_large, list(settings.names)]
    is_kept[is_large] = ~flag_outliers(signals, rows["year"][is_large]).to_numpy()
    industry_sizes = is_kept.groupby(encode_industry_years(rows)).transform("sum")
    return is_kept & (industry_sizes >= settings.min_industry_size)
