"""Part II: the audit's steps, its verdict, and the latest scores."""

from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from peerbeat.analysis import claims, influence, results
from peerbeat.analysis.inference import summarize_performance
from peerbeat.analysis.results import Confounder, UnavailableResult, compute_if_supported
from peerbeat.analysis.robustness import compare_benchmarks
from peerbeat.dataset import Dataset, Diagnostics
from peerbeat.errors import InsufficientDataError
from peerbeat.settings import TARGET, Settings
from peerbeat.stats.pipeline import Pipeline, map_concurrently
from peerbeat.stats.portfolios import Backtest, drop_holdings, rank_firms, update_model
from peerbeat.stats.returns import find_last_full_year, find_price_horizon, get_holding_window
from peerbeat.stats.sample import KEY_COLUMNS, flag_investable, is_complete

CORRECTIONS = (
    *("simple_returns", "keep_leavers", "wait_for_accounts", "investable"),  # to the sample and its returns
    *("within_industry", "walk_forward", "all_years", "after_costs"),  # to the backtest
)
MIN_NOTABLE_CHANGE = 0.01


class Step(NamedTuple):
    performance: results.Performance
    spreads: pd.Series  # by year
    contributions: pd.Series  # to the mean spread, of the most influential holdings


def build_step_settings(settings: Settings) -> dict[str, Settings]:
    """Each step's settings: those of the previous step, with one more correction enabled."""
    steps = {"baseline": settings}
    for correction in CORRECTIONS:
        change: dict[str, Any] = {correction: True}
        if correction == "walk_forward" and settings.has_score_only:
            change["fit_model"] = False
        steps[correction] = settings = replace(settings, **change)
    return steps


def get_audited_settings(settings: Settings) -> Settings:
    """The last step's settings, from which the verdict comes."""
    return build_step_settings(settings)[CORRECTIONS[-1]]


def measure_step(pipeline: Pipeline, settings: Settings) -> Step:
    backtest = pipeline.run_backtest(settings)
    spreads = backtest.by_year["spread"].dropna()
    rows = influence.compute_influence(backtest, backtest.holdings).head(20)
    changes = rows["change"].set_axis([f"{row.firm} {row.year}" for row in rows.itertuples()])
    return Step(summarize_performance(backtest.by_year), spreads, -changes / len(spreads))


def find_confounder(before: Step, after: Step, adds_years: bool) -> Confounder | None:
    """Whether most of a step's change comes from other test years (unless `adds_years`), or from one row."""
    change = after.spreads.mean() - before.spreads.mean()
    if not abs(change) >= MIN_NOTABLE_CHANGE:
        return None
    # With no common year the ratio is NaN, and none of the change is due to the correction.
    if not adds_years and not (after.spreads - before.spreads).mean() / change > 0.5:
        old_years, new_years = before.spreads.index, after.spreads.index
        return Confounder(tuple(old_years.difference(new_years)), tuple(new_years.difference(old_years)))
    shares = after.contributions.sub(before.contributions, fill_value=0) / change
    return Confounder(row=shares.idxmax()) if shares.max() >= 0.5 else None


def run_final_step(pipeline: Pipeline, settings: Settings) -> Backtest:
    backtest = pipeline.run_backtest(get_audited_settings(settings))
    if backtest.by_year["spread"].isna().all():
        raise InsufficientDataError("In every test year, tied scores leave the top quintile empty.")
    return backtest


def analyze_strategy(pipeline: Pipeline, backtest: Backtest) -> results.Strategy:
    holdings, label, suspect = backtest.holdings, influence.find_dominant_suspect(backtest), None
    benchmarks = compare_benchmarks(pipeline, backtest, label)
    if label is not None:
        firm, year, value = holdings.loc[label, ["firm", "year", "return"]]
        source = influence.find_return_source(pipeline.panel, backtest, label)
        performance = summarize_performance(drop_holdings(backtest, [label]).by_year)
        suspect = results.Suspect(firm, int(year), value, *source, performance, benchmarks[1])
    return results.Strategy(
        performance=summarize_performance(backtest.by_year),
        by_year=backtest.by_year,
        coefficients=backtest.coefficients,
        delisting_count=int(holdings["is_delisted"].sum()),
        unexplained_delisting_count=int((holdings["is_delisted"] & holdings["exit_return"].isna()).sum()),
        influence=influence.list_influential_holdings(backtest),
        benchmarks=benchmarks[0],
        suspect=suspect,
    )


def run_audit(
    dataset: Dataset, pipeline: Pipeline, diagnostics: Diagnostics
) -> tuple[results.Audit, Backtest | UnavailableResult]:
    """The audit, and the backtest that its verdict comes from."""
    settings, premium = dataset.settings, dataset.provenance.planted_premium
    part_one = compute_if_supported(pipeline.run_backtest, settings)  # cached now, and evicted by the steps
    cases = build_step_settings(settings)
    steps = map_concurrently(lambda case: compute_if_supported(measure_step, pipeline, case), cases)
    confounders = {
        name: confounder
        for (_, before), (name, after) in pairwise(steps.items())
        if before and after and (confounder := find_confounder(before, after, name == "all_years"))
    }
    backtest = compute_if_supported(run_final_step, pipeline, settings)
    faults, cautions = claims.list_faults_and_cautions(
        pipeline.panel, part_one, backtest, diagnostics, premium
    )
    column, _ = get_holding_window(pipeline.panel, get_audited_settings(settings))
    audit = results.Audit(
        ladder={name: step and step.performance for name, step in steps.items()},
        confounders=confounders,
        strategy=backtest and analyze_strategy(pipeline, backtest),
        faults=faults,
        cautions=cautions,
        after_survivor_years=claims.measure_complete_years(backtest, diagnostics) if backtest else None,
        uses_lagged_prices=column == "adjprice_lagged",
        partly_filled_year=find_price_horizon(pipeline.panel, column)[1],
    )
    return audit, backtest


def build_public_holdings(backtest: Backtest | UnavailableResult, settings: Settings) -> pd.DataFrame:
    """The frame behind `study.holdings`."""
    columns = ["firm", "year", "industry", *settings.names, "probability", "quintile", "weight", "return"]
    if not backtest:
        return pd.DataFrame(columns=[*columns, "imputed"])
    rows = backtest.holdings.reset_index(drop=True)
    return rows[columns].assign(imputed=rows["outcome"].isna())


def score_latest_year(pipeline: Pipeline, settings: Settings) -> tuple[pd.DataFrame, pd.Series]:
    """The last full year's scores and their coefficients. Its purchase prices may be in the future."""
    rows = pd.concat([pipeline.panel[KEY_COLUMNS], pipeline.get_signals(settings)], axis=1)
    year = find_last_full_year(rows["year"][is_complete(rows, settings) & rows["marketvalue"].notna()])
    rows, sample = rows[rows["year"] == year], pipeline.get_sample(settings)
    rows = rows[flag_investable(rows, is_complete(rows, settings), settings)]
    training = sample[sample[TARGET].notna() & (sample["year"] < year)]
    if rows.empty or (settings.fit_model and training.empty):
        raise InsufficientDataError(f"Too few firms of {year} pass the size and industry filters.")
    rows = rank_firms(rows, model := update_model(training, settings), settings)
    rows = rows.sort_values(["score", "probability"], ascending=False, kind="stable", ignore_index=True)
    table = rows[["firm", "industry", "probability", "quintile", "score", "year", *settings.names]]
    return table.astype({"firm": str, "industry": str}).rename(columns={"score": "rank"}), model
