"""`peerbeat export`: the study's rows, tables and figures as files, with no Quarto."""

import inspect
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import Any

from peerbeat.analysis.results import Study
from peerbeat.paths import RECORD
from peerbeat.report import downloads, figures, tables
from peerbeat.report.downloads import escape_spreadsheet_formulas, write_csv
from peerbeat.report.tables.latex import format_tabular

# By key of results.json, the prefixes of the tables and figures that an edition without it leaves out.
_OPTIONAL = frozendict(
    record=["record_"],
    changes=["attribution", "headline_changes", "restatements", "largest_restatements"],
    track_record=["track_record"],
)


def write_export(study: Study, directory: Path) -> None:
    """Fill the empty `directory`."""
    for name in ("tables", "figures"):
        (directory / name).mkdir()
    # Arrow releases the GIL, so this thread can draw while another writes the rows.
    with ThreadPoolExecutor(1) as background:
        rows = background.submit(_write_rows, study, directory)
        for name, table in _build_members(tables, study):
            numbers = table.numbers.assign(note=table.note) if table.note else table.numbers
            write_csv(escape_spreadsheet_formulas(numbers), directory / "tables" / f"{name}.csv")
            (directory / "tables" / f"{name}.tex").write_text(format_tabular(table), "utf-8")
        for name, chart in _build_members(figures, study):
            chart.savefig(directory / "figures" / f"{name}.pdf", metadata={"CreationDate": None})
    rows.result()
    if study.record:
        terms = [(RECORD / name).read_text("utf-8") for name in ("README.md", "LICENSE")]
        scope = "The files named record_*, and `record` in results.json, derive from the data below.\n"
        (directory / "record-LICENSE.txt").write_text("\n".join([scope, *terms]), "utf-8")


def _build_members(module: ModuleType, study: Study) -> Iterator[tuple[str, Any]]:
    """Every table or figure of this edition, by name."""
    omitted = tuple(name for key, names in _OPTIONAL.items() if not study.results.get(key) for name in names)
    for name, build in inspect.getmembers(module, inspect.isfunction):
        if not name.startswith(omitted):
            yield name, build(study) if inspect.signature(build).parameters else build()


def _write_rows(study: Study, directory: Path) -> None:
    downloads.write_downloads(study, directory)
    downloads.write_data(study, directory)
    for name, rows in {"sample.csv": study.sample, "holdings.csv": study.holdings}.items():
        write_csv(downloads.mark_simulated(study, escape_spreadsheet_formulas(rows)), directory / name)
