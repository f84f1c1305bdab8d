"""The tests that a verdict must pass once the backtest is known, and the decision to withhold it."""

from collections.abc import Iterator

import pandas as pd

from peerbeat.analysis.inference import summarize_performance
from peerbeat.analysis.influence import check_suspect_returns
from peerbeat.analysis.results import CLAIMS, Performance, UnavailableResult
from peerbeat.dataset import Diagnostics, Finding
from peerbeat.settings import MIN_YEARS, TARGET
from peerbeat.stats.model import compute_auc
from peerbeat.stats.portfolios import Backtest

MAX_AUDIT_AUC, MAX_PART_ONE_AUC = 0.62, 0.70
HONEST_AUC, STANDARD_ERROR_COUNT = 0.58, 3  # in a small panel, an AUC must also be this far above that one
MAX_HONEST_PREMIUM = 0.08  # a larger planted premium raises the AUC, by under half of the excess


def is_implausible(auc: float, row_count: float, limit: float, premium: float) -> bool:
    """An AUC far below 0.5 counts too: it is that of the same signal with its sign reversed."""
    standard_error = (3 * row_count) ** -0.5  # with balanced classes
    limit = max(limit, HONEST_AUC + STANDARD_ERROR_COUNT * standard_error)
    return max(auc, 1 - auc) > limit + max(abs(premium) - MAX_HONEST_PREMIUM, 0) / 2


def check_auc(part_one: Backtest | UnavailableResult, audited: Backtest, premium: float) -> Iterator[Finding]:
    """Is it too good to be true? `premium` is the one planted in simulated data."""
    windows = audited.by_year[["auc", "n"]].rolling(MIN_YEARS).mean().dropna()
    windows = windows.loc[(windows["auc"] - 0.5).abs().sort_values(ascending=False).index]
    evidence = [
        f"The audit's mean AUC is {auc:.3f} over the {MIN_YEARS} test years to {year}"
        for year, auc, row_count in windows.itertuples()
        if is_implausible(auc, MIN_YEARS * row_count, MAX_AUDIT_AUC, premium)
    ]
    if part_one:
        auc = compute_auc(part_one.holdings[TARGET], part_one.holdings["score"])
        if is_implausible(auc, len(part_one.holdings), MAX_PART_ONE_AUC, premium):
            evidence.append(f"Part I's test AUC is {auc:.3f}")
    if evidence:
        text = (
            f"{evidence[0]}, which is implausible without look-ahead bias. Check that each row's accounts "
            "end in its `year`, and not later. For a model's predictions, set `fitted_through` to the last "
            "year that the model or its tuning saw."
        )
        yield Finding("Too good to be true", text, withholds_verdict=False, withholds_claim=True)


def measure_complete_years(audited: Backtest, diagnostics: Diagnostics) -> Performance | None:
    """The performance without the early years of survivors, or None if no test year is among them."""
    first_year, by_year = diagnostics.first_complete_year, audited.by_year
    return (
        summarize_performance(by_year.loc[first_year:])
        if first_year and by_year.index[0] < first_year
        else None
    )


def check_complete_years(audited: Backtest, diagnostics: Diagnostics, verdict: str) -> Iterator[Finding]:
    later, first_year = measure_complete_years(audited, diagnostics), diagnostics.first_complete_year
    if verdict in CLAIMS and later and later.verdict != verdict:
        text = (
            f"Almost no firm from before {first_year} is delisted, and the claim does not hold in the later "
            "test years. Add the firms delisted earlier, or start later with "
            f"`where: year >= {first_year}` in study.yml."
        )
        yield Finding("The claim rests on years of survivors", text, withholds_verdict=True)


def list_faults_and_cautions(
    panel: pd.DataFrame,
    part_one: Backtest | UnavailableResult,
    audited: Backtest | UnavailableResult,
    diagnostics: Diagnostics,
    planted_premium: float | None = None,
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """`Audit.faults` and `Audit.cautions`."""
    findings, verdict = list(diagnostics.findings), "too_few_years"
    if audited:
        verdict = summarize_performance(audited.by_year).verdict
        findings += check_auc(part_one, audited, planted_premium or 0.0)
        findings += check_complete_years(audited, diagnostics, verdict)
        findings += check_suspect_returns(panel, audited)
    faults = tuple(f"{each.title}. {each.text}" for each in findings if each.withholds_verdict)
    cautions = tuple(f"{each.title}. {each.text}" for each in findings if each.withholds_claim)
    return (faults + cautions, ()) if verdict in CLAIMS else (faults, cautions)
