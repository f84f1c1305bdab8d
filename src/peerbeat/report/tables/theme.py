"""The structure that every table shares."""

from collections.abc import Callable
from functools import wraps
from typing import Any

import pandas as pd
from great_tables import GT

from peerbeat.analysis.results import Study
from peerbeat.errors import InsufficientDataError
from peerbeat.report.formats import SIMULATED

# By heading, or by a spanner and a heading: the function that formats a cell, then its argument columns.
Columns = dict[str | tuple[str, str], tuple[Any, ...]]


class Table(GT):
    """A great-tables table that keeps its numbers and its formatted text, for export."""

    numbers: pd.DataFrame
    headings: list[tuple[str, str]]  # spanner and heading; most columns have no spanner
    cells: list[list[str]]
    group_headings: dict[int, str]  # by the index of each group's first row
    text_columns: int
    note: str


def build_table(numbers: pd.DataFrame, columns: Columns, study: Study | None = None, note: str = "") -> Table:
    """Format `numbers`, as in `{"Step": (str, "step"), "Range": (format_range, "low", "high")}`.

    The leading columns that `str` formats align left. A column named `group` gives headings over its rows.
    Pass the `study` if the numbers come from its panel, so that simulated ones are marked.
    """
    headings = [("", heading) if isinstance(heading, str) else heading for heading in columns]
    cells = [
        [format_cell(*(row[name] for name in names)) for format_cell, *names in columns.values()]
        for row in numbers.to_dict("records")
    ]
    labels: dict[str, Any] = {f"column{index}": heading for index, (_, heading) in enumerate(headings)}
    text_count = [*(column[0] is str for column in columns.values()), False].index(False)
    frame = pd.DataFrame(cells, columns=list(labels), dtype=object)
    frame = frame.join(numbers.filter(["group"]).reset_index(drop=True))
    table = Table(frame, groupname_col="group" if "group" in frame else None, id="table", auto_align=False)
    table = table.cols_label(labels).cols_align("right").cols_align("left", list(labels)[:text_count])
    table = table.tab_options(quarto_disable_processing=True)
    for spanner in dict.fromkeys(spanner for spanner, _ in headings if spanner):
        table = table.tab_spanner(
            spanner, [index for index, pair in enumerate(headings) if pair[0] == spanner]
        )
    if note := f"{note} {SIMULATED if study and study.provenance.simulated else ''}".strip():
        table = table.tab_source_note(note)
    table.numbers, table.headings, table.cells = numbers, headings, cells
    table.group_headings = frame["group"].drop_duplicates().to_dict() if "group" in frame else {}
    table.text_columns, table.note = text_count, note
    return table


def handle_insufficient_data(build: Callable[[Study], Table]) -> Callable[[Study], Table]:
    """If the data cannot support the table, give the reason instead."""

    @wraps(build)
    def build_or_explain(study: Study) -> Table:
        try:
            return build(study)
        except InsufficientDataError as reason:
            return build_table(pd.DataFrame({"reason": [str(reason)]}), {"Not shown": (str, "reason")})

    return build_or_explain
