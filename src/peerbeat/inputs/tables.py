"""The flow that every table shares: read in batches, parse, filter, and combine into rows of whole firms."""

import pickle
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa

from peerbeat.config import Config
from peerbeat.errors import InputError
from peerbeat.formulas import Formula
from peerbeat.inputs import parsing
from peerbeat.inputs.columns import ColumnSelection, Field, Layout, check_formula_names, find_bound_columns
from peerbeat.inputs.files import DataFiles
from peerbeat.inputs.filters import YEAR_LIMIT, FilterLog, count_date_digits
from peerbeat.inputs.parsing import Array, flag_changes
from peerbeat.inputs.readers import map_ahead
from peerbeat.messages import EXAMPLE_COUNT, format_examples, format_quantity
from peerbeat.schema import PANEL, PRICES, RETURNS, YEAR_END
from peerbeat.schema import normalize_column_name as normalize
from peerbeat.terminal import print_stage

# Up to MAX_ROWS rows are combined in memory. A longer prices table is partitioned by firm, on disk.
MAX_ROWS, MAX_PRICE_ROWS, BATCH_ROWS, PARTITION_COUNT = 10_000_000, 250_000_000, 1_000_000, 128
SIZE_ADVICE = "Keep only the firms and years that the study needs."
DATE, SOURCE = "`date`", "`source`"  # names that no formula can spell
_CRSP_CODES = (-44, -55, -66, -77, -88, -99)
_EVENTS = ("delisting_return", "delisting_flag", "dividend")  # a table of only these has its own dates
_CASELESS = {"industry", "naics1", "status", "currency"}
# A few firms move their fiscal year's end. If more firm-years have two dates, the file is not annual.
_MAX_MOVED_SHARE = 0.2

# "firm", DATE, SOURCE if there are several, and each Field. A label is a code of `Table.codes`, or -1.
type Batch = dict[str | Field, Array]


