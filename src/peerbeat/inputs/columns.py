"""Find a table's header and layout, match its headers with our columns, and reshape it to long form."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from peerbeat.dataset import EXTRA_PREFIX
from peerbeat.errors import InputError
from peerbeat.formulas import Formula
from peerbeat.inputs.parsing import MISSING, format_cell, parse_date
from peerbeat.inputs.readers import LABEL_TYPE, Source, open_sources, report_damage
from peerbeat.messages import find_nearest_name
from peerbeat.schema import PANEL, PRICES, Column
from peerbeat.schema import normalize_column_name as normalize

_LETTER = re.compile(r"[^\W\d_]")
_ITEM_AND_YEAR = re.compile(r"(?i)(.*?[^\W_].*?)[\s_.]*(?:fy ?)?((?:19|20)\d\d)")
_FIRM_AND_ITEM = re.compile(r"(.+)\((\w+)\)(?:~\S+)?")  # Datastream's codes, such as 902329(RI)~U$

type Across = dict[int, tuple[str, str]]  # in a wide table, by column index: the firm or date, and the item
type Groups = dict[tuple[str, int], dict[str, int]]  # by key and its occurrence: each item's column index


class Field(NamedTuple):
    """A column of the files, as it is to be parsed."""

    name: str  # its normalized header
    is_text: bool

    @classmethod
    def list_for(cls, formula: Formula) -> dict[str, Field]:
        return {name: cls(normalize(name), name in formula.text_names) for name in formula.names}


@dataclass(frozen=True)
class Binding:
    """Where one of our columns comes from."""

    column: Column
    text: str  # the file's header, or the formula
    fields: dict[str, Field]  # by their spelling
    formula: Formula | None = None

    def describe_origin(self) -> str:
        name = self.column.name.removeprefix(EXTRA_PREFIX)
        return name if normalize(name) == normalize(self.text) else f"{name} (from {self.text[:200]})"


@dataclass
class Layout:
    """Where a source holds each column of its long form."""

    source: Source
    header: list[str]
    first_row: int
    shape: str = ""  # in words, unless it is an ordinary long table
    key_header: str = ""  # of the firm or date that is `across`, or of the firm that names the source
    across: Across = field(default_factory=dict)

    @cached_property
    def constants(self) -> dict[str, str]:
        return self.source.constants | ({} if self.across else {self.key_header: self.source.names[0]})

    @cached_property
    def headers(self) -> dict[str, str]:
        """The long form's headers, by their normalized name."""
        cells = [cell for index, cell in enumerate(self.header) if index not in self.across]
        names = [*self.constants, *cells, self.key_header, *(item for _, item in self.across.values())]
        return {normalize(name): name for name in names if name}

    @cached_property
    def normalized_cells(self) -> set[str]:
        return set(filter(None, map(normalize, self.header)))

    @cached_property
    def lowercase_cells(self) -> pa.Array:
        """The header's cells, as written and normalized, for a search that is faster than `normalize`."""
        return pa.array(self.normalized_cells | {cell.lower() for cell in self.header if cell}, pa.string())

    def list_currencies(self) -> list[str]:
        """Those of the columns across, from a row of labels such as Datastream's."""
        rows = [row for row in self.source.top_rows if row and normalize(row[0]) == "currency"]
        cells = [cell.strip() for row in rows for index, cell in enumerate(row) if index in self.across]
        return [cell.upper() for cell in cells if cell.lower() not in MISSING]

    def describe_header(self) -> str:
        items = ", ".join([*dict.fromkeys(f"`{item[:40]}`" for _, item in self.across.values())][:10])
        text = f"The header of {self.source.label} reads {', '.join(repr(x[:40]) for x in self.header[:30])}."
        holds = f", which holds {items}" if items else ""
        return f"{text} It was read as a table{self.shape}{holds}." if self.shape else text

    def read_long_chunks(self, kinds: Mapping[str, str], advisory: set[str]) -> Iterator[pa.Table]:
        """`kinds` has the normalized headers to read. Only those in `advisory` may occur twice."""
        indices: dict[str, int] = {}
        for index, name in enumerate(map(normalize, self.header)):
            is_selected = name in kinds and index not in self.across
            if is_selected and indices.setdefault(name, index) != index and name not in advisory:
                raise InputError(f"{self.source.label} has more than one column named `{name}`. Keep one.")
        # A firm or date that is across twice gets two rows, which are later compared.
        groups: Groups = {}
        occurrences = Counter[tuple[str, str]]()
        for index, (key, item) in self.across.items():
            if normalize(item) in kinds:
                occurrences[key, item] += 1
                groups.setdefault((key, occurrences[key, item]), {})[normalize(item)] = index
        selected = {i: kinds[name] for group in (indices, *groups.values()) for name, i in group.items()}
        constants = {normalize(name): value for name, value in self.constants.items()}
        label_indices = [index for name, index in indices.items() if kinds[name] != "number"]
        with report_damage(self.source.label):
            for chunk in self.source.read_chunks(self.first_row, selected):
                columns = {name: chunk[str(index)] for name, index in indices.items()}
                for index in label_indices:
                    self._check_later_headers(chunk, index)
                columns = self._stack_groups(chunk, columns, groups) if groups else columns
                for name in constants.keys() & kinds.keys() - columns.keys():
                    columns[name] = pa.repeat(constants[name], len(chunk) * max(len(groups), 1))
                yield pa.table(columns)

    def _check_later_headers(self, chunk: pa.Table, label_index: int) -> None:
        """Downloads may be joined in one file, each under its header. All must have one column order."""
        if (labels := chunk[str(label_index)]).type not in (pa.string(), LABEL_TYPE):
            return
        # The distinct labels are many times fewer than the rows.
        distinct = pa.chunked_array([x.dictionary for x in pc.dictionary_encode(labels).chunks], pa.string())
        if not (found := distinct.filter(pc.is_in(pc.utf8_lower(distinct), self.lowercase_cells))):
            return
        for row in chunk.filter(pc.is_in(labels, found)).to_pylist():
            cells = {int(index): normalize(str(cell)) for index, cell in row.items() if cell}
            cells = {index: cell for index, cell in cells.items() if cell in self.normalized_cells}
            moved = [index for index, cell in cells.items() if cell != normalize(self.header[index])]
            if moved and len(set(cells.values())) > 1:
                raise InputError(
                    f"{self.source.label} has a second header with its columns in another order: "
                    f"`{row[str(moved[0])][:60]}` is under `{self.header[moved[0]][:60]}`. Save each "
                    "download as a file, and list the files in study.yml, as in `panel: [a.csv, b.csv]`."
                )

    def _stack_groups(
        self, chunk: pa.Table, fixed: dict[str, pa.Array], groups: Groups
    ) -> dict[str, pa.Array]:
        """Put the groups of columns one below another, each beside its key and the `fixed` columns."""
        group_indices, rows = np.divmod(np.arange(len(groups) * len(chunk)), max(len(chunk), 1))
        columns, blank = {name: column.take(rows) for name, column in fixed.items()}, pa.nulls(len(chunk))
        keys = pa.array([key for key, _ in groups]).dictionary_encode()
        for item in {item for group in groups.values() for item in group}:
            parts = (chunk[str(group[item])] if item in group else blank for group in groups.values())
            stack = pa.concat_tables([pa.table([x], [item]) for x in parts], promote_options="permissive")
            columns[item] = stack[item].combine_chunks()
        return columns | {normalize(self.key_header): keys.take(group_indices)}


