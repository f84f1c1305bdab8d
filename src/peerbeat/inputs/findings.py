"""What looks wrong in the files themselves, and no longer shows in the annual panel."""

from collections import Counter
from collections.abc import Iterator
from itertools import permutations

import numpy as np
import pandas as pd

from peerbeat.dataset import Finding
from peerbeat.errors import InputError
from peerbeat.formulas import Formula
from peerbeat.inputs.tables import DATE, Table
from peerbeat.messages import format_examples, format_quantity
from peerbeat.schema import PRICES
from peerbeat.schema import normalize_column_name as normalize

_SUBTRACTED = ("cogs", "sgae", "depreciation", "totalliabilities")
# What Compustat and CRSP divide a quoted price by to adjust it. Each holds every later split.
_SPLIT_FACTORS = ("ajex", "ajexq", "ajexm", "adjex_f", "adjex_c", "cfacpr", "cfacshr", "mthcumfacpr")
_MAX_LOST_SHARE = 0.02
_MIN_MATCHED_SHARE = 0.1  # a file that has fewer of the panel's firms belongs to other data


def check_tables(
    rows: dict[Table, pd.DataFrame], accounts: Table, prices: Table | None, firm_list: Table | None
) -> Iterator[Finding]:
    panel, others, is_certain = rows[accounts], [], True
    kept = set(panel["firm"].unique().tolist())
    firms = [firm for firm in accounts.firms if firm in kept]
    count_value_faults(panel, accounts)
    yield from _check_price_levels(accounts)
    yield from _check_filter(prices or accounts)
    if prices:
        # A file that is cut inside a firm's rows ends that firm earlier than the other file does.
        ends = {table: rows[table].groupby("firm")["year"].max() for table in (accounts, prices)}
        lost_years = {
            one: min(ends[one].max(), ends[other].get(one.firms[-1], 0)) - ends[one].get(one.firms[-1], 0)
            for one, other in permutations(ends)
        }
        yield from _check_identifiers(firms, prices)
        yield from _check_truncation(prices, firms, bool(lost_years[prices] > 0))
        in_time = set(rows[prices]["firm"][rows[prices]["year"] <= panel["year"].max()].unique())
        others = [firm for firm in prices.firms if firm in in_time]
        is_certain = bool(lost_years[accounts] > 1)
    else:
        yield from _check_year_ends(panel)
    if firm_list:
        count_value_faults(rows[firm_list][rows[firm_list]["firm"].isin(firms)], firm_list)
        yield from _check_identifiers(firms, firm_list)
        yield from _check_truncation(firm_list, firms)
        others, is_certain = firm_list.firms, True
    # Identifiers that are issued in sequence also stop partway, but then the last firms are the newest.
    if not others or panel["year"][panel["firm"].isin(firms[-10:])].min() < panel["year"].max() - 2:
        yield from _check_truncation(accounts, others, is_certain)
    for table in rows:
        yield from _check_spellings(table)
        yield from _check_values(table)


def has_delisting_in_return(table: Table) -> bool:
    """Whether `return` has a header of CRSP's current format, which includes the delisting return."""
    return "return" in table.bindings and normalize(table.bindings["return"].text) in ("mthret", "dlyret")


def count_value_faults(rows: pd.DataFrame, table: Table) -> None:
    """Add one partition's counts to `table.counts`."""
    prices = [rows[name].to_numpy() for name in PRICES if name in rows]
    shares = [rows["sharesoutstanding"].to_numpy() <= 0] if "sharesoutstanding" in rows else []
    flags = {"zero price": np.any([*(each == 0 for each in prices), *shares], axis=0)}
    flags["negative price"] = np.any([each < 0 for each in prices], axis=0)
    for name in rows.columns.intersection(_SUBTRACTED):
        flags |= {f"negative {name}": rows[name] < 0, f"positive {name}": rows[name] > 0}
    if {"return", "delisting_return"} <= set(rows):
        flags["delisting"] = rows["delisting_return"].abs() > 0
        flags["repeated delisting"] = flags["delisting"] & (rows["return"] == rows["delisting_return"])
    table.counts.update({name: int(np.sum(each)) for name, each in flags.items()})
    if "currency" in rows:
        table.currencies += Counter(rows["currency"].value_counts().drop("-", errors="ignore").to_dict())


