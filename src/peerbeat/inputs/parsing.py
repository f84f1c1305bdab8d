"""Parse cells as people write them: labels, numbers such as (1.234,5), and dates such as 2016q4."""

import re
import unicodedata
from calendar import monthrange
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from datetime import date
from decimal import Decimal
from functools import lru_cache
from string import ascii_letters
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from peerbeat.messages import replace_control_characters

type Array = NDArray[Any]

# Compared in lower case. None of these is missing in a firm's identifier: NA is a ticker.
MISSING = ("", "na", "nan", "n/a", "n.a.", "#n/a", "null", "<na>", ".", "-", "--", "–", "—")
# Compared as written, and counted: CRSP's letters, and the .a to .z of Stata and SAS.
_LETTER_CODES = (*"ABCEPST", *(f".{letter}" for letter in ascii_letters))
# A spreadsheet's errors in any language, Bloomberg's "#N/A Field Not Applicable", and Datastream's "$$ER: …".
_ERROR_TEXT = r"^(#(N/[AD].*|ERROR|\D.*[!?])|\$\$ER:.*)$"
_NUMERIC_CODES = [-float("9" * digits + end) for digits in range(2, 16) for end in ("", ".9", ".99", ".999")]
_NUMERIC_CODES += [-float(digit * digits) for digit in "678" for digits in range(4, 10)]
_NUMERIC_CODES += [float("9" * digits) for digits in range(4, 16)] + [999.9, 999.99, 9999.99]
_PLAIN_NUMBER = re.compile(r"-?\d+([.,]\d+)?")
_MARKS = {"point": (".", ","), "comma": (",", ".")}  # the decimal mark, then the thousands separator
_PADDING = " \t\u00a0\u202f\u2009$€£"
_GROUPING = " \u00a0\u202f\u2009'’"  # thousands separators that are never decimal marks
_NUMBER = r"^[-+]?((\d+|[1-9]\d{{0,2}}([{1}{2}]\d{{3}})+)([{0}]\d*)?|[{0}]\d+)([eE][-+]?\d+)?%?$"
_NUMBER_PATTERNS = {name: _NUMBER.format(*marks, _GROUPING) for name, marks in _MARKS.items()}

# A date is the integer yyyymmdd, with 00 for the parts that it does not give, or one of these.
NO_DATE, INVALID_DATE, AMBIGUOUS_DATE = 0, -1, -2
_YEAR = re.compile(r"(?:fy ?)?([12])[,.\s'’]?(\d{3})(?:[.,]0+)?")
_QUARTER = re.compile(r"(\d{4})\W?[qt]([1-4])|(?:[qt]([1-4])|([1-4])[qt])\W?(\d{4})")
_MONTH = re.compile(r"(\d{4})(?:m|(?=\d\d$))(0?[1-9]|1[0-2])")
_DAY_AND_MONTH = re.compile(r"(\d\d?)[-/. ](\d\d?)[-/. ](\d{4}|\d\d)\b")
_SHORT_YEAR = re.compile(r"^((?:\d\d?[-/. ]){2}|(?:\d\d?[-/ ]?)?[a-z]{3,9}[-/ ]?)(\d\d)(?=$| \d\d?:)")
_SPANISH_MONTHS = {"ene": "jan", "abr": "apr", "ago": "aug", "dic": "dec"}


def flag_changes(values: Array) -> Array:
    """Whether each value differs from the one before. The first does."""
    return np.append(True, values[1:] != values[:-1])[: len(values)]


def format_cell(value: object) -> str:
    """As trimmed text. A stored 7.0 is "7", and Excel stores the ticker TRUE as a Boolean."""
    match value:
        case str():  # macOS may store é as two characters
            return " ".join(unicodedata.normalize("NFC", replace_control_characters(value)).split())
        case bool():
            return str(value).upper()
        case float() | Decimal():
            return np.format_float_positional(float(value), trim="-") if np.isfinite(float(value)) else ""
        case bytes():
            return format_cell(value.decode(errors="replace"))
    return "" if value is None else str(value)


