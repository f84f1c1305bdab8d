"""Support for `where`: the form of its dates, and whether it deletes the returns of firms that were held."""

import re
from collections import defaultdict

import numpy as np
import pandas as pd

from peerbeat.formulas import Formula
from peerbeat.inputs.parsing import Array

YEAR_LIMIT = 10_000  # a key is a firm's code times this, plus the year
_KEPT, _AMOUNT = "`kept`", "`amount`"


def count_date_digits(where: Formula, name: str, values: pd.DataFrame) -> int:
    """4, 6 or 8, as `where` compares the date `name` with years, months or days. 0 leaves it as written."""
    literals, others = where.list_comparands(name)
    if name in where.text_names:
        is_iso = not others and all(re.fullmatch(r"\d{4}(-\d\d){0,2}", text) for text in literals)
        return max(len(text.replace("-", "")) for text in literals) if is_iso else 0
    numbers = pd.Series([*literals, *values.filter(others).median()], dtype=float).dropna()
    lengths = {len(f"{number:.0f}") for number in numbers}
    if len(lengths) > 1 and lengths <= {4, 6, 8}:
        raise where.make_error(f"compares `{name}` with dates of several forms. Write each as 20151231")
    return 4 if max(lengths, default=0) <= 4 else max(lengths) * (lengths in ({6}, {8}))


class FilterLog:
    """Over all files and batches, the keys that `where` kept, and those that one cause alone removed."""

    def __init__(self) -> None:
        self._keys: defaultdict[str, list[Array]] = defaultdict(list)

    def filter_rows(
        self,
        where: Formula,
        values: pd.DataFrame,
        amounts: list[str],
        keys: Array,
        is_year_end: Array,
        has_return: Array,
    ) -> Array:
        """Flag the rows that meet `where`. `amounts` are the columns of `values` that are no codes.

        A year's last row says whether a code keeps the year. An amount may remove a return on any date.
        """
        failures: dict[str, Array] = {}
        for names, is_met in where.evaluate_terms(values):
            cause = _AMOUNT if set(names) & set(amounts) else ",".join(sorted(names))
            failures[cause] = failures.get(cause, False) | ~is_met.to_numpy()
        failure_count = np.sum(list(failures.values()), axis=0)
        self._keys[_KEPT].append(pd.unique(keys[(failure_count == 0) & is_year_end]))
        for cause, has_failed in failures.items():
            has_data = values[amounts].fillna(0).any(axis=1).to_numpy() if cause == _AMOUNT else has_return
            self._keys[cause].append(pd.unique(keys[has_failed & (failure_count == 1) & has_data]))
        return failure_count == 0

    def count_firm_years(self) -> tuple[int, int, int]:
        """Firm-years: those kept, later ones removed for an amount, and next ones removed for a code."""
        keys = {cause: np.unique(np.concatenate(parts)) for cause, parts in self._keys.items()}
        if not len(kept := keys.pop(_KEPT, np.zeros(0))):
            return 0, 0, 0
        removed, code_count = keys.pop(_AMOUNT, kept[:0]), 0
        previous = kept[np.searchsorted(kept, removed) - 1]
        is_later = (previous < removed) & (previous // YEAR_LIMIT == removed // YEAR_LIMIT)
        held_counts = pd.Series(kept % YEAR_LIMIT + 1).value_counts()
        for removed in keys.values():
            # A code that selects among a year's rows, such as the quarter, removes no year.
            if (is_kept := np.isin(removed, kept)).sum() < len(removed) / 2:
                exits = removed[np.isin(removed - 1, kept) & ~is_kept]
                counts = pd.Series(exits % YEAR_LIMIT).value_counts()
                # A year in which most firms are removed is the end of the sample.
                code_count += counts[counts < held_counts[counts.index] / 2].sum()
        return len(kept), int(is_later.sum()), int(code_count)
