"""Calendar-year lags, yearly returns, and the outcome of each holding year."""

from functools import reduce

import numpy as np
import pandas as pd

from peerbeat.settings import FULL_YEAR_SHARE, SUSPECT_GROWTH, Settings


def shift_by_year(panel: pd.DataFrame, values: pd.Series, years: int) -> pd.Series:
    """Each firm's value `years` later (earlier if negative), or NaN where it has no row for that year.

    Equivalent to a `merge` on firm and year, which is 30 times slower. A row `shift` would cross gaps.
    """
    firm, year = panel["firm"].cat.codes.to_numpy(), panel["year"].to_numpy(np.int16)
    unshifted, shifted = values.to_numpy(float), np.full(len(panel), np.nan)
    # Rows are sorted by firm and year, so the source row is at most `years` rows away.
    for offset in range(1, abs(years) + 1) if years else [0]:
        earlier, later = slice(-offset or None), slice(offset, None)
        target, source = (earlier, later) if years > 0 else (later, earlier)
        is_match = (firm[source] == firm[target]) & (year[source] - year[target] == years)
        np.copyto(shifted[target], unshifted[source], where=is_match)
    return pd.Series(shifted, index=panel.index, copy=False)


def drop_empty_rows(panel: pd.DataFrame) -> pd.DataFrame:
    """Drop the rows that pad a firm's unlisted years. If all are empty they stay, for the error to count."""
    has_number = np.any([panel[name].notna() for name in panel if panel[name].dtype == float], axis=0)
    return panel[has_number].reset_index(drop=True) if has_number.any() else panel


def find_last_full_year(years: pd.Series) -> int:
    """The last of the rows' `years` whose row count shows that it is no longer being collected."""
    counts = years.value_counts().sort_index()
    is_full = counts >= FULL_YEAR_SHARE * counts.shift(fill_value=0)
    is_full &= counts >= counts.rolling(4, min_periods=1).max() / 2  # rejects two partial years in a row
    return int(max(counts.index[is_full], default=0))


def find_price_horizon(panel: pd.DataFrame, column: str) -> tuple[int, int | None]:
    """The last full year of the price `column`, and the first later year with any price, if there is one."""
    years = panel["year"][panel[get_source_column(panel, column)].notna()]
    last_full_year = find_last_full_year(years)
    return last_full_year, min(years[years > last_full_year].unique().tolist(), default=None)


def list_price_columns(panel: pd.DataFrame) -> list[str]:
    return ["adjprice", "adjprice_lagged"] if "adjprice_lagged" in panel else ["adjprice"]


def get_source_column(panel: pd.DataFrame, column: str) -> str:
    """The price `column`, or `return` in a panel that has no prices."""
    return column if column in panel else "return"


def compute_yearly_returns(panel: pd.DataFrame, column: str = "adjprice") -> pd.Series:
    """The simple return that ends in each row's year."""
    if column not in panel:
        return panel["return"]
    returns = panel[column] / shift_by_year(panel, panel[column], -1) - 1
    return returns * panel.get("complete_lagged", 1) if column == "adjprice_lagged" else returns


def compute_log_growth(panel: pd.DataFrame, column: str) -> pd.Series:
    growth = 1 + compute_yearly_returns(panel, column)
    return np.log(growth.where(growth > 0))


def flag_unit_changes(panel: pd.DataFrame, column: str) -> pd.Series:
    """The returns from `column` that are tenfold off the growth of both the quote and the market value."""
    log_return, limit = compute_log_growth(panel, "adjprice"), np.log(SUSPECT_GROWTH)
    growths = [compute_log_growth(panel, name) for name in ("originalprice", "marketvalue") if name in panel]
    distance = reduce(np.fmin, [(log_return - growth).abs() for growth in growths])
    # The return must be the extreme one of the two, or the error is in a share count.
    is_change = (distance >= limit) & (log_return.abs() > distance / 2)
    if column == "adjprice" or not is_change.any():
        return is_change
    is_overlapping = is_change | (shift_by_year(panel, is_change, 1) == 1)  # a lagged return spans two years
    return is_overlapping & (compute_log_growth(panel, column).abs() > limit / 2)


def flag_suspects(holdings: pd.DataFrame) -> pd.Series:
    return holdings["has_unit_change"] | (1 + holdings["return"] >= SUSPECT_GROWTH)


def is_priced(panel: pd.DataFrame, column: str = "adjprice") -> pd.Series:
    """Whether the firm could be bought at the row's date."""
    return panel[column].notna() if column in panel else panel[["return", "marketvalue"]].notna().any(axis=1)


def get_holding_window(panel: pd.DataFrame, settings: Settings) -> tuple[str, int]:
    """The price column to trade at, and the delay in whole years before the purchase."""
    if not settings.wait_for_accounts:
        return "adjprice", 0
    return ("adjprice_lagged", 0) if "adjprice_lagged" in panel else ("adjprice", 1)


def find_last_outcome_year(panel: pd.DataFrame) -> int:
    """The last year of accounts whose audited holding year has ended."""
    column, delay = get_holding_window(panel, Settings(wait_for_accounts=True))
    return find_price_horizon(panel, column)[0] - delay - 1


def compute_holding_outcomes(panel: pd.DataFrame, settings: Settings) -> pd.DataFrame:
    """For each row's holding year: whether the firm is `priced` at purchase, and its return, the `outcome`.

    A firm whose prices stop has no `outcome`, but may have a `part_year` return and an `exit_return`.
    """
    column, delay = get_holding_window(panel, settings)
    is_lagged, firm = column == "adjprice_lagged", panel["firm"].cat.codes
    last_full_year, _ = find_price_horizon(panel, column)
    returns = compute_yearly_returns(panel, column).mask(panel["year"] > last_full_year)
    missing = pd.Series(np.nan, index=panel.index)
    outcome = shift_by_year(panel, returns, delay + 1)
    part_year = shift_by_year(panel, panel.get(column.replace("adjprice", "part_year"), missing), delay)
    has_unit_change = shift_by_year(panel, flag_unit_changes(panel, column), delay + 1) == 1
    if settings.drop_suspect_returns:
        outcome = outcome.mask(has_unit_change | (1 + outcome >= SUSPECT_GROWTH))
        part_year = part_year.mask(1 + part_year >= SUSPECT_GROWTH)

    # Dates are in years, and a lagged price is dated half a year after its row.
    dates = panel["year"].where(is_priced(panel))
    if "adjprice_lagged" in panel:
        dates = dates.mask(panel["adjprice_lagged"].notna(), panel["year"] + 0.5)
    has_stopped = dates.groupby(firm).transform("max") < panel["year"] + delay + 1 + 0.5 * is_lagged
    delisting_return = panel.get("delisting_return", missing).groupby(firm).transform("last")
    is_delisted = has_stopped & (delisting_return.notna() | ~panel["status"].isin(settings.active_statuses))
    failure_return = missing.mask(panel["status"].isin(settings.failed_statuses), settings.failure_return)
    return outcome.to_frame("outcome").assign(
        priced=shift_by_year(panel, is_priced(panel, column), delay) == 1,
        has_unit_change=has_unit_change & outcome.notna(),
        is_delisted=is_delisted,
        part_year=part_year,
        exit_return=delisting_return.fillna(failure_return).where(is_delisted),
    )
