"""The latest ranking, what changed since an earlier snapshot, and the track record of earlier rankings.

The last two are built as they appear in results.json, from which a snapshot can show them again.
"""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from peerbeat.analysis.audit import get_audited_settings, run_final_step, score_latest_year
from peerbeat.analysis.results import Audit, Ranking, compute_if_supported
from peerbeat.checks.coverage import align_panels
from peerbeat.dataset import EXTRA_PREFIX, Dataset
from peerbeat.formulas import Formula
from peerbeat.schema import BOOKKEEPING, OMITTED_IF_BLANK, PANEL, get_canonical_name
from peerbeat.settings import OBSERVED_SHARE, Settings
from peerbeat.stats import returns
from peerbeat.stats.model import compute_auc
from peerbeat.stats.pipeline import Pipeline
from peerbeat.stats.portfolios import LONG, SHORT, impute_returns
from peerbeat.stats.sample import KEY_COLUMNS, flag_investable, is_complete, label_winners

LISTED_RESTATEMENT_COUNT = 5
SCORE_DTYPES = frozendict(industry="category", year=int, quintile=int, rank=float)


def build_ranking(dataset: Dataset, pipeline: Pipeline) -> Ranking:
    settings, names = get_audited_settings(dataset.settings), list(dataset.settings.names)
    scores, coefficients = score_latest_year(pipeline, settings)
    by_industry, year = scores.groupby("industry"), int(scores["year"].iloc[0])
    positions = by_industry["rank"].rank(method="min", ascending=False).astype(int).to_frame("position")
    positions["industry_size"] = by_industry["rank"].transform("size")
    contributions = (scores[names] - by_industry[names].transform("mean")) * coefficients[names]
    rows = pd.concat([pipeline.panel[KEY_COLUMNS], pipeline.get_signals(settings)], axis=1)
    rows = rows[rows["year"] == year]
    is_kept = flag_investable(rows, is_complete(rows, settings), replace(settings, min_industry_size=1))
    causes = {  # the first that applies
        "no_industry": rows["industry"].isna(),
        "no_signal" + "_or_universe" * bool(settings.universe): ~is_complete(rows, settings),
        "no_market_value": rows["marketvalue"].isna(),
        "small_firm": rows["marketvalue"] < rows["marketvalue"].quantile(settings.smallest_share_dropped),
        "outlier": ~is_kept,
        "small_industry": is_kept,
    }
    reasons = pd.Series(np.select([*causes.values()], [*causes], ""), rows["firm"].astype(str))
    unranked = dataset.panel["firm"].cat.categories.difference(scores["firm"])
    reasons = reasons.reindex(unranked).fillna("no_data")
    return Ranking(year, coefficients, scores, positions, contributions, reasons)


def describe_history(dataset: Dataset, audit: Audit, results: dict[str, Any]) -> dict[str, Any]:
    """The keys `changes` and `track_record`, given the rest of `results`."""
    history = dataset.history
    if stored := history.stored_results:
        return {key: stored[key] for key in ("changes", "track_record") if key in stored}
    changes = {"changes": compare_datasets(history.previous, dataset, results)} if history.previous else {}
    return changes | {"track_record": compute_track_record(dataset, audit) if history.rankings else []}