def format_identifier(value: object) -> str:
    """An identifier that passed through a column of floats is written 10001.0."""
    text = unicodedata.normalize("NFKC", format_cell(value))
    return text[:-2] if text.endswith(".0") and text[:-2].isdigit() else text


def parse_labels(
    cells: pa.ChunkedArray, format_label: Callable[[object], str] = format_cell
) -> pd.Categorical:
    """The categories are in order of first appearance. An empty cell is missing."""
    encoded = pc.dictionary_encode(cells.cast("string") if cells.type == "null" else cells).combine_chunks()
    labels = np.array([format_label(value) or None for value in encoded.dictionary.to_pylist()], object)
    codes, categories = pd.factorize(labels)
    codes = np.append(codes, -1).astype(np.int32).take(encoded.indices.fill_null(len(labels)))
    return pd.Categorical.from_codes(codes, pd.Index(categories, "str"), validate=False)


def map_categories(labels: pd.Series, replacements: Iterable[str | None]) -> pd.Series:
    """Replace each category. Equal replacements merge, None is missing, and the result is sorted."""
    mapped = pd.Categorical(pd.array(list(replacements), "str"))
    codes = np.append(mapped.codes, np.int8(-1)).take(labels.cat.codes)
    return pd.Series(pd.Categorical.from_codes(codes, dtype=mapped.dtype, validate=False), labels.index)


def detect_decimal_mark(columns: Iterable[pa.ChunkedArray]) -> str | None:
    """Either "point" or "comma": one 12.5 or 1,234,567 settles what 1,234 is. None with no evidence."""
    texts = [column for column in columns if column.type == pa.string()]
    for start in range(0, len(texts[0]) if texts else 0, 2000):
        sample = pa.chunked_array([chunk for text in texts for chunk in text.slice(start, 2000).chunks])
        cells = _normalize_sign(sample.filter(pc.match_substring_regex(sample, "[.,]")))
        point, comma = (
            len(cells.filter(pc.match_substring_regex(cells, x))) for x in _NUMBER_PATTERNS.values()
        )
        if point != comma:
            return "point" if point > comma else "comma"
    return None


def flag_ambiguous_numbers(cells: pa.ChunkedArray, marks: str) -> Array:
    """The cells, such as 1,234, in which one of `marks` could separate decimals or thousands."""
    if cells.type != pa.string():
        return np.zeros(len(cells), bool)
    return pc.match_substring_regex(cells, rf"\d[{marks}]\d{{3}}\D*$").fill_null(False).to_numpy()


def parse_numbers(
    cells: pa.ChunkedArray, decimal: str, codes: Sequence[str]
) -> tuple[Array, Array, Counter[str]]:
    """Return the values, which cells are not numbers, and how often each code for no value occurs."""
    values, is_invalid, counts = np.empty(len(cells)), np.zeros(len(cells), bool), Counter[str]()
    is_stored = str(cells.type).startswith(("double", "float", "halffloat", "int", "uint", "decimal"))
    words = [code for code in codes if not _PLAIN_NUMBER.fullmatch(code)]  # see `mask_numeric_codes`
    absent, start = pa.array([*_LETTER_CODES, *words, *MISSING, *map(str.upper, MISSING)]), 0
    has_codes = bool(words)
    for chunk in cells.chunks:
        rows, start = slice(start, start + len(chunk)), start + len(chunk)
        # Most cells need no cleaning, and a direct cast is several times faster.
        if is_stored:
            numbers = chunk.cast(pa.float64(), safe=False)
        elif has_codes or (numbers := _cast_plain_numbers(chunk.cast(pa.string()), decimal)) is None:
            has_codes, text = True, chunk.cast(pa.string())
            text = _mask_text(text, pc.is_in(text, absent), counts)
            if (numbers := _cast_plain_numbers(text, decimal)) is None:
                text = pc.utf8_trim_whitespace(text)
                text = _mask_text(text, pc.is_in(text, absent), counts)
                text = _mask_text(text, pc.match_substring_regex(text, _ERROR_TEXT), counts)
                numbers, is_invalid[rows] = _parse_formatted_numbers(text, decimal)
        values[rows] = numbers.to_numpy(zero_copy_only=False)
    values[np.isinf(values)] = np.nan
    return values, is_invalid, counts


