"""The data files that a site or an export offers, written so that a spreadsheet cannot run their text."""

import codecs
import json
import shutil
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from peerbeat.analysis.results import Study, format_json
from peerbeat.paths import SMARKET
from peerbeat.stats.signals import flag_universe
lazy from peerbeat.report.figures.theme import warn_missing_glyphs


def write_downloads(study: Study, directory: Path) -> None:
    """Write results.json and scores.csv, which every render and export has."""
    if not (labels := "".join([*study.settings.labels.values(), *study.settings.extra_signals])).isascii():
        warn_missing_glyphs(labels)
    (directory / "results.json").write_text(format_json(study.results), encoding="utf-8")
    # pandas quotes only where it must, and a reader of this file may rely on that.
    scores = build_scores_table(study)
    scores.to_csv(directory / "scores.csv", index=False, encoding="utf-8-sig", lineterminator="\n")


def build_scores_table(study: Study) -> pd.DataFrame:
    columns = ["firm", "industry", "probability", "quintile", "rank", "year", *study.settings.names]
    scores = study.ranking.scores if study.ranking else pd.DataFrame(columns=columns, dtype="str")
    names = scores["firm"].map(study.provenance.firm_names).astype("str")
    scores = scores.assign(
        verdict=study.audit.verdict, **{"firm_name" if "name" in scores else "name": names}
    )
    return mark_simulated(study, escape_spreadsheet_formulas(scores).round({"probability": 6, "rank": 6}))


def write_ranking_script(study: Study, directory: Path) -> None:
    """The data for theme/web/ranking.js. A script, since a page opened from disk cannot fetch JSON."""
    if not (ranking := study.ranking):
        return
    names, rows = study.provenance.firm_names, ranking.scores.join(ranking.positions)
    rows = rows[["firm", "industry", "position", "industry_size", "quintile", "probability"]].round(6)
    data = {
        "year": ranking.year,
        "isSimulated": study.provenance.simulated,
        "signals": list(study.settings.labels.values()),
        "ranked": rows.to_dict("list")
        | {"contributions": ranking.contributions.round(6).to_numpy().tolist()},
        "unranked": list(ranking.exclusions.items()),
        "names": [names.get(firm, "") for firm in (*rows["firm"], *ranking.exclusions.index)],
    }
    (directory / "ranking-data.js").write_text(f"window.rankingData = {json.dumps(data)};\n")


def mark_simulated(study: Study, rows: pd.DataFrame) -> pd.DataFrame:
    return rows.assign(data="simulated") if study.provenance.simulated else rows


def write_data(study: Study, directory: Path) -> None:
    """The files that the notebook reads: the panel as it was read, in the course's layout."""
    panel, provenance, differences = study.panel, study.provenance, study.course_differences
    keys = ["firm", "year", "industry"] if differences.industries_change else ["firm", "year"]
    rows = escape_spreadsheet_formulas(panel[[*keys, *differences.items]])
    if study.settings.universe:  # its condition may use columns that the two files lack
        rows["in_universe"] = flag_universe(panel, study.settings.universe).astype(int)
    last_rows = panel.drop_duplicates("firm", keep="last")
    firms = escape_spreadsheet_formulas(last_rows[["firm", "industry", "status"]].astype("str"))
    is_dashed = last_rows["firm"].isin(provenance.dashed_firms) & last_rows["industry"].isna()
    firms.loc[is_dashed, "industry"] = "-"
    firms = firms.rename(columns={"firm": "empresa", "industry": "naics1"})
    # The mark is inside each file, so that a copy cannot pass for real data.
    mark = {"simulated_premium": provenance.planted_premium} if provenance.simulated else {}
    write_csv(rows.assign(**mark), directory / "usdata.csv", prefix=b"")
    write_csv(firms.assign(**mark), directory / "usfirms.csv", prefix=b"")
    write_smarket(directory)


def write_smarket(directory: Path) -> None:
    shutil.copyfile(SMARKET, directory / "Smarket.csv")
    shutil.copyfile(SMARKET.with_name("LICENSE"), directory / "Smarket-LICENSE.txt")


def write_csv(frame: pd.DataFrame, path: Path, prefix: bytes = codecs.BOM_UTF8) -> None:
    """The default `prefix`, a byte-order mark, tells Excel that the text is UTF-8."""
    with path.open("wb") as file:
        file.write(prefix)
        pyarrow.csv.write_csv(pa.Table.from_pandas(frame, preserve_index=False), file)


def escape_spreadsheet_formulas(frame: pd.DataFrame) -> pd.DataFrame:
    def escape_cell(cell: object) -> str:
        return f"'{cell}" if str(cell).lstrip().startswith(("=", "+", "-", "@")) else str(cell)

    texts = frame.select_dtypes(exclude=["number", "bool"])
    return frame.assign(**{name: text.map(escape_cell, na_action="ignore") for name, text in texts.items()})
