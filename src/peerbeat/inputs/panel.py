"""Build the annual panel from the three tables, and load a data directory as a `Dataset`."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from peerbeat import schema
from peerbeat.config import Config, read_config
from peerbeat.dataset import EXTRA_PREFIX, Dataset, Provenance
from peerbeat.errors import InputError
from peerbeat.formulas import Formula
from peerbeat.inputs.columns import ColumnSelection, find_bound_columns
from peerbeat.inputs.files import DataFiles, hash_files
from peerbeat.inputs.findings import check_tables
from peerbeat.inputs.parsing import MISSING, format_identifier, map_categories
from peerbeat.inputs.prices import add_dividends, flag_repeated_prices, number_listings, reduce_prices
from peerbeat.inputs.readers import check_memory
from peerbeat.inputs.tables import DATE, SIZE_ADVICE, Table
from peerbeat.messages import format_examples, format_quantity, suggest_name
from peerbeat.schema import PANEL, PRICES, Column, get_canonical_name

BYTES_PER_FIRM_YEAR = 1500  # what the whole study needs
_LABELS = ("industry", "status", "name", "currency")  # in the panel or the firm list
_LISTED = ("industry", "delisting_return")  # read from the firm list if no other table has them
# Read if they are there, whatever the signals: the audit or its checks use them.
_OPTIONAL = ("totalassets", "totalliabilities", "adjprice_lagged", "delisting_return", "simulated_premium")
_STATUS_SYNONYMS = dict.fromkeys(["bankruptcy", "in bankruptcy", "insolvent", "insolvency"], "bankrupt")
_STATUS_SYNONYMS |= {"liquidation": "liquidated", "in liquidation": "liquidated", "failure": "failed"}
# What else an excluded value of a prices table went into: the column, and its year relative to the value's.
_LAGGED_CELLS = [(name, offset) for name in ("part_year_lagged", "complete_lagged") for offset in (-1, 0)]
_DEPENDENT_CELLS = {"adjprice": [("part_year", -1)], "adjprice_lagged": [("part_year_lagged", -1)]}
_DEPENDENT_CELLS["return"] = [("part_year", -1), *_LAGGED_CELLS]


def load_dataset(files: DataFiles) -> Dataset:
    config, prices, firm_list = read_config(files.study), None, None
    tables: dict[Table, pd.DataFrame] = {}
    if config.prices:
        prices = Table(files, files.prices, _select_price_columns(config, files), config)
        tables[prices] = reduce_prices(prices)
    with ThreadPoolExecutor(1) as pool:
        hashing = pool.submit(hash_files, files)  # not sooner, since the prices keep two cores busy
        supplied = tuple(tables[prices].columns.drop(["firm", "year"])) if prices else ()
        accounts = Table(files, files.panel, _select_panel_columns(config, supplied, files), config)
        [rows] = accounts.iter_partitions()
    check_memory(accounts.label, len(rows) * BYTES_PER_FIRM_YEAR, SIZE_ADVICE)
    pa.default_memory_pool().release_unused()  # the files' text, before the study needs the room
    premium, has_number = _pop_premium(rows, accounts), rows.select_dtypes("float").notna().any(axis=1)
    totals = [
        name for name, each in accounts.bindings.items() if each.column.is_advisory and name not in _LABELS
    ]
    unused = {name: float(rows.pop(name)[has_number].notna().mean()) for name in totals}
    rows.insert(1, "year", rows[DATE] // 10_000)
    tables = {accounts: rows} | tables
    if files.firms:
        given = [name for name in rows if name not in _LISTED or rows[name].notna().any()]
        firm_list = Table(files, files.firms, _select_firm_columns(config, [*given, *supplied]), config)
        [tables[firm_list]] = firm_list.iter_partitions()
    _apply_exclusions(config, tables)
    findings = tuple(dict.fromkeys(check_tables(tables, accounts, prices, firm_list)))

    rows = _join_prices(rows, tables[prices], accounts) if prices else _clear_repeated_prices(rows, accounts)
    rows, dashed = _rename_statuses(rows.drop(columns=DATE), config), pd.Series()
    if firm_list:
        firms = _rename_statuses(tables[firm_list], config).drop(columns=DATE)
        firms = firms.rename(columns={"firm": "empresa"})
        dashed = firms["empresa"][firms["naics1"] == "-"] if "naics1" in firms else dashed
        rows = _join_firm_list(rows, firms, config.audit.failed_statuses)
    for name in {*_LISTED, "status", "name"}.intersection(config.columns).difference(rows):
        raise InputError(f"study.yml maps `{name}` to `{config.columns[name][:200]}`, which no file has.")
    rows = _split_reused_identifiers(rows, accounts) if "delisting_return" in rows else rows
    if "dividend" in config.columns and not (prices and "dividend" in prices.bindings):
        rows = add_dividends(rows)
    names = rows.reindex(columns=["firm", "name"]).dropna().drop_duplicates("firm", keep="last")
    panel, hashes = _add_formula_columns(assemble_panel(rows, None), config), hashing.result()
    digests = sorted(hashes[files.get_label(path)] for path in files.panel)
    provenance = Provenance(
        source=config.source,
        sha256=digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest(),
        file_hashes=hashes,
        planted_premium=premium,
        notes=tuple(dict.fromkeys(_iter_notes(files, list(tables), panel, config))),
        paper="us-letter" if config.paper == "letter" else "a4",
        findings=findings,
        study_text=config.format_yaml(),
        unused=unused,
        dashed_firms=tuple(sorted(dashed)),
        nonpositive=int((rows.filter(schema.YEAR_END) <= 0).sum().sum()),
        firm_names=dict(zip(names["firm"], names["name"], strict=True)),
    )
    return Dataset(panel, config.build_settings(), provenance)


def assemble_panel(rows: pd.DataFrame, firms: pd.DataFrame | None) -> pd.DataFrame:
    """The last step, which the placebo shares: typed rows under our names become `Dataset.panel`."""
    rows = rows.assign(firm=_sort_categories(rows["firm"]), year=rows["year"].astype("int64"))
    if not (key := _encode_firm_years(rows)).is_monotonic_increasing:
        rows = rows.take(np.argsort(key.to_numpy()))
    rows = rows.reset_index(drop=True)
    rows = rows if firms is None else _join_firm_list(rows, firms)
    firm, blank = rows["firm"].cat.codes, pd.Series(pd.Categorical.from_codes(np.full(len(rows), -1), []))
    industry, status = (_sort_categories(rows.get(name, blank), MISSING) for name in ("industry", "status"))
    columns = {"firm": rows["firm"], "year": rows["year"], "industry": industry.groupby(firm).ffill()}
    status = map_categories(status, status.cat.categories.str.lower())
    columns["status"] = _sort_categories(status.groupby(firm).transform("last"))  # how the firm ended
    for name in rows.columns.difference([*columns, "simulated_premium"], sort=False):
        if (values := rows[name]).dtype != "category":
            values, floor = values.astype("float64"), 0 if name in (*PRICES, "sharesoutstanding") else -np.inf
            is_invalid = (values <= floor) | (values == np.inf)
            values = values.mask(is_invalid) if is_invalid.any() else values
        if name not in schema.OMITTED_IF_BLANK or values.notna().any():
            columns[name] = values
    for name, recipe in schema.RECIPES.items():
        if name not in columns and columns.keys() >= set(PANEL[name].replaces):
            columns[name] = Formula(recipe).evaluate(columns)
    panel = pd.DataFrame(columns, copy=False)
    return _separate_part_years(panel) if "delisting_return" in panel and "part_year" not in panel else panel


def _select_price_columns(config: Config, files: DataFiles) -> ColumnSelection:
    assert config.prices
    renamed = (config.columns if files.prices[0].samefile(files.panel[0]) else {}) | config.prices.columns
    firm, date, *columns = (x for x in schema.PRICE_TABLE if x.name != "dividend" or x.name in renamed)
    return ColumnSelection((firm, date), columns, renamed, config.prices.where, section=" under `prices`")


def _list_formula_columns(config: Config, use: str) -> dict[str, Column]:
    """A signal's columns must be in the panel. Those of `universe` may be in the firm list."""
    columns = {}
    for formula in (each for each in config.list_formulas() if each.use == use):
        for spelling in formula.names:
            name, meaning = get_canonical_name(spelling), f'used by the {use} "{formula.text[:200]}"'
            kind: Any = "text" if spelling in formula.text_names else "number"
            column = PANEL.get(name, Column(name, meaning, kind))
            columns[name] = replace(column, required=column.required or use == "signal")
    return columns