@dataclass(frozen=True)
class ColumnSelection:
    """The columns to take from the panel, the firm list or the prices."""

    keys: tuple[Column, ...]  # the firm, then any date
    columns: Sequence[Column]
    renamed: Mapping[str, str]  # by our name: the file's header, or else a formula
    where_text: str | None = None
    supplied: tuple[str, ...] = ()  # by the prices table, so not read here
    shared: tuple[str, ...] = ()  # may be in another file, so a mapping of them need not match here
    section: str = ""  # where its settings are in study.yml

    @cached_property
    def where(self) -> Formula | None:
        return Formula(self.where_text, "where") if self.where_text else None

    def list_headers(self, column: Column) -> list[str]:
        """The headers that may hold `column`, in order of preference."""
        return [self.renamed[column.name]] if column.name in self.renamed else [column.name, *column.aliases]

    def find_header(self, column: Column, headers: Mapping[str, str]) -> str | None:
        return next(filter(None, (headers.get(normalize(name)) for name in self.list_headers(column))), None)

    @cached_property
    def item_names(self) -> set[str]:
        """The normalized headers, other than the keys', that could be of use."""
        parts = [PANEL[name] for column in self.columns for name in column.replaces]
        columns = [column for column in (*self.columns, *parts) if not column.is_advisory]
        names = [name for column in columns for name in self.list_headers(column)]
        for name in [self.renamed[column.name] for column in columns if column.name in self.renamed]:
            with suppress(InputError):
                names += Formula(name, "columns").names
        return set(map(normalize, names))

    def score_header(self, row: Sequence[str]) -> tuple[int, int]:
        """How many of our names `row` has, then how many of its cells hold a letter."""
        known = self.item_names.union(normalize(name) for key in self.keys for name in self.list_headers(key))
        words = list(filter(_LETTER.search, row))
        return len(known.intersection(map(normalize, words))), len(words)

    def find_layouts(self, paths: Mapping[str, Path]) -> tuple[list[Layout], list[str]]:
        """Return the tables that have the keys and an item, and the labels of the others."""
        sources = [open_sources(path, label, self.score_header) for label, path in paths.items()]
        has_several, selected, skipped = sum(map(len, sources)) > 1, list[Layout](), list[str]()
        for members in sources:
            layouts = [self._detect_layout(source, has_several) for source in members]
            layouts.sort(key=self._score_layout, reverse=True)
            keyed = [x for x in layouts if all(self.find_header(key, x.headers) for key in self.keys)]
            if not keyed:
                self.bind_columns(layouts[:1])  # raises the error that names what is missing
            usable = [each for each in keyed if not has_several or self.item_names & each.headers.keys()]
            with suppress(InputError):  # beside a sheet that has every column, a lesser one is a draft
                if usable and usable[0].source.is_sheet and self.bind_columns(usable[:1]):
                    best_score = self._score_layout(usable[0])[0]
                    usable = [each for each in usable if self._score_layout(each)[0] == best_score]
            selected += usable
            skipped += [each.source.label for each in layouts if each not in usable and any(each.header)]
        return (selected, skipped) if selected else (keyed[:1], [])

    def _score_layout(self, layout: Layout) -> tuple[int, int]:
        return self.score_header(list(layout.headers.values()))

    def _detect_layout(self, source: Source, has_several: bool) -> Layout:
        rows = source.top_rows
        index = rows.index(max(rows, key=self.score_header))
        layout = Layout(source, list(map(format_cell, rows[index])), index + 1)
        if len(self.keys) == 1:
            return layout
        firm, date = (self.list_headers(key)[0] for key in self.keys)
        has_firm, has_date = (normalize(name) in layout.headers for name in (firm, date))
        for index, row in enumerate(rows[2:], 2):  # as pandas writes two levels of columns, and so yfinance
            if len(row) > 1 and normalize(row[0]) == normalize(date) and not any(row[1:]):
                firms, items = sorted(rows[index - 2 : index], key=lambda x: self.score_header(x[1:])[0])
                across = dict(enumerate(zip(firms[1:], items[1:], strict=False), 1))
                return Layout(source, [row[0], *items[1:]], index + 1, " with firms across", firm, across)
        item = next((name for name in source.names if normalize(name) in self.item_names), source.names[0])
        cells = {i: x for i, x in enumerate(layout.header) if normalize(x) not in ("", normalize(date))}
        if not has_date:
            across = {i: (m[2], m[1]) for i, cell in cells.items() if (m := _ITEM_AND_YEAR.fullmatch(cell))}
            across |= {i: (x, item) for i, x in cells.items() if max(parse_date(x), parse_date(x, True)) > 0}
            if len({key for key, _ in across.values()}) > 1:
                return replace(layout, shape=" with dates across", key_header=date, across=across)
        elif not has_firm:
            across = {i: (m[1], m[2]) for i, cell in cells.items() if (m := _FIRM_AND_ITEM.fullmatch(cell))}
            across = {index: pair for index, pair in across.items() if normalize(pair[1]) in self.item_names}
            # A ticker may be spelled like an item, in the header of a wide table or the name of a narrow one.
            has_items = self.item_names & layout.headers.keys()
            if not across and normalize(item) in self.item_names and (len(cells) > 20 or not has_items):
                across = {index: (cell, item) for index, cell in cells.items()}
            if across or (has_items and has_several):
                shape = " with firms across" if across else f" of one firm, having no column `{firm}`"
                return replace(layout, shape=shape, key_header=firm, across=across)
        return layout

    def bind_columns(self, layouts: Sequence[Layout]) -> dict[str, Binding]:
        """By our name, for all but the keys."""
        headers = {name: header for layout in layouts for name, header in layout.headers.items()}
        bindings, missing = {}, [key for key in self.keys if not self.find_header(key, headers)]
        label = layouts[0].source.label
        for column in self._choose_columns(headers):
            name, text = column.name, self.renamed.get(column.name, "")
            if header := self.find_header(column, headers):
                fields = {header: Field(normalize(header), column.kind == "text")}
                bindings[name] = Binding(column, header, fields)
            elif not re.search(r"[-+*/(`<>=]|^[\d.]+$", text):
                missing += [column] if column.required or (text and name not in self.shared) else []
            elif not missing:
                try:
                    formula = Formula(text, "columns")
                except InputError as error:
                    raise InputError(f"{label} has no column `{text[:200]}`. {error}") from None
                if name not in self.shared or headers.keys() >= set(map(normalize, formula.names)):
                    check_formula_names(formula, headers, label)
                    bindings[name] = Binding(column, text, Field.list_for(formula), formula)
        if missing:
            raise InputError(self._describe_missing(missing, layouts[0]))
        return bindings

    def _choose_columns(self, headers: Mapping[str, str]) -> list[Column]:
        """A total such as `ebit` is used if study.yml maps it or a part is absent. If not, it is advisory."""
        given, chosen = {*self.renamed, *self.supplied}, []
        for column in self.columns:
            has_parts = all(part in given or normalize(part) in headers for part in column.replaces)
            if not column.replaces or column.name in given or (column.name in headers and not has_parts):
                chosen.append(column)
            else:
                chosen += [replace(PANEL[part], required=column.required) for part in column.replaces]
                chosen += [] if self.section else [replace(column, required=False, is_advisory=True)]
        required = {column.name for column in chosen if column.required}
        by_name = {column.name: replace(column, required=column.name in required) for column in chosen}
        return [by_name[name] for name in PANEL | by_name if name in by_name and name not in self.supplied]

    def _describe_missing(self, missing: Sequence[Column], layout: Layout) -> str:
        label, lines, first = layout.source.label, [], missing[0]
        if not any(layout.header):
            return f"{label} is empty. Export it again, with a header row and the data."
        spare = [header for name, header in layout.headers.items() if name not in self.item_names]
        for column in missing:
            header = self.list_headers(column)[0][:200]
            line = f"{label} has no column `{header}` ({column.meaning}){_describe_nearest(header, spare)}."
            totals = [total.name for total in self.columns if column.name in total.replaces]
            lines.append(line + "".join(f" `{name}` may replace it." for name in totals))
        mapping = f"{first.name}: {find_nearest_name(self.list_headers(first)[0], spare) or 'HEADER'}"
        fix = f"Add the column, or map it to a header or a formula{self.section} in study.yml"
        lines += [layout.describe_header(), f"{fix}: `columns: {{{mapping}}}`. See docs/recipes.md."]
        if first.name == "firm" and self.keys[1] not in missing and not layout.across:
            item = layout.source.names[0]
            lines.append(f"If the firms are across, map only the table's item, to `{item}`.")
        if not self.section and not self.supplied and any(column.name in PRICES for column in missing):
            lines.append("If prices or returns are in a table by day or month, name it under `prices`.")
        return "\n".join(lines)