def _mask_text(text: pa.Array, is_code: pa.Array, counts: Counter[str]) -> pa.Array:
    if not is_code.true_count:
        return text
    for row in pc.utf8_slice_codeunits(text.filter(is_code), 0, 10).value_counts().to_pylist():
        counts[row["values"]] += row["counts"] * (row["values"].lower() not in MISSING)
    return pc.if_else(is_code, None, text)


def _cast_plain_numbers(text: pa.Array, decimal: str) -> pa.Array | None:
    if decimal == "comma" and pc.match_substring(text, ".").true_count:
        return None
    try:
        return (pc.replace_substring(text, ",", ".") if decimal == "comma" else text).cast(pa.float64())
    except pa.ArrowInvalid:
        return None


def _parse_formatted_numbers(text: pa.Array, decimal: str) -> tuple[pa.Array, Array]:
    mark, group = _MARKS[decimal]
    text = _normalize_sign(text)
    is_number = pc.match_substring_regex(text, _NUMBER_PATTERNS[decimal])
    is_missing = pc.is_in(pc.ascii_lower(text), pa.array([*MISSING, "inf", "-inf"]))
    is_invalid = pc.invert(pc.or_(is_number, is_missing)).fill_null(False).to_numpy(zero_copy_only=False)
    digits = pc.replace_substring_regex(pc.if_else(is_number, text, None), f"[{group}{_GROUPING}%]", "")
    numbers = pc.replace_substring(digits, mark, ".").cast(pa.float64())
    return pc.if_else(pc.ends_with(text, "%"), pc.divide(numbers, 100), numbers), is_invalid