class Table:
    """The panel, the firm list or the prices, from any number of files, sheets and layouts."""

    def __init__(self, files: DataFiles, paths: Sequence[Path], selection: ColumnSelection, config: Config):
        self.selection, self.config = selection, config
        self.label = format_examples(list(map(files.get_label, paths)))
        self.layouts, self.skipped = selection.find_layouts({files.get_label(path): path for path in paths})
        self.time = "".join(key.name for key in selection.keys[1:])  # "year", "date" or ""
        self.key_text = " and ".join(filter(None, ["firm", self.time]))
        self.bindings = selection.bind_columns(self.layouts)
        bindings = self.bindings.values()
        self.fields = {field: header for each in bindings for header, field in each.fields.items()}
        self.advisory = {field.name for field in self.fields}.difference(
            field.name for each in bindings if not each.column.is_advisory for field in each.fields.values()
        )
        field_sets = [{field for field in self.fields if field.name in x.headers} for x in self.layouts]
        self.shapes = list(map(field_sets.index, field_sets))  # equal for the tables that have like columns
        self.codes: defaultdict[str | Field, dict[str, int]] = defaultdict(dict)
        self.last_rows = np.zeros(0, np.int64)  # by firm code, the number of its last row
        self.notes = Counter[str]()  # a count of rows by its note, in which {} stands for the count
        self.counts = Counter[str]()  # of the rows that `findings` looks for
        self.currencies = Counter(name for layout in self.layouts for name in layout.list_currencies())
        self.filter_log = FilterLog()
        self.empty_error = InputError(f"{self.label} is empty below its header. Export it again.")

    @cached_property
    def firms(self) -> list[str]:
        """Each once, before `where`, in the order in which the files finish with them."""
        names, order = np.array(list(self.codes["firm"]), object), np.argsort(self.last_rows)
        return names[order[self.last_rows[order] > 0]].tolist()

    def format_notes(self) -> list[str]:
        renamed = self.selection.renamed
        used = [f"{x.name} (from {renamed[x.name]})" for x in self.selection.keys if x.name in renamed]
        used += [each.describe_origin() for each in self.bindings.values() if not each.column.is_advisory]
        forms = " and ".join(dict.fromkeys(each.source.format + each.shape for each in self.layouts))
        unit = {"year": "firm-year", "date": "dated row", "": "firm"}[self.time]
        columns = ", ".join(used) or "only the firm"
        notes = [f"read {format_quantity(self.counts['rows'], unit)} from {forms}, using {columns}"]
        self.notes["skipped {} with one cell"] = sum(sum(each.source.footnotes) for each in self.layouts)
        notes += [text.replace("{}", format_quantity(count, "row")) for text, count in (+self.notes).items()]
        if self.skipped:
            notes.append(f"for lack of columns, did not read {', '.join(self.skipped)[:2000]}")
        return [f"{self.label}: {note}." for note in notes]

    def iter_partitions(self) -> Iterator[pd.DataFrame]:
        """Rows under our names, one per firm and date, in order. Each firm's rows are in one partition."""
        filled = set()
        for batches in _partition_batches(self._iter_batches()):
            batch = {key: np.concatenate([each.pop(key) for each in batches]) for key in list(batches[0])}
            if len(batch["firm"]):
                rows = self._derive_columns(self._combine_rows(self._mask_codes(batch)))
                filled |= {name for name in rows if name not in filled and rows[name].notna().any()}
                self.counts["rows"] += len(rows)
                yield rows
        if not filled:
            raise self.empty_error
        for name, binding in self.bindings.items():
            if binding.column.required and binding.column.kind == "number" and name not in filled:
                raise InputError(
                    f"{self.label}: column `{binding.text}` has no values. Fill it in, with 0 if the amount "
                    "does not apply. Formulas in a workbook need it to be opened and saved in Excel."
                )

    def count_codes(self, field: Field, counts: Counter[str]) -> None:
        for code, count in counts.items() if field.name not in self.advisory else ():
            self.notes[f"read {code[:20]} in `{self.fields[field]}` as missing, in {{}}"] += count

    def _iter_batches(self) -> Iterator[Batch]:
        """Only prices come in several batches a source."""
        row_count, limit = 0, MAX_PRICE_ROWS if self.time == "date" else MAX_ROWS
        for index, layout in enumerate(self.layouts):
            parser = _BatchParser(self, layout)
            for cells in parser.iter_cells(BATCH_ROWS if self.time == "date" else limit + 1):
                if (row_count := row_count + len(cells)) > limit:
                    raise InputError(f"{self.label} has more than the limit of {limit:,} rows. {SIZE_ADVICE}")
                if row_count % (5 * BATCH_ROWS) < len(cells) < row_count:
                    print_stage(f"Reading {layout.source.label}: {row_count:,} rows so far")
                batch = parser.parse_batch(cells)
                firms, size = parser.unfiltered_firms if parser.where else batch["firm"], len(batch["firm"])
                self.last_rows = np.pad(self.last_rows, (0, len(self.codes["firm"]) - len(self.last_rows)))
                self.last_rows[firms] = np.arange(row_count - len(firms) + 1, row_count + 1)
                yield batch | {SOURCE: np.full(size, index, np.int32)} if self.layouts[1:] else batch

    def _mask_codes(self, batch: Batch) -> Batch:
        """Make the codes for no value missing, and give one code to labels that differ only in case."""
        formulas = self.config.list_formulas()
        for field, header in self.fields.items():
            values, listed = batch[field], self.config.missing
            names = {name for name, binding in self.bindings.items() if field in binding.fields.values()}
            if field.is_text:
                batch[field] = _merge_labels(list(self.codes[field]), listed, bool(names & _CASELESS))[values]
                continue
            # Among percentages, -55 is a return like any other.
            is_fraction = names.intersection(RETURNS) and not {*names, header} & self.config.scale.keys()
            if is_fraction and np.isin(values[values < -1], _CRSP_CODES).all():
                listed += tuple(map(str, _CRSP_CODES))
            # `universe: sic != 9999` must see that code.
            own_names = names - PANEL.keys()
            exempt = [x for name in own_names for each in formulas for x in each.list_comparands(name)[0]]
            self.count_codes(field, parsing.mask_numeric_codes(values, listed, exempt))
        return batch

    def _combine_rows(self, batch: Batch) -> Batch:
        """Sort by firm and date, and merge the rows that share them. This both stacks and joins tables."""
        key = batch["firm"] * np.int64(10**8) + batch[DATE]
        if (key[1:] < key[:-1]).any():
            # NumPy sorts 16-bit keys by radix, which is several times faster than one sort of `key`.
            firms, dates = batch["firm"].astype(np.min_scalar_type(len(self.last_rows))), batch[DATE]
            halves = [] if (np.diff(dates) >= 0).all() else [dates.astype("u2"), (dates >> 16).astype("u2")]
            order = np.lexsort([*halves, firms])
            batch = {name: batch.pop(name).take(order) for name in list(batch)}
            key = batch["firm"] * np.int64(10**8) + batch[DATE]
        key = key // 10_000 if self.time == "year" else key
        if flag_changes(key).all() and not any(self.shapes):
            return batch
        if self.time == "year":
            is_kept = ~self._flag_earlier_year_ends(key, batch)
            key, batch = key[is_kept], {name: values[is_kept] for name, values in batch.items()}
        starts, groups = np.flatnonzero(flag_changes(key)), np.cumsum(flag_changes(key)) - 1
        merged = {name: np.fmax.reduceat(values, starts) for name, values in batch.items()}
        for field in (field for field in self.fields if field.name not in self.advisory):
            self._check_merged_values(batch, field, merged[field][groups])
        self.notes[f"merged {{}} with another for the same {self.key_text}"] += len(key) - len(starts)
        return merged

    def _flag_earlier_year_ends(self, key: Array, batch: Batch) -> Array:
        """Of two fiscal years that end in one calendar year, in tables of like columns, the later counts."""
        shape = np.array(self.shapes)[batch.get(SOURCE, np.zeros_like(key))]
        dates = pd.Series(batch[DATE])
        is_earlier = (dates < dates.groupby([key, shape]).transform("max")) & (dates % 10_000 > 0)
        is_earlier &= is_earlier.sum() <= _MAX_MOVED_SHARE * (~is_earlier).sum()
        self.notes["dropped {} for a later fiscal year's end in the same year"] += int(is_earlier.sum())
        return is_earlier.to_numpy()

    def _check_merged_values(self, batch: Batch, field: Field, merged: Array) -> None:
        """No two rows may differ in `field`, and no table may be left with none of a required one."""
        values, sources = batch[field], batch.get(SOURCE, np.zeros(len(merged), int))
        if (is_conflict := (values < merged) & (values >= 0 if field.is_text else True)).any():
            layout, labels = self.layouts[sources[is_conflict.argmax()]], list(self.codes.get(field, ()))
            pairs = zip(values[is_conflict], merged[is_conflict], strict=True)
            texts = (" and ".join(labels[x] if labels else f"{x:.15g}" for x in pair) for pair in pairs)
            means = f", in the files or with `where`{self.selection.section} in study.yml"
            fix = f"Keep one row for each {self.key_text}{means if self.time else ''}."
            if self.time == "year" and is_conflict.mean() > 0.6:
                fix += " If it is quarterly or monthly, keep the rows that hold a whole year's income, and "
                fix += "read its prices with `prices`."
            fix += f"\n{layout.describe_header()}"
            firms = self._decode_field(batch, "firm").array
            rows = _describe_rows(is_conflict, firms, batch[DATE], texts)
            raise InputError(f"{self.label}: column `{self.fields[field]}` has two values in {rows}. {fix}")
        is_required = any(b.column.required and field in b.fields.values() for b in self.bindings.values())
        if is_required and not field.is_text and any(self.shapes):
            has_value = pd.Series(~np.isnan(merged)).groupby(sources).any()
            for layout in (self.layouts[index] for index in has_value.index[~has_value & has_value.any()]):
                fields = {x for x in self.fields if x.name in layout.headers}
                has_events = fields and fields <= self.get_fields(*_EVENTS)
                if field.name not in layout.headers and not layout.shape and not has_events:
                    raise InputError(
                        f"{layout.source.label} has no column `{self.fields[field]}`, and no other table "
                        "gives it for the same firms and dates. Write headers and identifiers alike in all."
                    )

    def get_fields(self, *names: str) -> set[Field]:
        return {x for name in names if name in self.bindings for x in self.bindings[name].fields.values()}

    def _decode_field(self, batch: Batch, key: str | Field) -> pd.Series:
        if isinstance(key, Field) and not key.is_text:
            return pd.Series(batch[key], copy=False)
        labels = pd.Index(list(self.codes[key]), "str")
        return pd.Series(pd.Categorical.from_codes(batch[key], labels, validate=False))

    def _derive_columns(self, batch: Batch) -> pd.DataFrame:
        """Evaluate `columns`, apply `scale` and `negative_prices`, and empty the rows of zeros."""
        rows = pd.DataFrame({"firm": self._decode_field(batch, "firm"), DATE: batch[DATE]}, copy=False)
        numbers = [batch[x] for x in self.fields if not x.is_text and x.name != "simulatedpremium"]
        for name, binding in self.bindings.items():
            inputs = {header: self._decode_field(batch, field) for header, field in binding.fields.items()}
            rows[name] = binding.formula.evaluate(inputs) if binding.formula else inputs[binding.text]
            if binding.formula and binding.column.kind == "text":
                rows[name] = parsing.parse_labels(pa.chunked_array([rows[name].to_numpy()]))
            elif binding.formula and numbers:  # a constant must not make data of a blank row
                rows[name] = rows[name].mask(np.all(list(map(np.isnan, numbers)), axis=0))
        for name, factor in self.config.scale.items():
            if scaled := find_bound_columns(self.bindings, name):
                rows[scaled] *= factor
                self.notes[f"multiplied {name} by {factor:g}, as study.yml asks"] = 1
        for name in rows.columns.intersection(PRICES) if self.config.negative_prices == "midpoint" else ():
            self.notes["dropped the sign of a bid-ask midpoint in {}"] += int((rows[name] < 0).sum())
            rows[name] = rows[name].abs()
        # Some exports fill unlisted years with zeros. But a zero return, or one zero amount, may be real.
        amounts = rows.select_dtypes("float").drop(columns="simulated_premium", errors="ignore")
        levels = amounts.columns.intersection(list(PANEL)).difference([*RETURNS, "dividend"])
        zero_count = sum((rows[name].to_numpy() == 0) * np.int8(1 + (name in YEAR_END)) for name in levels)
        if np.any(zero_count >= 2):
            is_empty = (amounts[zero_count >= 2].fillna(0) == 0).all(axis=1)
            rows.loc[is_empty.index[is_empty], amounts.columns] = np.nan
            self.notes["read {} of zeros as empty"] += int(is_empty.sum())
        for name in rows.columns.intersection(RETURNS):
            if (is_low := (rows[name] < -1).to_numpy()).any() and not self.bindings[name].column.is_advisory:
                lows = _describe_rows(is_low, rows["firm"].array, batch[DATE], rows[name][is_low])
                raise InputError(
                    f"{self.label}: column `{self.bindings[name].text}` has a loss of over 100% in {lows}. "
                    f"Returns are simple fractions: if these are percentages, add `scale: {{{name}: 0.01}}` "
                    "to study.yml. Convert log returns, and list a code for no value under `missing`."
                )
        return rows