def _select_panel_columns(config: Config, supplied: tuple[str, ...], files: DataFiles) -> ColumnSelection:
    """`supplied` names the columns that the prices table gives."""
    columns = {name: each for name, each in PANEL.items() if each.required or name in _OPTIONAL + _LABELS}
    # A column named `dividend` is added to `adjprice` only on request, since that may include it already.
    columns |= {"dividend": PANEL["dividend"]} if "dividend" in config.columns else {}
    columns |= _list_formula_columns(config, "universe") | _list_formula_columns(config, "signal")
    columns["industry"] = replace(PANEL["industry"], required=not files.firms)
    extras = {EXTRA_PREFIX + name: config.columns.get(name, name) for name in config.extra_signals}
    columns |= {name: Column(name, "listed under `extra_signals`", required=True) for name in extras}
    keys = columns.pop("firm"), columns.pop("year")
    # `adjprice` is read as the part of `return`.
    others = [
        each for name, each in columns.items() if name != "adjprice" and (name != "return" or not supplied)
    ]
    shared = (*_LABELS, *_LISTED) if files.firms else ("currency",)
    return ColumnSelection(keys, others, config.columns | extras, config.where, supplied, shared)


def _select_firm_columns(config: Config, given: list[str]) -> ColumnSelection:
    """`given` names the columns of the other tables."""
    key, industry, *columns = schema.FIRM_LIST
    key = replace(key, aliases=(config.columns.get("firm", "firm"), "firm"))
    listed = zip(_LISTED, (industry, PANEL["delisting_return"]), strict=True)
    columns += [column for name, column in listed if name not in given]
    universe = _list_formula_columns(config, "universe")
    own_names = {column.name: column.aliases[0] for column in schema.FIRM_LIST[:2]}
    for name in (name for name in universe if name not in PANEL and name not in given):
        if own_name := own_names.get(schema.normalize_column_name(name)):
            raise InputError(f"study.yml: `universe` uses the firm list's `{name}`. Write `{own_name}`.")
        columns.append(universe[name])
    renamed = {"naics1": config.columns["industry"]} if "industry" in config.columns else {}
    return ColumnSelection((key,), columns, renamed | config.columns, shared=(*_LABELS, *_LISTED))


