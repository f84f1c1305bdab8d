"""Reduce dated prices or returns to a row per firm and year, from its December and the June after."""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pandas as pd

from peerbeat.errors import InputError
from peerbeat.inputs.findings import count_value_faults, has_delisting_in_return
from peerbeat.inputs.parsing import Array, flag_changes
from peerbeat.inputs.readers import map_ahead
from peerbeat.inputs.tables import DATE, Table
from peerbeat.schema import RETURNS

BLOCK_ROWS = 250_000
MAX_GAP_MONTHS = 3
_SIZES = ("originalprice", "sharesoutstanding", "marketvalue")
# Months are counted from January of the year 0, so these are remainders of 12.
_JUNE, _DECEMBER = 5, 11
# CRSP's flags. Any other marks the delisting period. With M or G, `mthret` lacks the delisting return.
_DELISTED, _INCOMPLETE = 1, 2
_FLAG_LEVELS = {"N": np.nan, "0": np.nan, "100": np.nan, "M": _INCOMPLETE, "G": _INCOMPLETE}
_REPEAT_NOTE = "ignored the repeated last price of a delisted firm, in {} by month"
_GAP_NOTE = "in {} the return covers a longer time than usual, since the previous row"

type Columns = dict[str, Array]


class _Block(NamedTuple):
    """Whole firms' rows, few enough that their working arrays stay small."""

    rows: Columns
    period: int  # the usual number of months between rows
    offset: int  # the months from each date to the end of the period that it names
    has_delisting_in_return: bool


def reduce_prices(table: Table) -> pd.DataFrame:
    """The result has `firm`, `year`, and the price columns of `Dataset.panel`."""
    parts, last_months, notes = zip(*map_ahead(_reduce_block, _iter_blocks(table)), strict=True)
    table.notes += sum(notes, Counter())
    years = pd.concat(parts)
    years = years[~years.index.duplicated()]  # a reused identifier's new firm has no accounts yet
    if years.filter(["adjprice", "in_december"]).isna().all(axis=None):
        raise InputError(f"{table.label} has no price or return dated in a December or a fourth quarter.")
    firm, year = np.divmod(years.index.to_numpy(), 10_000)
    # A holding is cut short only if the table goes on until it would have ended.
    for name, end in (("part_year", 12 + _DECEMBER), ("part_year_lagged", 24 + _JUNE)):
        years[name] = years[name].where(12 * year + end <= max(last_months))
    years = years.drop(columns=[name for name in _SIZES if name in years and years[name].isna().all()])
    return years.assign(firm=pd.Categorical.from_codes(firm, list(table.codes["firm"])), year=year)


def flag_repeated_prices(firm: Array, month: Array, columns: Columns) -> Array:
    """The rows at a firm's end whose prices never change again, for a year or more. Datastream pads so."""
    is_new = flag_changes(firm)
    has_price = ~np.isnan(columns["adjprice" if "adjprice" in columns else "return"])
    starts, is_repeat = np.flatnonzero(is_new), np.zeros(len(firm), bool)
    for name, values in columns.items():
        is_new |= ~np.isnan(values) & (values != 0 if name == "return" else flag_changes(values))
    last_change, last_price = _find_last_index(is_new, starts), _find_last_index(has_price, starts)
    for index in np.flatnonzero((last_price >= 0) & (month[last_price] - month[last_change] >= 12)):
        is_repeat[last_change[index] + 1 : last_price[index] + 1] = True
    return is_repeat