def find_bound_columns(bindings: Mapping[str, Binding], name: str) -> list[str]:
    """Our numeric columns that `scale` or `exclude` means by `name`, which is ours or the file's."""
    numbers = {k: b for k, b in bindings.items() if b.column.kind == "number" and not b.column.is_advisory}
    binding = numbers.get(name) or numbers.get(EXTRA_PREFIX + name)
    for key, other in numbers.items():
        if not binding and other.formula and (normalize(name), False) in other.fields.values():
            raise other.formula.make_error(f"uses `{name}`, so `scale` and `exclude` must name `{key}`")
    if binding and binding.formula:
        return [key for key in (name, EXTRA_PREFIX + name) if key in numbers]
    header = normalize(binding.text if binding else name)
    return [key for key, other in numbers.items() if normalize(other.text) == header]


def check_formula_names(formula: Formula, headers: Mapping[str, str], label: str) -> None:
    for name in formula.names:
        if normalize(name) not in headers:
            hint = _describe_nearest(name, list(headers.values()))
            raise formula.make_error(f"uses `{name[:60]}`, which {label} lacks{hint}")


def _describe_nearest(name: str, headers: Sequence[str]) -> str:
    return f". The nearest name is `{match}`" if (match := find_nearest_name(name, headers)) else ""