def _pop_premium(rows: pd.DataFrame, table: Table) -> float | None:
    if "simulated_premium" not in rows or (premium := rows.pop("simulated_premium")).isna().all():
        return None
    if premium.nunique() > 1 or premium[rows.select_dtypes("float").notna().any(axis=1)].isna().any():
        raise InputError(
            f"{table.label}: column `simulated_premium` varies, or is filled in only some rows. Delete it "
            "from real data, and keep one simulated market in a file."
        )
    return float(premium.max())


def _apply_exclusions(config: Config, tables: dict[Table, pd.DataFrame]) -> None:
    """Apply `exclude`, and check that each name under it and under `scale` means a column."""
    unknown = [name for name in config.scale if not any(find_bound_columns(t.bindings, name) for t in tables)]
    for entry in config.exclude:
        name, firm, is_found = entry.column, format_identifier(entry.firm), False  # ABC (2) is still ABC here
        subject = f"{firm[:60]} in {entry.year}"
        for table, rows in tables.items():
            is_derived = name in PANEL and name in rows.select_dtypes("float") and name not in table.bindings
            columns = [name] if is_derived else find_bound_columns(table.bindings, name)
            if not columns and name in PANEL:  # a total is missing if any of its parts is
                columns = [x for x in PANEL[name].replaces if x in table.bindings and x in rows][-1:]
            cells = [(column, 0) for column in columns]
            cells += [cell for each in columns for cell in _DEPENDENT_CELLS.get(each, []) if cell[0] in rows]
            years = rows["year"] if table.time else pd.Series(entry.year, rows.index)
            offsets = years[rows["firm"].isin([firm, re.sub(r" \(\d+\)$", "", firm)])] - entry.year
            if cells and not offsets.isin([offset for _, offset in cells]).any():
                raise InputError(f"study.yml: `exclude` lists {subject}, but {table.label} has no such row.")
            for column, offset in cells:
                rows.loc[offsets.index[offsets == offset], column], is_found = np.nan, True
                table.notes[f"read {name} of {subject} as missing, as study.yml asks"] = 1
        unknown += [] if is_found else [name]
    for name in unknown:
        choices = [
            column.removeprefix(EXTRA_PREFIX) for t in tables.values() for column in t.select_dtypes("float")
        ]
        key, hint = "scale" if name in config.scale else "exclude", suggest_name(name, choices)
        raise InputError(
            f"study.yml: `{key}` names `{name[:60]}`, which is not a number that is read. {hint}"
        )