class _BatchParser:
    """Types one source's cells, and drops the rows that `where` rejects before any can be an error."""

    def __init__(self, table: Table, layout: Layout) -> None:
        self.table, self.layout, self.where = table, layout, table.selection.where
        self.decimal: str | None = table.config.decimal
        keys = [table.selection.find_header(key, layout.headers) or "" for key in table.selection.keys]
        self.firm, self.date = [*map(normalize, keys), ""][:2]
        self.date_parser = parsing.DateParser(table.config.dates, is_annual=table.time == "year")
        self.headers = {"year": keys[-1]} | layout.headers  # `where` may call the date `year`
        if self.where:
            check_formula_names(self.where, self.headers, layout.source.label)

    def iter_cells(self, row_count: int) -> Iterator[pa.Table]:
        """In batches of at least `row_count` rows, but for the last."""
        fields = [*self.table.fields, *(Field.list_for(self.where).values() if self.where else ())]
        kinds = {field.name: "text" if (field.name, True) in fields else "number" for field in fields}
        kinds |= {self.date: "text"} if self.date else {}
        chunks: list[pa.Table] = []
        for chunk in self.layout.read_long_chunks(kinds | {self.firm: "firm"}, self.table.advisory):
            if sum(map(len, chunks := [*chunks, chunk])) >= row_count:
                yield pa.concat_tables(chunks, promote_options="permissive")
                chunks = []
        yield from [pa.concat_tables(chunks, promote_options="permissive")] if chunks else []

    def parse_batch(self, cells: pa.Table) -> Batch:
        table, self.cells = self.table, cells
        self.firms = parsing.parse_labels(cells[self.firm], parsing.format_identifier)
        self.dates = self._parse_dates(self.date) if self.date else np.zeros(len(cells), np.int32)
        if self.where:
            codes = self._encode_labels("firm", self.firms)
            self.unfiltered_firms = codes[self._flag_keyed_rows()]
            self._filter_rows(self.where, codes)
        fix = "Write dates as 2016-12-31, or add `dates: day_first` or `dates: month_first` to study.yml."
        self._check_rows(self.dates == parsing.AMBIGUOUS_DATE, self.date, "an ambiguous day and month", fix)
        fix = "Write a date as 2016-12-31, a month as 2016-12 and a quarter as 2016q4."
        self._check_rows(self.dates < 0, self.date, f"something other than a {table.time}", fix)
        batch: Batch = {"firm": self._encode_labels("firm", self.firms), DATE: self.dates}
        numeric = [field for field in table.fields if not field.is_text and field.name in cells.column_names]
        self._settle_decimal_mark([field.name for field in numeric if field.name not in table.advisory])
        parsed = map_ahead(self._parse_numbers, [field.name for field in numeric])
        for field, (values, counts) in zip(numeric, parsed, strict=True):
            batch[field] = values
            table.count_codes(field, counts)
        for field in table.fields.keys() - numeric:
            if field.name in cells.column_names:
                batch[field] = self._encode_labels(field, parsing.parse_labels(self.cells[field.name]))
            else:
                batch[field] = np.full(len(self.firms), np.int32(-1) if field.is_text else np.nan)
        if (has_key := self._flag_keyed_rows()).all():
            return batch
        # Spacers, units and footnotes are dropped, but numbers with no key are data that would be lost.
        has_number = np.any([~np.isnan(batch[field]) for field in numeric], axis=0)
        fix = f"Give every row its {table.key_text}, and delete rows of totals."
        self._check_rows(has_number & (self.firms.codes < 0), self.firm, "no firm", fix)
        self._check_rows(has_number & ~has_key, self.date, f"no {table.time}", fix)
        table.notes["skipped {} of labels or blanks"] += int((~has_key).sum())
        return {key: values[has_key] for key, values in batch.items()}

    def _flag_keyed_rows(self) -> Array:
        return (self.firms.codes >= 0) & (self.dates != parsing.NO_DATE if self.date else True)

    def _parse_dates(self, name: str) -> Array:
        return self.date_parser.parse_dates(parsing.parse_labels(self.cells[name]))

    def _encode_labels(self, key: str | Field, labels: pd.Categorical) -> Array:
        """As codes that hold across batches and files."""
        codes = self.table.codes[key]
        known = [codes.setdefault(label, len(codes)) for label in labels.categories.tolist()]
        return np.array([*known, -1], np.int32)[labels.codes]

    def _settle_decimal_mark(self, names: Sequence[str]) -> None:
        self.decimal = self.decimal or parsing.detect_decimal_mark(self.cells[name] for name in names)
        # With no evidence either way, 1.234 in a comma-separated file is what it looks like.
        marks = "," if self.layout.source.format.startswith("comma") else ".,"
        fix = "Say which sign marks the decimals with `decimal: point` or `decimal: comma` in study.yml."
        for name in () if self.decimal else names:
            is_ambiguous = parsing.flag_ambiguous_numbers(self.cells[name], marks)
            self._check_rows(is_ambiguous, name, "a number that could be read two ways", fix)

    def _parse_numbers(self, name: str) -> tuple[Array, Counter[str]]:
        decimal, codes = self.decimal or "point", self.table.config.missing
        values, is_invalid, counts = parsing.parse_numbers(self.cells[name], decimal, codes)
        if is_invalid.any() and name not in self.table.advisory:
            fix = f"Write each as a number with a decimal {decimal}, like the rest of the file, or leave it "
            fix += "empty. List a code that means no value under `missing` in study.yml."
            self._check_rows(is_invalid & self._flag_keyed_rows(), name, "text that is not a number", fix)
        return values, counts

    def _filter_rows(self, where: Formula, firm_codes: Array) -> None:
        """`where` sees the file's values before any code is missing."""
        table, values, amounts = self.table, pd.DataFrame(), []
        is_undated = np.zeros(len(self.dates), bool)
        keys = {name: normalize(self.headers[normalize(name)]) for name in where.names}
        used = table.get_fields(*(name for name, x in table.bindings.items() if x.column.kind == "number"))
        date_names = {name for name, key in keys.items() if key == self.date}
        date_names = date_names.union(*(where.list_comparands(name)[1] for name in date_names))
        # The dates come last, since their form depends on the columns that they are compared with.
        for name, key in sorted(keys.items(), key=lambda item: item[1] in ("year", self.date)):
            if key in ("year", self.date) and (digit_count := count_date_digits(where, name, values)):
                dates = self._parse_dates(key)
                values[name] = parsing.convert_dates(dates, digit_count, name in where.text_names)
                is_undated |= (dates < 0) & (key == self.date)  # kept, so that they are refused
            elif name in where.text_names:
                values[name] = parsing.parse_labels(self.cells[key])
            else:
                self._settle_decimal_mark([key])
                values[name] = self._parse_numbers(key)[0]
                is_continuous = (values[name] % 1 > 0).any() or values[name].nunique() > 2000
                if (is_continuous or (key, False) in used) and name not in date_names:
                    amounts.append(name)
        years, days = np.divmod(self.dates.clip(0), 10_000)
        # A year or a quarter may be dated by its first day.
        is_year_end = (table.time == "year") | (days >= 1200) | (days == 101) | (days == 1001)
        row_keys = firm_codes.astype(np.int64) * YEAR_LIMIT + years
        has_return = self._flag_returns(is_year_end)
        is_kept = table.filter_log.filter_rows(where, values, amounts, row_keys, is_year_end, has_return)
        is_kept |= is_undated
        if len(values):
            sample = f"`{values.columns[0]}` holds {values.iloc[:, 0].dropna().unique()[:5].tolist()}"
            table.empty_error = where.make_error(f"keeps no row of {table.label}, where {sample[:200]}")
        table.notes[f"kept {{}} where {where.text[:200]}"] += int(is_kept.sum())
        table.notes["`where` removed {}"] += int((~is_kept).sum())
        self.cells = self.cells.filter(is_kept)
        self.firms, self.dates = self.firms[is_kept], self.dates[is_kept]

    def _flag_returns(self, is_selected: Array) -> Array:
        """The selected rows that have a price or a return, and so are no padding."""
        names = [x.name for x in self.table.get_fields("adjprice", "return")]
        columns = [self.cells[name].filter(is_selected) for name in names if name in self.cells.column_names]
        decimal = self.decimal or parsing.detect_decimal_mark(columns) or "point"
        values = [parsing.parse_numbers(column, decimal, self.table.config.missing) for column in columns]
        has_return = is_selected.copy()
        has_return[is_selected] = np.any([np.abs(numbers) > 0 for numbers, _, _ in values], axis=0)
        return has_return

    def _check_rows(self, is_faulty: Array, name: str, problem: str, fix: str) -> None:
        if is_faulty.any():
            rows = _describe_rows(is_faulty, self.firms, self.dates, self.cells[name].filter(is_faulty))
            column = f"{self.layout.source.label}: column `{self.layout.headers[name]}`"
            raise InputError(f"{column} has {problem} in {rows}. {fix}")