def compare_datasets(previous: Dataset, dataset: Dataset, results: dict[str, Any]) -> dict[str, Any]:
    old, new = align_panels(previous.panel, dataset.panel)
    # A column that has changed from numbers to text, or back, is another column.
    new = new.drop(columns=[name for name in old if name in new and old[name].dtype != new[name].dtype])
    editions = previous.history.stored_results, results
    before, after = (pd.json_normalize(edition).to_dict("records")[0] for edition in editions)
    headlines = ["data.rows", "data.firms", "data.last_year", "baseline.n", "baseline.auc", "audit.verdict"]
    headlines += ["audit.spread.mean", "audit.spread.low", "audit.spread.high"]
    pairs = {key: {"before": before.get(key), "after": after.get(key)} for key in before | after}
    changes: dict[str, Any] = {"since": dataset.history.since}
    for key in ("year", "firm"):
        old_values, new_values = set(old[key].unique().tolist()), set(new[key].unique().tolist())
        changes[f"{key}s_added"] = sorted(new_values - old_values)
        changes[f"{key}s_removed"] = sorted(old_values - new_values)
    start, end = pairs["audit.spread.mean"].values()
    moves = {}
    if None not in (start, end):
        moves = attribute_move(old, new, previous.settings, dataset.settings, start, end)
    # A panel omits these columns if they are blank, so their absence is a change of values.
    optional = [name for name in OMITTED_IF_BLANK if name in old or name in new]
    old, new = (x.assign(**{name: x.get(name, np.nan) for name in optional}) for x in (old, new))
    return changes | {
        "delisted_firms_removed": dataset.history.absent_delisted_firms,
        **find_restatements(*old.align(new, join="inner")),
        "headlines": {key: pairs[key] for key in headlines},
        "settings": {
            key.removeprefix("settings."): pair
            for key, pair in pairs.items()
            if key.startswith("settings.") and pair["before"] != pair["after"] and "compare_with" not in key
        },
        "attribution": [{"cause": cause, "change": change} for cause, change in moves.items()],
    }


def find_restatements(old: pd.DataFrame, new: pd.DataFrame) -> dict[str, Any]:
    """`old` and `new` have the same rows and columns. A value derived from another is not counted again."""
    is_changed = {}
    for name in old.select_dtypes(float).columns.difference(BOOKKEEPING, sort=False):
        source = get_canonical_name(name.removeprefix(EXTRA_PREFIX))
        if source == name or source not in old:
            is_changed[name] = ~np.isclose(old[name], new[name], rtol=1e-9, atol=0, equal_nan=True)
    flags = pd.DataFrame(is_changed, old.index)
    for name in flags.columns.intersection(list(PANEL)):
        flags[name] &= ~flags.filter(PANEL[name].replaces).any(axis=1)
    cells = pd.concat(
        old.loc[flag, ["firm", "year"]].assign(column=name, before=old[name][flag], after=new[name][flag])
        for name, flag in flags.items()
    ).reset_index(drop=True)
    kinds = {"restated": cells.notna().all(axis=1), "filled": cells["before"].isna()}
    counts = pd.DataFrame(kinds | {"blanked": cells["after"].isna()}).groupby(cells["column"]).sum()
    largest = (cells["after"] / cells["before"] - 1).abs().dropna().nlargest(LISTED_RESTATEMENT_COUNT)
    is_relabeled = np.any([old[name].cat.codes != new[name].cat.codes for name in ("industry", "status")], 0)
    return {
        "restated_value_count": int(counts["restated"].sum()),
        "restated_columns": counts.reset_index().to_dict("records"),
        "largest_restatements": cells.loc[largest.index].to_dict("records"),
        "relabeled_firm_count": old["firm"][is_relabeled].nunique(),
    }


def attribute_move(
    old: pd.DataFrame, new: pd.DataFrame, settings: Settings, new_settings: Settings, start: float, end: float
) -> dict[str, float]:
    """Each cause's change in the audited spread, on the way from the published `start` to `end`."""

    def measure_spread(panel: pd.DataFrame) -> float:
        backtest = compute_if_supported(run_final_step, Pipeline(panel.reset_index(drop=True)), settings)
        return backtest.by_year["spread"].mean() if backtest else np.nan

    panels = build_intermediate_panels(old, new, settings)
    if settings == new_settings:  # then the last panel gives `end`
        del panels["new_years"]
    # One at a time, and each panel is released after its backtest, to bound the peak memory.
    spreads = {"published": start} | {cause: measure_spread(panels.pop(cause)) for cause in list(panels)}
    spreads |= {"new_years": spreads.get("new_years", end), "settings": end}
    # A step with no spread passes its share on to the next one.
    return pd.Series(spreads).ffill().diff().iloc[1:].to_dict()