def _check_values(table: Table) -> Iterator[Finding]:
    counts = table.counts
    # A few negative costs are refunds and reversals. One in five is a convention.
    if names := [name for name in _SUBTRACTED if counts[f"negative {name}"] > counts[f"positive {name}"] / 4]:
        found = ", ".join(f"{name} in {format_quantity(counts[f'negative {name}'], 'row')}" for name in names)
        scale = ", ".join(f"{name}: -1" for name in names)
        text = f"Amounts that the study subtracts are negative ({found}), so they are added instead. "
        text += f"Make them positive, or if all are negative add `scale: {{{scale}}}` to study.yml."
        yield Finding("Costs stored as negatives", text, withholds_verdict=True)
    if count := counts["zero price"]:
        text = f"A price or share count of zero is read as missing, in {format_quantity(count, 'row')}."
        yield Finding("Zero prices or share counts", text, withholds_verdict=False)
    if count := counts["negative price"]:
        text = f"A negative price is read as missing, in {format_quantity(count, 'row')}. If the sign marks "
        text += "a bid-ask midpoint, as in CRSP, add `negative_prices: midpoint` to study.yml."
        yield Finding("Negative prices", text, withholds_verdict=count > 0.05 * counts["rows"])
    count, total = counts["repeated delisting"], counts["delisting"]
    if count > (0 if has_delisting_in_return(table) else max(2, total / 2)):
        text = f"The return equals the delisting return in {count:,} of the {total:,} rows that have one, "
        text += "so it seems to include it already. Leave delisting_return out."
        yield Finding("Delisting returns counted twice", text, withholds_verdict=True)
    if len(table.currencies) > 1:
        names = [name for name, _ in table.currencies.most_common()]
        header = table.bindings["currency"].text if "currency" in table.bindings else ""
        condition = f'{header if header.isidentifier() else "`" + header + "`"} == "{names[0]}"'
        fix = f"with `where: '{condition}'`{table.selection.section} in study.yml"
        text = (
            f"In {table.label}, {f'column {header}' if header else 'the currency row'} holds several "
            f"currencies ({format_examples(names)}), so amounts are not comparable. Keep one, "
            f"{fix if table.time and header else 'by deleting the other firms'}. If every value is already "
            f"converted, delete the {'column' if header else 'row'}."
        )
        yield Finding("Several currencies", text, withholds_verdict=True)
    texts = {name: binding.text for name, binding in table.bindings.items()}
    adjusted = texts.get("adjprice", "adjprice")
    is_shared = normalize(texts.get("originalprice", "originalprice")) == normalize(adjusted)
    # A formula with one more column than these may be undoing the adjustment.
    for name, limit in (("originalprice", 1), ("marketvalue", 2)):
        if name in texts and (formula := table.bindings[name].formula) and len(formula.names) <= limit:
            is_shared |= _depends_on_level(formula, adjusted)
    if is_shared:
        text = (
            f"The column {adjusted} gives both the market value and the returns, and no price suits both. "
            "If it is adjusted, firms that split later look cheap; if it is as quoted, each split reads as a "
            "crash. Under `columns` in study.yml, give each price its own column, or a column of marketvalue."
        )
        yield Finding("One column for both prices", text, withholds_verdict=True)


def _check_filter(table: Table) -> Iterator[Finding]:
    """`table` is the one that has the returns. A few firms change a code, such as their fiscal year's end."""
    kept_count, amount_count, code_count = table.filter_log.count_firm_years()
    if count := amount_count or code_count:
        cause = "price, size or earnings" if amount_count else "changed code, such as an index membership"
        text = (
            f"`where` removes {format_quantity(count, 'later firm-year')} of {table.label} for a firm's "
            f"{cause}, and so the return of a firm that fell while it was held. Delete that condition, or "
            "move it to `universe` in study.yml, as in `universe: marketvalue > 1000`, which keeps the later "
            "returns. A code in `universe` must be a column of the panel or the firm list."
        )
        is_decisive = amount_count > 0 or code_count > _MAX_LOST_SHARE * kept_count
        yield Finding("A filter deletes later returns", text, is_decisive)


def _check_price_levels(table: Table) -> Iterator[Finding]:
    """Adjusting a price for a later split rescales its whole past, so only its changes were known."""
    adjusted = ["adjprice", table.config.columns.get("adjprice", "adjprice")]
    for formula in table.config.list_formulas():
        if _depends_on_level(formula, *adjusted) or _depends_on_level(formula, *_SPLIT_FACTORS):
            text = (
                f"The {formula.use} {formula.text[:200]} depends on the level of adjprice or of a split "
                "factor, which tells the firms that will split or pay dividends later. Use originalprice for "
                "a level, and an adjusted number only in a ratio to its own lag."
            )
            yield Finding("A signal sees later splits", text, withholds_verdict=True)