def number_listings(firm: Array, delisting: Array, has_price: Array) -> Array:
    """Number the runs of rows that are one firm: prices after a delisting return belong to a new one.

    A column that holds 0 for listed firms, or a firm's delisting return on all its rows, marks no exit.
    """
    is_first = flag_changes(firm)
    last_price = _find_last_index(has_price, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
    value, following = delisting[:-1], delisting[1:]
    is_exit = ~np.isnan(value) & (value != following) & ((value != 0) | np.isnan(following))
    is_first[1:] |= is_exit & (np.arange(len(value)) < last_price[:-1])
    return np.cumsum(is_first) - 1


def add_dividends(rows: pd.DataFrame) -> pd.DataFrame:
    """Reinvest them in `adjprice`, so that each return is (price + dividend) / previous price - 1."""
    if "adjprice" not in rows:
        raise InputError("study.yml maps `dividend`, but the study reads `return`, which must include it.")
    if (rows["dividend"] < 0).any():
        raise InputError("`dividend` has negative values. If all are, add `scale: {dividend: -1}`.")
    firm = rows["firm"].cat.codes
    price = rows["adjprice"].where(rows["adjprice"] > 0).groupby(firm).ffill()
    factor = (1 + rows["dividend"] / price).fillna(1).groupby(firm).cumprod()
    return rows.assign(**rows.filter(["adjprice", "adjprice_lagged"]).mul(factor, axis=0))


def _iter_blocks(table: Table) -> Iterator[_Block]:
    for rows in table.iter_partitions():
        count_value_faults(rows, table)
        rows = add_dividends(rows) if "dividend" in rows else rows
        columns = {name: rows[name].to_numpy() for name in rows.filter([DATE, "adjprice", *RETURNS, *_SIZES])}
        columns["firm"], dates = rows["firm"].cat.codes.to_numpy(), columns[DATE]
        if "delisting_flag" in rows:
            flags = rows["delisting_flag"].cat
            levels = [_FLAG_LEVELS.get(flag.removesuffix(".0"), _DELISTED) for flag in flags.categories]
            columns["flag"] = np.array([*levels, np.nan])[flags.codes]
        step = 1 + len(dates) // 20_000  # a sample is enough
        gaps = _convert_to_months(dates[1::step]) - _convert_to_months(dates[:-1:step])
        period = int(np.bincount(gaps.clip(0, 13), minlength=13)[1:13].argmax()) + 1
        # Where every date is the first day of a year or a quarter, it names that period.
        is_possible = (dates[::step] % 100 == 1).all()
        lengths = [n for n in (12, 3) if is_possible and (dates % 10_000 % (100 * n) == 101).all()]
        starts, offset = np.flatnonzero(flag_changes(columns["firm"])), max(lengths, default=1) - 1
        for start, stop in pairwise([*starts[flag_changes(starts // BLOCK_ROWS)], len(rows)]):
            block = {name: values[start:stop] for name, values in columns.items()}
            yield _Block(block, period, offset, has_delisting_in_return(table))


def _convert_to_months(dates: Array) -> Array:
    return dates // 10_000 * 12 + dates // 100 % 100 - 1


def _reduce_block(block: _Block) -> tuple[pd.DataFrame, int, Counter[str]]:
    """Return the years, indexed by firm and year as one number; the last month; and `Table.notes`."""
    months = _reduce_to_months(block.rows, block.offset)
    firm, main = months["firm"], "adjprice" if "adjprice" in months else "return"
    if (is_repeat := flag_repeated_prices(firm, months["month"], {main: months[main]})).any():
        for name in months.keys() & {main, *_SIZES}:
            months[name] = np.where(is_repeat, np.nan, months[name])
    listing, has_price = np.cumsum(flag_changes(firm)) - 1, ~np.isnan(months[main])
    if "delisting_return" in months:
        listing = number_listings(firm, months["delisting_return"], has_price)
    halves = _reduce_to_half_years(months, listing, block.period)
    years, starts = _reduce_to_years(halves), np.flatnonzero(flag_changes(listing))
    listings, year = years.index // 10_000, years.index % 10_000
    if "delisting_return" in months or block.has_delisting_in_return:
        if "delisting_return" in months:
            delisting = _take_last(months["delisting_return"], starts)
        else:  # delisting adds nothing to the last return, unless that is flagged as incomplete
            delisting = np.where(_take_last(months.get("flag", 0.0 * firm), starts) == _INCOMPLETE, np.nan, 0)
        years["delisting_return"] = np.where(listings.duplicated("last"), np.nan, delisting[listings])
    notes = Counter({_REPEAT_NOTE: int(is_repeat.sum())})
    if main == "return":
        is_longer = (np.diff(months["month"]) > block.period) & (np.diff(listing) == 0) & has_price[1:]
        notes[_GAP_NOTE] = int(is_longer.sum())
    years.index = firm[starts].astype(np.int64)[listings] * 10_000 + year
    return years, halves["last"].max(), notes


def _reduce_to_months(rows: Columns, offset: int) -> Columns:
    """Returns compound within a month, where a blank is no change. Other columns give their last value."""
    firm, month = rows.pop("firm"), _convert_to_months(rows.pop(DATE)) + offset
    for name in rows.keys() & {"adjprice", *_SIZES}:
        rows[name] = np.where(rows[name] > 0, rows[name], np.nan)
    starts = np.flatnonzero(flag_changes(firm) | flag_changes(month))
    if len(starts) == len(firm):
        return rows | {"firm": firm, "month": month}
    months = {name: _take_last(values, starts) for name, values in rows.items() if name != "return"}
    if "return" in rows:
        _check_repeated_returns(rows["return"], starts)
        is_known = ~np.isnan(rows["return"])
        returns = np.where(is_known, rows["return"], 0)
        growth, months["sum"] = np.multiply.reduceat(1 + returns, starts), np.add.reduceat(returns, starts)
        months["return"] = np.where(np.logical_or.reduceat(is_known, starts), growth - 1, np.nan)
    return months | {"firm": firm[starts], "month": month[starts]}


def _check_repeated_returns(returns: Array, month_starts: Array) -> None:
    """Two downloads may date a month by different days, and its return would then compound twice."""
    pairs = month_starts[np.diff(month_starts, append=len(returns)) == 2]
    pairs = pairs[np.abs(returns[pairs] * returns[pairs + 1]) > 0]
    if (count := np.isclose(returns[pairs], returns[pairs + 1], rtol=1e-3).sum()) > max(2, len(pairs) / 2):
        raise InputError(
            f"The prices table has the same return on two days of a month, in at least {count:,} months. "
            "Remove the overlap of the downloads, or date each month by the same day in all of them."
        )


def _flag_tradable(months: Columns, starts: Array) -> tuple[Array, Array]:
    """Whether each month has a price or a return, and whether the firm could be bought at its end."""
    quotes = [~np.isnan(months[name]) for name in months.keys() & {"originalprice", "marketvalue"}]
    is_quoted, has_data = np.any(quotes, axis=0), ~np.isnan(months.get("adjprice", months.get("return", [])))
    if "return" in months:  # the row before a firm's first return has a price, though the table omits it
        row_count = len(has_data)
        first_returns = np.minimum.reduceat(np.where(has_data, np.arange(row_count), row_count), starts)
        has_data[first_returns[(first_returns > starts) & (first_returns < row_count)] - 1] = True
        has_data |= is_quoted
    # The delisting month is too late to buy, if it is flagged or has a delisting return and no quote.
    is_tradable = has_data.copy()
    is_exit = ~np.isnan(months["flag"]) if "flag" in months else np.zeros(len(has_data), bool)
    if (delisting := months.get("delisting_return")) is not None and (quotes or "return" in months):
        is_exit |= ~np.isnan(delisting) & ~is_quoted & ((delisting != 0) | np.isnan(np.roll(delisting, 1)))
    if is_exit.any():
        last_rows = _find_last_index(has_data, starts)
        is_tradable[last_rows[(last_rows >= 0) & is_exit[last_rows]]] = False
    return has_data, is_tradable


def _reduce_to_half_years(months: Columns, listing: Array, period: int) -> Columns:
    """An entry per listing and half year, which ends in the month `end`.

    `level` is the price, or else the returns compounded, in the `last` month that has one (0 if none does).
    `priced` says that the firm could be bought at the `end`. `known` is a running count of returns, and
    `year_return` is that of the twelve months to the `end`.
    """
    month, is_first = months["month"], flag_changes(listing)
    starts = np.flatnonzero(is_first | flag_changes(month // 6))
    stops, end = np.append(starts[1:], len(month)) - 1, month[starts] // 6 * 6 + 5
    has_data, is_tradable = _flag_tradable(months, np.flatnonzero(is_first))
    has_end = month[stops] == end
    halves = {"listing": listing[starts], "end": end, "last": np.maximum.reduceat(month * has_data, starts)}
    halves["priced"] = has_end & is_tradable[stops]
    is_valued = has_end & (is_tradable | ~has_data)[stops]
    halves |= {name: np.where(is_valued, months[name][stops], np.nan) for name in _SIZES if name in months}
    if "adjprice" in months:
        return halves | {"level": _take_last(months["adjprice"], starts)}

    has_return = ~np.isnan(months["return"])
    returns = np.where(has_return, months["return"], 0)
    growth = np.multiply.reduceat(1 + returns, starts)
    total = np.add.reduceat(months.get("sum", returns), starts)
    halves["level"] = pd.Series(growth).groupby(halves["listing"]).cumprod().to_numpy()
    halves["priced"] &= halves["level"] > 0
    halves["known"] = np.add.reduceat(has_return, starts).cumsum()
    # A return covers the time since the firm's previous row. `since` is the month from which none is missing.
    gap = np.diff(month, prepend=month[0], append=month[-1])
    since = month * (is_first | ~has_return | (gap[:-1] > max(MAX_GAP_MONTHS, period)))
    firsts = np.flatnonzero(is_first & has_return)
    since[firsts] -= np.where(np.isin(gap[firsts + 1], (1, 3)), gap[firsts + 1], period)
    key = (base := halves["listing"] * 100_000) + end
    since = np.maximum.accumulate(base + np.maximum.reduceat(since, starts))
    has_start = np.any([(np.roll(key, n) == key - 12) & np.roll(has_end, n) for n in (1, 2)], axis=0)
    is_complete = (since == key - 12) | ((since < key - 12) & has_start)
    follows = np.roll(key, 1) == key - 6
    growth, total = growth * np.where(follows, np.roll(growth, 1), 1), total + follows * np.roll(total, 1)
    halves["year_sum"] = np.where(is_complete, total, np.nan)
    return halves | {"year_return": np.where(is_complete, growth - 1, np.nan)}


def _reduce_to_years(halves: Columns) -> pd.DataFrame:
    """Indexed by listing and year as one number. A June serves the accounts of the year before."""
    key = halves["listing"] * 10_000 + (halves["end"] - 6) // 12
    row, is_june = np.cumsum(flag_changes(key)) - 1, halves["end"] % 12 == _JUNE
    june, december = np.flatnonzero(is_june & halves["priced"]), np.flatnonzero(~is_june & halves["priced"])

    def select_halves(values: Array, indices: Array) -> Array:
        column = np.full(row[-1] + 1, np.nan)
        column[row[indices]] = values[indices]
        return column

    level, part_year = halves["level"], _compute_part_years(halves)
    years = {"adjprice_lagged": select_halves(level, june), "part_year": select_halves(part_year, december)}
    years["part_year_lagged"] = select_halves(part_year, june)
    if "year_return" in halves:
        years["complete_lagged"] = select_halves(np.where(np.isnan(halves["year_return"]), np.nan, 1), june)
        years["return_sum"] = select_halves(halves["year_sum"], december)
        years["return"] = select_halves(halves["year_return"], december)
    years["in_december" if "year_return" in halves else "adjprice"] = select_halves(level, december)
    years |= {name: select_halves(halves[name], ~is_june) for name in _SIZES if name in halves}
    return pd.DataFrame(years, key[flag_changes(key)]).dropna(how="all")


def _compute_part_years(halves: Columns) -> Array:
    """What a holding earns if the firm's prices stop within the year, or some of its returns are missing."""
    end, last, level, priced = (halves[name] for name in ("end", "last", "level", "priced"))
    stop = _find_last_index(last > 0, np.flatnonzero(flag_changes(halves["listing"])))[halves["listing"]]
    months_left = last[stop] - end
    is_partial = (months_left < 12) | ((months_left == 12) & ~priced[stop])
    if "year_return" in halves:
        key = halves["listing"] * 100_000 + end
        stop = np.searchsorted(key, key + 12, "right") - 1
        is_partial = (end[stop] < end + 12) | ~priced[stop] | np.isnan(halves["year_return"][stop])
        is_partial &= (halves["known"][stop] > halves["known"]) | (months_left == 0)
    return level[stop] / np.where(priced & is_partial, level, np.nan) - 1


def _find_last_index(is_known: Array, starts: Array) -> Array:
    """In each run of rows from one start to the next, the index of the last that is known, or -1."""
    return np.maximum.reduceat(np.where(is_known, np.arange(len(is_known)), -1), starts)


def _take_last(values: Array, starts: Array) -> Array:
    indices = _find_last_index(~np.isnan(values), starts)
    return np.where(indices >= 0, values[indices], np.nan)