def _iter_notes(files: DataFiles, tables: list[Table], panel: pd.DataFrame, config: Config) -> Iterator[str]:
    yield from (note for table in tables for note in table.format_notes())
    if unread := list(map(files.get_label, files.unread)):
        shown = ", ".join(unread[:20]) + f" and {len(unread) - 20:,} more" * (len(unread) > 20)
        yield f"Not read: {shown}. To add a file, list it in study.yml, as in `panel: [a.csv, b.csv]`."
    known = (*config.audit.active_statuses, *config.audit.failed_statuses)
    if statuses := ", ".join(panel["status"].cat.categories.difference(known)[:30]):
        fix = "If one means failure, list it under `audit: failed_statuses` in study.yml."
        yield f"Statuses that are neither active nor failed: {statuses}. {fix}"


def _encode_firm_years(rows: pd.DataFrame) -> pd.Series:
    """As one number, which rises by 1 from a firm's year to its next."""
    return rows["firm"].cat.codes.astype("int64") * 10_000 + rows["year"]


def _sort_categories(labels: pd.Series, missing: tuple[str, ...] = ()) -> pd.Series:
    """Sorted and with none unused, so that nothing downstream depends on the order of a file's rows."""
    labels = labels.astype("category")
    names = labels.cat.categories.astype("str")
    is_used = np.bincount(labels.cat.codes.to_numpy(np.int32) + 1, minlength=len(names) + 1)[1:] > 0
    return map_categories(labels, names.where(is_used & ~names.str.lower().isin(missing)))


def _join_prices(accounts: pd.DataFrame, yearly: pd.DataFrame, table: Table) -> pd.DataFrame:
    """A firm has rows from its first accounts until its prices end."""
    firms = accounts["firm"].dtype
    yearly = yearly.assign(firm=yearly["firm"].cat.set_categories(firms.categories))
    sides = accounts, yearly[_flag_since_first(yearly, accounts)]
    left, right = (side.drop(columns=["firm", "year"]).set_axis(_encode_firm_years(side)) for side in sides)
    rows = left.join(right, how="outer", sort=True)
    firm, year = np.divmod(rows.index.to_numpy(), 10_000)
    rows = rows.reset_index(drop=True).assign(firm=pd.Categorical.from_codes(firm, dtype=firms), year=year)
    rows["from_prices"] = np.where(rows[DATE].isna(), 1, np.nan)
    if "delisting_return" in accounts:  # it moves past the prices that follow the firm's last accounts
        runs = (rows[DATE].notna() | (_encode_firm_years(rows).diff() != 1)).cumsum()
        carried = rows["delisting_return"].groupby(runs).ffill()
        rows["delisting_return"] = carried.mask(runs.duplicated("last"))
    if "in_december" in rows:
        # A market value in the accounts must not make it seem that a firm can still be bought.
        priced = yearly.loc[yearly["in_december"].notna(), ["firm", "year"]]
        is_gone = rows.pop("in_december").isna() & _flag_since_first(rows, priced)
        rows.loc[is_gone, accounts.columns.intersection(["marketvalue", "originalprice"])] = np.nan
        last_year = rows["year"].where(rows["adjprice_lagged"].notna()).groupby(firm).transform("max")
        note = (
            "in {} the holding spans a blank return or a long gap, so it has no label and earns what is known"
        )
        table.notes[note] = int((rows["part_year_lagged"].notna() & (rows["year"] < last_year)).sum())
    return rows


def _flag_since_first(rows: pd.DataFrame, others: pd.DataFrame) -> pd.Series:
    """Whether the row's firm is among the `others` in that year or an earlier one."""
    first_years = others.groupby("firm", observed=False)["year"].min()
    # A firm with no accounts has the code -1, which selects the last entry.
    return rows["year"] >= np.append(first_years, np.nan)[rows["firm"].cat.codes]