def _normalize_sign(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """Without padding or currency signs, and with a leading minus for every way of writing a negative."""
    negative = rf"^\([{_PADDING}]*(.+?)[{_PADDING}]*\)$|^(?:−|–|-[{_PADDING}])[{_PADDING}]*(.+)$|^(.*\d)-$"
    return pc.replace_substring_regex(pc.utf8_trim(text, _PADDING), negative, r"-\1\2\3")


def mask_numeric_codes(values: Array, listed: Sequence[str], exempt: Sequence[object]) -> Counter[str]:
    """Set the codes for no value, other than the `exempt` ones, to NaN in place, and count them.

    A loss may be −99, so a code that is not `listed` must be far commoner than any value near it.
    """
    certain = [float(code.replace(",", ".")) for code in listed if _PLAIN_NUMBER.fullmatch(code)]
    low, high = np.fmin.reduce(values, initial=np.inf), np.fmax.reduce(values, initial=-np.inf)
    counts = Counter[str]()
    for code in (code for code in (*certain, *_NUMERIC_CODES) if code not in exempt):
        forms = [form for form in {code, float(np.float32(code))} if low <= form <= high]  # Stata has float32
        if not forms or not (count := np.count_nonzero(is_code := np.isin(values, forms))):
            continue
        near = values[(np.abs(values - code) < abs(code) / 10) & ~is_code]
        if code in certain or count >= 2 + 3 * np.unique(near, return_counts=True)[1].max(initial=0):
            counts[f"{code:.15g}"], values[is_code] = int(count), np.nan
    return counts


def convert_dates(dates: Array, digit_count: int, as_text: bool) -> Array | pd.Categorical:
    """The end of each date's period, as yyyy, yyyymm or yyyymmdd, or as ISO text of as many digits."""
    codes, distinct = pd.factorize(dates)
    ends = []
    for value in distinct.clip(0).tolist():
        year, month = value // 10_000, value // 100 % 100 or 12
        day = value % 100 or monthrange(year, month)[1]
        ends.append([f"{year}", f"{month:02}", f"{day:02}"][: digit_count // 2 - 1] if year else [])
    if as_text:
        return pd.Categorical(list(map("-".join, ends))).take(codes)
    return np.array([float("".join(parts) or "nan") for parts in ends]).take(codes)


class DateParser:
    """Parses one table's dates, batch by batch. One 31/12 settles what 01/02 is in all that follow."""

    def __init__(self, order: str | None, is_annual: bool) -> None:
        self.order, self.is_annual = order, is_annual
        self.dates: dict[str, int] = {}

    def parse_dates(self, labels: pd.Categorical) -> Array:
        """In an annual table, early January ends the year before, as in a year of 53 weeks."""
        distinct = labels.categories.tolist()
        if not self.dates.keys() >= set(distinct):
            self.dates = self._parse_distinct([*self.dates, *distinct])
        dates = np.array([*map(self.dates.get, distinct), NO_DATE], np.int32)
        if self.is_annual and (dates[dates > 0] % 100 > 1).any():
            is_early = (dates % 10_000 > 100) & (dates % 10_000 <= 107)
            dates = np.where(is_early, (dates // 10_000 - 1) * 10_000 + 1231, dates)
        elif not self.is_annual:  # a year alone dates no price
            dates[(dates > 0) & (dates % 10_000 == 0)] = INVALID_DATE
        return dates.take(labels.codes)

    def _parse_distinct(self, labels: list[str]) -> dict[str, int]:
        pairs = {label: (int(m[1]), int(m[2])) for label in labels if (m := _DAY_AND_MONTH.match(label))}
        first, second = (max((pair[index] for pair in pairs.values()), default=0) for index in (0, 1))
        is_settled = self.order or (first > 12) != (second > 12)
        is_day_first = self.order == "day_first" if self.order else first > 12 or first == 1
        dates = {label: parse_date(label, is_day_first) for label in labels}
        for label, pair in pairs.items():
            if self.is_annual and max(pair) > 12:
                dates[label] = parse_date(label, pair[0] > 12)
            # In an annual table only the year must be certain.
            is_decisive = min(pair) == 1 and max(pair) <= 7 and min(first, second) > 1
            if not is_settled and pair[0] != pair[1] and (is_decisive or not self.is_annual):
                dates[label] = AMBIGUOUS_DATE
        # A two-digit year is safe only where days reach a month's end: 16/12/31 could be 2016 or 1931.
        days = {
            label: day % 100 for label, day in dates.items() if day > 0 and str(day // 10_000) not in label
        }
        if not self.order and max(days.values(), default=0) < 28:
            dates |= {label: INVALID_DATE for label, day in days.items() if day}
        return dates


@lru_cache(maxsize=2**16)
def parse_date(label: str, is_day_first: bool = False) -> int:
    """A label with no digit, such as a unit under the header, is no date."""
    text, this_year = label.lower(), date.today().year
    if not re.search(r"\d", text):
        return NO_DATE
    text = _SHORT_YEAR.sub(lambda match: f"{match[1]}{this_year - (this_year - int(match[2])) % 100}", text)
    text = re.sub(r"(?<![a-z])(ene|abr|ago|dic)(?![a-z])", lambda match: _SPANISH_MONTHS[match[0]], text)
    try:
        if match := _YEAR.fullmatch(text):
            year, month, day = int(match[1] + match[2]), 0, 0
        elif match := _QUARTER.fullmatch(text):
            year, month, day = int(match[1] or match[5]), 3 * int(match[2] or match[3] or match[4]), 0
        elif match := _MONTH.fullmatch(text):
            year, month, day = int(match[1]), int(match[2]), 0
        elif match := _DAY_AND_MONTH.match(text):
            day, month = (int(match[index]) for index in ((1, 2) if is_day_first else (2, 1)))
            year = date(int(match[3]), month, day).year
        elif re.fullmatch(r"\d{1,7}([.,]\d+)?|.*(?<![a-z])[qt][1-4]?(?![a-z\d]).*", text):
            return INVALID_DATE  # such as Excel's date serials
        else:
            moment = pd.Timestamp(re.sub(r"(?<=\d{8})\.0$", "", text.upper()))
            has_day = len(re.findall(r"\d{1,4}|[a-z]+", text)) > 2 or text[:8].isdigit()
            year, month, day = moment.year, moment.month, moment.day * has_day
            year -= 100 * (year > this_year and str(year) not in text)
    except ValueError, OverflowError:
        return INVALID_DATE
    return year * 10_000 + month * 100 + day if 1800 <= year < 2200 else INVALID_DATE
