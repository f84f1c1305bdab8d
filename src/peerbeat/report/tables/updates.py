"""Tables of the latest ranking, and of what changed since an earlier snapshot."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from peerbeat.analysis.results import Study, require_changes, require_result, require_track_record
from peerbeat.errors import InsufficientDataError
from peerbeat.report.formats import UNDEFINED, count, format_exact, format_verdict, number, percent, points
from peerbeat.report.tables.theme import Columns, Table, build_table, handle_insufficient_data

LISTED_FIRM_COUNT = 5  # at each end of the ranking
HEADLINES: frozendict[str, tuple[str, Callable[[Any], str]]] = frozendict(
    {
        "audit.verdict": ("Verdict", format_verdict),
        "audit.spread.mean": ("Audited spread", points),
        "audit.spread.low": ("Its lower 95% limit", points),
        "audit.spread.high": ("Its upper 95% limit", points),
        "baseline.auc": ("Part I’s test AUC", number),
        "baseline.n": ("Part I’s firm-years", count),
        "data.firms": ("Firms", count),
        "data.last_year": ("Last year", str),
    }
)


@handle_insufficient_data
def ranking(study: Study) -> Table:
    result, labels = require_result(study.ranking), study.settings.labels
    rows = result.scores[["firm", "industry", "probability"]].join(result.contributions.add_prefix("from_"))
    size = min(LISTED_FIRM_COUNT, (len(rows) + 1) // 2)
    rows = pd.concat([rows.head(size).assign(group="Top"), rows.tail(size).assign(group="Bottom")])
    names = study.provenance.firm_names
    rows["firm"] = [f"{names[firm]} ({firm})" if firm in names else firm for firm in rows["firm"]]
    columns: Columns = {"Firm": (str, "firm"), "Industry": (str, "industry")}
    columns |= {("Contribution", label): (number, f"from_{name}") for name, label in labels.items()}
    if not study.settings.has_score_only:
        columns["Probability"] = (percent, "probability")
    return build_table(rows, columns, study)


@handle_insufficient_data
def headline_changes(study: Study) -> Table:
    pairs, formatters = require_changes(study)["headlines"], dict(HEADLINES.values())
    rows = pd.DataFrame([{"measure": HEADLINES[key][0], **pairs[key]} for key in HEADLINES], dtype=object)

    def format_value(measure: str, value: object) -> str:
        return UNDEFINED if value is None else formatters[measure](value)

    values: Columns = {side.title(): (format_value, "measure", side) for side in ("before", "after")}
    return build_table(rows, {"Measure": (str, "measure"), **values}, study)


@handle_insufficient_data
def restatements(study: Study) -> Table:
    if not (rows := require_changes(study)["restated_columns"]):
        raise InsufficientDataError("No value has changed.")
    counts: Columns = {kind.title(): (count, kind) for kind in ("restated", "filled", "blanked")}
    return build_table(pd.DataFrame(rows), {"Column": (str, "column"), **counts}, study)


@handle_insufficient_data
def largest_restatements(study: Study) -> Table:
    if not (rows := require_changes(study)["largest_restatements"]):
        raise InsufficientDataError("No value was restated.")
    columns: Columns = {name.title(): (str, name) for name in ("firm", "year", "column")}
    columns |= {side.title(): (format_exact, side) for side in ("before", "after")}
    return build_table(pd.DataFrame(rows), columns, study)


@handle_insufficient_data
def track_record(study: Study) -> Table:
    rows = require_track_record(study)
    rows["missing_firms"] = rows["missing_firms"].map(len)
    columns: Columns = {
        "Accounts": (str, "year"),
        ("Spread", "Published"): (lambda spread: "pending" if pd.isna(spread) else points(spread), "spread"),
        ("Spread", "Backtest"): (lambda spread: "" if pd.isna(spread) else points(spread), "backtest_spread"),
        "AUC": (lambda auc: "" if pd.isna(auc) else number(auc), "auc"),
        "Firms": (count, "n"),
        "Missing": (count, "missing_firms"),
        "Snapshot": (str, "snapshot"),
    }
    return build_table(rows, columns, study)