def _clear_repeated_prices(rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    prices = {name: rows[name].to_numpy() for name in ("return", *PRICES) if name in rows}
    is_repeat = flag_repeated_prices(rows["firm"].cat.codes.to_numpy(), 12 * rows["year"].to_numpy(), prices)
    table.notes["ignored the repeated last price of a delisted firm, in {}"] = int(is_repeat.sum())
    if is_repeat.any():
        rows.loc[is_repeat, rows.select_dtypes("float").columns.difference(["delisting_return"])] = np.nan
    return rows


def _rename_statuses(rows: pd.DataFrame, config: Config) -> pd.DataFrame:
    """In lower case, and with a synonym of a default failed status as that status."""
    if "status" not in rows:
        return rows
    listed = (*config.audit.active_statuses, *config.audit.failed_statuses)
    labels = rows["status"].cat.categories.str.lower()
    names = [x if x in listed else _STATUS_SYNONYMS.get(x, format_identifier(x)) for x in labels]
    return rows.assign(status=map_categories(rows["status"], names))


def _join_firm_list(rows: pd.DataFrame, firms: pd.DataFrame, failed: Sequence[str] = ()) -> pd.DataFrame:
    """A left join. The list's name and status count, unless the panel's last status is among `failed`."""
    firms = firms.rename(columns={"naics1": "industry"}).set_index(firms["empresa"].astype("str"))
    firms = firms.drop(columns=["empresa", *rows.columns.intersection(["currency"])], errors="ignore")
    firms = firms.astype(dict.fromkeys(firms.select_dtypes(exclude="number"), "category"))
    joined = firms.reindex(rows["firm"].cat.categories).take(rows["firm"].cat.codes).set_axis(rows.index)
    for name in {"status", "name"}.intersection(joined, rows):
        last = rows[name].groupby(rows["firm"].cat.codes).transform("last")
        is_own = joined[name].isna() | last.isin(failed)
        joined[name] = joined[name].astype("str").mask(is_own, rows[name].astype("str")).astype("category")
    if "delisting_return" in joined:  # it belongs on the firm's last row that has a number
        listed = rows["firm"][rows.select_dtypes("float").abs().gt(0).any(axis=1)]
        joined["delisting_return"] = joined["delisting_return"][listed.drop_duplicates(keep="last").index]
    return rows.assign(**joined)


def _split_reused_identifiers(rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    """The second firm to use the identifier ABC becomes "ABC (2)"."""
    firm, has_price = rows["firm"].cat.codes, rows.filter(["return", *PRICES]).notna().any(axis=1).to_numpy()
    listing = pd.Series(number_listings(firm.to_numpy(), rows["delisting_return"].to_numpy(), has_price))
    if (ordinal := listing - listing.groupby(firm).transform("first") + 1).max() == 1:
        return rows
    names = rows["firm"].astype("str") + (" (" + ordinal.astype("str") + ")").where(ordinal > 1, "")
    new = names[ordinal > 1].unique().tolist()
    note = f"rows after a delisting return belong to {format_quantity(len(new), 'new firm')}"
    table.notes[f"{note}: {format_examples(new)}"] = 1
    return rows.assign(firm=names.astype("category"))


def _separate_part_years(panel: pd.DataFrame) -> pd.DataFrame:
    """A last price or return beside a delisting return, with no quote, is for the months before delisting."""
    main, firm = "adjprice" if "adjprice" in panel else "return", panel["firm"].cat.codes
    is_quoted = panel.filter(["marketvalue", "originalprice", "adjprice_lagged"]).notna().any(axis=1)
    last_year = panel["year"].where(is_quoted | panel[main].notna()).groupby(firm).transform("max")
    is_partial = panel["delisting_return"].notna() & ~is_quoted & (panel["year"] == last_year)
    if not is_partial.any():
        return panel
    last, key = panel[main].where(is_partial), _encode_firm_years(panel)
    next_value, later_value = (last.shift(-years).where(key.shift(-years) == key + years) for years in (1, 2))
    panel[main] = panel[main].mask(is_partial)
    panel["part_year"] = next_value / panel[main] - 1 if main == "adjprice" else next_value
    if main == "adjprice" and "adjprice_lagged" in panel:
        end_price = next_value.fillna(later_value.where(panel["adjprice_lagged"].shift(-1).isna()))
        panel["part_year_lagged"] = end_price / panel["adjprice_lagged"] - 1
    return panel


def _add_formula_columns(panel: pd.DataFrame, config: Config) -> pd.DataFrame:
    """Each column of `universe` and the signals, as its formula spells it."""
    spellings = {spelling: formula for formula in config.list_formulas() for spelling in formula.names}
    for spelling, formula in spellings.items():
        if (name := get_canonical_name(spelling)) == "return" and "adjprice" in panel:
            growth = panel["adjprice"] / panel["adjprice"].shift()
            panel[name] = growth.where(_encode_firm_years(panel).diff() == 1) - 1
        if name not in panel:
            if name == "adjprice":
                raise formula.make_error(f"uses `{spelling}`, but the study reads returns. Use `return`")
            raise formula.make_error(f"uses `{spelling[:60]}`, which is not in the panel or the firm list")
        panel[spelling] = panel[name]
    return panel.drop(columns=list({"name", "currency"} - spellings.keys()), errors="ignore")
