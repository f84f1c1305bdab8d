"""Open a file as tables of cells: decompress it, and read text, workbooks, Parquet and Stata."""

import codecs
import csv
import io
import math
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import batched, chain, islice
from pathlib import Path, PurePath
from typing import Any
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
from pyarrow.csv import ConvertOptions, InvalidRow, ParseOptions, ReadOptions, read_csv
lazy import psutil
lazy import pyarrow.parquet as pq
lazy from bs4.dammit import UnicodeDammit
lazy from isal import igzip
lazy from python_calamine import CalamineWorkbook

from peerbeat.errors import InputError
from peerbeat.inputs.files import MAX_BYTES, TABLE_SUFFIXES, is_table_file
from peerbeat.inputs.parsing import format_cell
from peerbeat.messages import format_examples

TOP_ROW_COUNT = 50  # the header is among these
BLOCK_BYTES, MAX_ROW_BYTES = 2**22, 2**24
LABEL_TYPE = pa.dictionary(pa.int32(), pa.string())
_SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "bar"}
# Under a wrong separator, a whole row is one field.
csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_ROW_BYTES))

type Kinds = Mapping[int, str]  # the columns to read, by index: "firm", "text" or "number"
type Opener = Callable[[], AbstractContextManager[Any]]
type Scorer = Callable[[list[str]], tuple[int, int]]


@dataclass
class Source:
    """One table: a file, a sheet, or a member of a zip."""

    label: str
    names: list[str]  # the file's stem and any sheet name, which may name an item or a firm
    format: str
    top_rows: list[list[str]]
    # Given the index of the first data row, yields chunks whose columns are named by their index.
    read_chunks: Callable[[int, Kinds], Iterator[pa.Table]]
    constants: dict[str, str] = field(default_factory=dict)  # columns that the path gives, as in year=2016/
    is_sheet: bool = False
    footnotes: list[int] = field(default_factory=list)  # by block, the count of skipped lines of one cell


def open_sources(path: Path, label: str, score_header: Scorer) -> list[Source]:
    """`score_header` rates a row as the header, which decides a text file's separator."""
    if path.suffix.lower() != ".zip":
        return _open_member(path, None, label, score_header)
    with report_damage(label), zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if is_table_file(PurePath(name), TABLE_SUFFIXES)]
    if not names:
        raise InputError(f"{label} holds no file that ends in {', '.join(TABLE_SUFFIXES)}.")
    return [each for name in names for each in _open_member(path, name, f"{label}/{name}", score_header)]


@contextmanager
def report_damage(label: str) -> Iterator[None]:
    try:
        yield
    except MemoryError, InputError:
        raise
    except Exception as error:  # each format's library has its own many errors for a damaged file
        raise InputError(f"{label} cannot be read ({str(error).strip()[:200]}). Export it again.") from None


def check_memory(label: str, byte_count: int, fix: str) -> None:
    """Past the machine's memory, a library may end the process with no message."""
    total = psutil.virtual_memory().total
    if hasattr(psutil, "RLIMIT_AS") and (limit := psutil.Process().rlimit(psutil.RLIMIT_AS)[0]) > 0:
        total = min(total, limit)
    if byte_count > total:
        raise InputError(
            f"{label} needs about {byte_count / 1e9:.1f} GB of memory, of {total / 1e9:.1f}. {fix}"
        )