def build_intermediate_panels(
    old: pd.DataFrame, new: pd.DataFrame, settings: Settings
) -> dict[str, pd.DataFrame]:
    """By cause, the panel once that kind of change is made. `settings` are the snapshot's."""
    formulas = [Formula(signal.formula) for signal in settings.signals]
    formulas += [Formula(settings.universe, "universe")] if settings.universe else []
    # A column that only the old settings use is no longer read, so it keeps its old values.
    new = new.join(old[old.columns.difference(new.columns).intersection([*f.names for f in formulas])])
    restated = new.reindex(old.index).assign(firm=old["firm"], year=old["year"])
    is_shared = old.index.isin(new.index)
    for name in old.columns.intersection(new.columns):
        is_deferred = ~is_shared
        if old[name].dtype == float:  # a value that was still in the future belongs to the new years
            last_year = returns.find_last_full_year(old["year"][old[name].notna()])
            is_deferred |= old[name].isna() & (old["year"] > last_year)
        values = old[name]
        if name in returns.list_price_columns(old):  # a vendor rescales a firm's whole history after a split
            values = values * (restated[name] / values).groupby(old["firm"]).transform("median").fillna(1)
        restated[name] = restated[name].mask(is_deferred, values)
    last_year = returns.find_last_full_year(old["year"][old["marketvalue"].notna()])
    years = np.intersect1d(old["year"][old["year"] <= last_year].unique(), new["year"].unique())
    is_kept = is_shared | ~old["year"].isin(years)
    added = new[~new.index.isin(old.index) & new["year"].isin(years)]
    with_new_firms = pd.concat([restated[is_kept], added]).sort_index()
    return {"code": old, "restatements": restated, "firms": with_new_firms, "new_years": new}


def compute_track_record(dataset: Dataset, audit: Audit) -> list[dict[str, Any]]:
    """What each year's last published ranking earned before costs, under the audit's rules."""
    panel, settings = returns.drop_empty_rows(dataset.panel), get_audited_settings(dataset.settings)
    outcomes = panel[["firm", "year"]].join(returns.compute_holding_outcomes(panel, settings))
    backtest_spreads = audit.strategy.by_year["gross"] if audit.strategy else {}
    last_outcome_year = returns.find_last_outcome_year(panel)
    grades: dict[int, dict[str, Any]] = {}
    for name, scores in dataset.history.rankings.items():
        year = int(scores["year"].iloc[0])
        rows = scores[list(SCORE_DTYPES)].astype(dict(SCORE_DTYPES))
        rows["firm"] = scores["firm"].str.replace(r"^'(\s*[=+@-])", r"\1", regex=True)  # a spreadsheet escape
        rows = rows.merge(outcomes[outcomes["year"] == year].astype({"firm": str}), "left", ["firm", "year"])
        if (is_missing := rows["priced"].isna()).mean() > 0.5:  # a ranking of another market
            continue
        grades[year] = grade = {"snapshot": name, "year": year, "n": len(rows), "spread": None, "auc": None}
        grade |= {"backtest_spread": None, "missing_firms": sorted(rows["firm"][is_missing])}
        held = rows[rows["priced"].fillna(True).astype(bool)]
        if year <= last_outcome_year and held["outcome"].notna().mean() >= OBSERVED_SHARE:
            means = impute_returns(held, settings).groupby(held["quintile"]).mean().reindex([LONG, SHORT])
            grade["auc"] = compute_auc(label_winners(held, held["outcome"]), held["rank"])
            grade.update(
                n=len(held), spread=means[LONG] - means[SHORT], backtest_spread=backtest_spreads.get(year)
            )
    return [grades[year] for year in sorted(grades)]