def _partition_batches(batches: Iterable[Batch]) -> Iterator[list[Batch]]:
    """All batches at once or, past `MAX_ROWS`, their rows for one share of the firms at a time."""
    pending, files, row_count, batch_count = [], list[IO[bytes]](), 0, 0
    with ExitStack() as cleanup:
        for batch in batches:
            pending.append(batch)
            row_count, batch_count = row_count + len(batch["firm"]), batch_count + 1
            while pending and row_count > MAX_ROWS:
                files = files or [cleanup.enter_context(TemporaryFile()) for _ in range(PARTITION_COUNT)]
                batch = pending.pop(0)
                partitions = (batch["firm"] % PARTITION_COUNT).astype(np.uint8)
                ends = np.bincount(partitions, minlength=PARTITION_COUNT).cumsum()[:-1]
                order = partitions.argsort(kind="stable")
                parts = {key: np.split(values.take(order), ends) for key, values in batch.items()}
                for index, file in enumerate(files):
                    pickle.dump({key: each[index] for key, each in parts.items()}, file)
        yield from [pending] if pending else []
        for file in files:
            file.seek(0)
            yield [pickle.load(file) for _ in range(batch_count)]


def _merge_labels(labels: list[str], missing: Sequence[str], ignore_case: bool) -> Array:
    """For each code, that of its canonical spelling, or -1. `-` stays, since the course's code keeps it."""
    keys = [re.sub(r"^0*(\d+)(\.0+)?$", r"\1", x.casefold()) for x in labels] if ignore_case else labels
    canonical: dict[str, int] = {}
    for code, label in sorted(enumerate(labels), key=lambda item: (item[1].isupper(), len(item[1]), item[1])):
        if (label == "-" or label.lower() not in parsing.MISSING) and label not in missing:
            canonical.setdefault(keys[code], code)
    return np.array([*(canonical.get(key, -1) for key in keys), -1], np.int32)


def _describe_rows(is_faulty: Array, firms: pd.Categorical, dates: Array, values: Iterable[object]) -> str:
    """The count of faulty rows, and the first few by firm and date. `values` has the faulty rows only."""
    examples, count = [], int(is_faulty.sum())
    for row, value in zip(np.flatnonzero(is_faulty)[:EXAMPLE_COUNT], values, strict=False):
        firm, date = firms[row][:60] if firms.codes[row] >= 0 else "", max(dates[row], 0)
        day = f"{date // 10_000:04}-{date // 100 % 100:02}-{date % 100:02}".replace("-00", "").lstrip("0")
        text = parsing.format_cell(value.as_py() if isinstance(value, pa.Scalar) else value)[:60]
        examples.append(" ".join(filter(None, [firm, day, text and f"({text!r})"])))
    return f"{format_quantity(count, 'row')}: {format_examples(examples, count)}"