def map_ahead[T, R](function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """`map` on two threads, in order, and a bounded number of items ahead of the consumer."""
    with ThreadPoolExecutor(2) as pool:
        yield from pool.map(function, items, buffersize=8)


@contextmanager
def _open_file(path: Path, member: str | None, is_seekable: bool) -> Iterator[Any]:
    if not member and path.suffix.lower() != ".gz":
        with path.open("rb") as file:
            yield file
        return
    with zipfile.Path(path, member).open("rb") if member else igzip.open(path) as stream:
        if is_seekable and len(content := stream.read(MAX_BYTES + 1)) > MAX_BYTES:
            raise InputError(f"{path.name} unpacks to over the limit of 1 GiB. Unpack it first.")
        yield io.BytesIO(content) if is_seekable else stream


def _open_member(path: Path, member: str | None, label: str, score_header: Scorer) -> list[Source]:
    name = PurePath(member or re.sub(r"(?i)\.gz$", "", path.name))
    open_file = partial(_open_file, path, member, True)
    with report_damage(label):
        match name.suffix.lower():
            case ".xlsx" | ".xlsm":
                return _open_workbook(label, name.stem, open_file)
            case ".parquet":
                with open_file() as file:
                    rows = [pq.read_schema(file).names]
                keys = {key: unquote(value) for key, value in re.findall(r"([^/=]+)=([^/]+)/", label)}
                return [Source(label, [name.stem], "Parquet", rows, partial(_read_parquet, open_file), keys)]
            case ".dta":
                # A damaged header makes pandas overflow, which would otherwise only warn.
                with (
                    np.errstate(over="raise"),
                    open_file() as file,
                    pd.read_stata(file, chunksize=1) as stata,
                ):
                    rows = [list(stata.variable_labels())]
                return [Source(label, [name.stem], "a Stata file", rows, partial(_read_stata, open_file))]
        return [_open_text(label, name.stem, partial(_open_file, path, member, False), score_header)]


def _iter_text_blocks(open_file: Opener, label: str) -> Generator[bytes]:
    """The text as UTF-8, in blocks of whole lines."""
    decoder, pending = None, b""
    with open_file() as file:
        while block := file.read(BLOCK_BYTES):
            if not decoder and not block.isascii():
                while block[-1] > 127 and (more := file.read(2)):  # so as to end between characters
                    block += more
                guess = UnicodeDammit(block, user_encodings=["utf-8", "windows-1252", "latin-1"])
                decoder = codecs.getincrementaldecoder(guess.original_encoding or "utf-8")("replace")
            block = decoder.decode(block).lstrip("\ufeff").encode() if decoder else block
            if end := (pending.rfind(b"\n") + 1) or (pending.rfind(b"\r") + 1):
                yield pending[:end]
            if len(pending) - end > MAX_ROW_BYTES:
                raise InputError(f"{label} has a line over the limit of 16 MiB. Is it a table?")
            pending = pending[end:] + block
    yield pending


def _open_text(label: str, stem: str, open_file: Opener, score_header: Scorer) -> Source:
    with closing(_iter_text_blocks(open_file, label)) as blocks:
        lines = next(blocks).splitlines(keepends=True) or [b""]
    if b"\0" in b"".join(lines[:TOP_ROW_COUNT]):
        raise InputError(
            f"{label} is not text. Save it as CSV UTF-8, or correct its name if it is a workbook."
        )
    tops = {}
    for separator in _SEPARATORS:
        reader = csv.reader(map(bytes.decode, lines), delimiter=separator)
        tops[separator] = [(row, reader.line_num) for row in islice(reader, TOP_ROW_COUNT)]
    # The header decides, since titles, names and decimal commas are full of false separators.
    separator = max(tops, key=lambda each: max(score_header(row) for row, _ in tops[each]))
    rows, footnotes = [row for row, _ in tops[separator]], list[int]()
    offsets = [0, *(sum(map(len, lines[:line_count])) for _, line_count in tops[separator])]
    # R's write.table gives the row numbers no header cell, and some exports end rows with a separator.
    header = max(rows, key=score_header)
    body = [row for row in rows[rows.index(header) + 1 :] if len(row) > 1]
    if body and all(len(row) == len(header) + 1 for row in body):
        header.insert(0 if any(row[-1] for row in body) else len(header), "")

    def is_ragged(row: InvalidRow) -> bool:
        # A row pasted in with another separator also has one cell, but it is no footnote.
        is_footnote = row.actual_columns == 1 and max(map(row.text.count, _SEPARATORS)) < len(header) - 1
        return "\n" in row.text or not (is_footnote or not row.text.strip(separator + " \t"))

    def read_chunks(first_row: int, kinds: Kinds) -> Iterator[pa.Table]:
        blocks, unclosed = _iter_text_blocks(open_file, label), b""
        parse = partial(_parse_block, separator, len(header), kinds)
        for block, table, odd_rows in map_ahead(parse, chain([next(blocks)[offsets[first_row] :]], blocks)):
            if unclosed:  # the previous block ended inside a quoted cell
                block, table, odd_rows = parse(unclosed + block)
            if len(unclosed := block if table is None else b"") > MAX_ROW_BYTES:
                break
            if ragged := [
                f"{row.text[:50]!r} has {row.actual_columns}" for row in odd_rows if is_ragged(row)
            ]:
                raise InputError(
                    f"{label}: the header has {len(header)} cells, but the row that starts "
                    f"{format_examples(ragged)}. Put quotes around cells that hold the separator, or export "
                    "the file again if it was cut short."
                )
            footnotes.append(len(odd_rows))
            yield from [] if unclosed else [table]
        if unclosed:
            raise InputError(f'{label} opens a quotation mark (") and never closes it. Export it again.')

    return Source(
        label, [stem], f"{_SEPARATORS[separator]}-separated text", rows, read_chunks, footnotes=footnotes
    )


def _parse_block(separator: str, width: int, kinds: Kinds, block: bytes) -> tuple[bytes, pa.Table, list[Any]]:
    """Return `block`, its table or None if it ends inside a quoted cell, and its rows of another width."""
    sentinel, odd_rows = "\0" + separator * width, list[InvalidRow]()

    def handle_row(row: InvalidRow) -> str:
        odd_rows.append(row)
        return "skip"

    types = {str(index): pa.string() if kind == "number" else LABEL_TYPE for index, kind in kinds.items()}
    content = block + f"\n{sentinel}".encode()
    reading = ReadOptions(column_names=list(map(str, range(width))), use_threads=False, block_size=2**26)
    parsing = ParseOptions(
        delimiter=separator, newlines_in_values=b'"' in block, invalid_row_handler=handle_row
    )
    converting = ConvertOptions(column_types=types, include_columns=list(types), null_values=[""])
    converting.strings_can_be_null, converting.check_utf8 = True, False
    table = read_csv(pa.BufferReader(content), reading, parsing, converting)
    return (block, table, odd_rows[:-1]) if odd_rows and odd_rows[-1].text == sentinel else (block, None, [])


def _convert_cells(values: Iterable[object], kind: str) -> pa.Array:
    """A column that mixes text with stored numbers, as text. 1.5 becomes 15e-1, under any decimal mark."""

    def format_value(value: object) -> str | None:
        if kind == "number" and isinstance(value, float) and math.isfinite(value):
            digits, exponent = f"{value:.16e}".split("e")
            return f"{digits.replace('.', '')}e{int(exponent) - 16}"
        return format_cell(value) or None

    return pa.array(map(format_value, values), pa.string())


def _open_workbook(label: str, stem: str, open_file: Opener) -> list[Source]:
    with open_file() as file, zipfile.ZipFile(file) as archive:
        if (byte_count := sum(member.file_size for member in archive.infolist())) > MAX_BYTES:
            raise InputError(f"{label} unpacks to over the limit of 1 GiB. Save it as CSV.")
        check_memory(label, 8 * byte_count, "Save it as CSV.")
        file.seek(0)
        with CalamineWorkbook.from_filelike(file) as book:
            sheets = {
                name: book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
            }

    def read_chunks(sheet: Any, first_row: int, kinds: Kinds) -> Iterator[pa.Table]:
        for rows in batched(islice(sheet.iter_rows(), first_row, None), 10_000, strict=False):
            yield pa.table({str(i): _convert_cells((row[i] for row in rows), kinds[i]) for i in kinds})

    sources = []
    for name, sheet in sheets.items():
        top = islice(sheet.iter_rows(), TOP_ROW_COUNT) if sheet.height else [[]]
        rows = [list(map(format_cell, row)) for row in top]
        title, names = (f"{label}, sheet {name}", [name, stem]) if len(sheets) > 1 else (label, [stem, name])
        sources.append(Source(title, names, "a workbook", rows, partial(read_chunks, sheet), is_sheet=True))
    return sources


def _read_parquet(open_file: Opener, _: int, kinds: Kinds) -> Iterator[pa.Table]:
    pa.array(pd.PeriodIndex([], freq="D"))  # registers pandas' period type, or it would be read as integers
    with open_file() as file, pq.ParquetFile(file) as parquet:
        names = {str(index): parquet.schema_arrow.names[index] for index in kinds}
        for batch in parquet.iter_batches(2**18, columns=list(names.values())):
            columns = {index: batch[name] for index, name in names.items()}
            for index in [index for index, column in columns.items() if hasattr(column.type, "freq")]:
                columns[index] = pa.array(columns[index].to_pandas().dt.end_time.dt.normalize())
            yield pa.table(columns)


def _read_stata(open_file: Opener, _: int, kinds: Kinds) -> Iterator[pa.Table]:
    """pandas refuses repeated value labels, so they are applied here."""
    with open_file() as file, pd.read_stata(file, chunksize=20_000, convert_categoricals=False) as stata:
        label_sets = stata.value_labels()
        for chunk in stata:
            columns = {str(index): pa.array(chunk.iloc[:, index]) for index in kinds}
            for index, kind in kinds.items():
                # pandas has no public map from a variable to its set of labels.
                if labels := label_sets.get(stata._lbllist[index]):
                    counts = Counter(labels.values() if kind == "firm" else ())  # namesakes stay two firms
                    labels = {key: text + f" ({key})" * (counts[text] > 1) for key, text in labels.items()}
                    columns[str(index)] = _convert_cells(
                        (labels.get(x, x) for x in chunk.iloc[:, index]), kind
                    )
            yield pa.table(columns)