def _depends_on_level(formula: Formula, *names: str) -> bool:
    """Whether the formula changes when the whole history of the columns `names` is rescaled."""
    if not (scaled := [name for name in formula.names if normalize(name) in map(normalize, names)]):
        return False
    values = np.random.default_rng(0).lognormal(0, 4, (500, len(formula.names)))
    before = pd.DataFrame(values, columns=formula.names)
    after = formula.evaluate(before.assign(**4 * before[scaled]), pd.Series.shift)
    return not np.allclose(formula.evaluate(before, pd.Series.shift), after, equal_nan=True)


def _check_year_ends(rows: pd.DataFrame) -> Iterator[Finding]:
    months = (rows[DATE] // 100 % 100).value_counts().drop(0, errors="ignore")
    if count := int(months.iloc[1:].sum()):
        text = (
            f"The date falls outside the usual month in {format_quantity(count, 'row')}, and counts for its "
            "calendar year. Returns are comparable only if every firm's price is taken on the same day, so "
            "check that and then give the year as a number, or give dated prices under `prices` in study.yml."
        )
        yield Finding("Years end in different months", text, withholds_verdict=count > 0.1 * len(rows))


def _check_identifiers(firms: list[str], other: Table) -> Iterator[Finding]:
    """Does the firm list or the prices table spell the panel's `firms` alike?"""
    absent = set(firms) - set(others := other.firms)
    if len(absent) > (1 - _MIN_MATCHED_SHARE) * len(firms):
        raise InputError(
            f"{other.label} matches {len(firms) - len(absent):,} of the panel's {len(firms):,} firms. The "
            f"panel has {format_examples(sorted(absent))}; this has {format_examples(others)}. Write the "
            "identifiers alike in both, with the same case and leading zeros."
        )
    other.notes[f"has no row for {format_quantity(len(absent), 'firm')} of the panel"] = len(absent)
    loose = {name: _fold_identifier(name) for name in set(firms) ^ set(others)}
    unmatched = {loose[name] for name in loose.keys() - absent}
    if similar := sorted(name for name in absent if loose[name] in unmatched):
        subject = f"{format_quantity(len(similar), 'firm')} ({format_examples(similar)})"
        text = f"{other.label} differs from the panel only in case or zeros for {subject}, so those are not "
        text += "matched. Write the identifiers alike in both files."
        yield Finding("Identifiers that almost match", text, len(similar) > 0.05 * len(firms))


def _check_spellings(table: Table) -> Iterator[Finding]:
    """A few firms may differ only in case or zeros. If many do, downloads were spelled differently."""
    names = pd.Series(table.firms)
    if len(similar := names[names.map(_fold_identifier).duplicated()]) > max(2, 0.05 * len(names)):
        text = f"In {table.label}, {len(similar):,} firms ({format_examples(similar.tolist())}) differ from "
        text += "another only in case or zeros, and are read as separate firms. Write each firm one way."
        yield Finding("Identifiers that almost match", text, withholds_verdict=True)


def _fold_identifier(name: str) -> str:
    return name.casefold().lstrip("0")


def _check_truncation(table: Table, others: list[str], is_certain: bool = True) -> Iterator[Finding]:
    """Does `table` lack every firm after some point of the list `others`, or else of the alphabet?"""
    if table.layouts[1:]:
        return
    firms = table.firms
    initials, present = "".join(dict.fromkeys(name[0].upper() for name in firms)), set(firms)
    has_tickers = not others and len(firms) >= 100 and len(set(map(len, firms))) > 2
    if has_tickers and len(initials) >= 3 and "ABCDEFGHIJKLMNOPQRS".startswith(initials):
        text = f"{table.label} is sorted by firm and ends at {firms[-1]}, early in the alphabet."
        yield Finding("A file is cut short", f"{text} Export it again.", withholds_verdict=True)
    if present.issuperset(others) or firms[-1] not in others:
        return
    for ordered in (others, sorted(others, key=lambda name: name.zfill(20) if name.isdigit() else name)):
        stop = ordered.index(firms[-1]) + 1
        before, after = ordered[:stop], ordered[stop:]
        chance = ((len(set(before) - present) + 1) / (len(before) + 2)) ** len(after)
        if present.isdisjoint(after) and len(after) > 0.01 * len(ordered) and chance < 1e-6:
            text = (
                f"{table.label} ends at the firm {firms[-1]}, and has none of the {len(after):,} firms that "
                "follow it in the other file. Download or export it again. If you left those firms out on "
                "purpose, take them out of both files."
            )
            yield Finding(f"A file {'is' if is_certain else 'may be'} cut short", text, is_certain)
            return
