"""How numbers and names are written in prose, tables and figures. The number formats have released names."""

import math
from collections.abc import Iterable

from peerbeat.analysis.results import Interval

Topic = dict[str, str | bool]  # facts by name

UNDEFINED = "undefined"
SIMULATED = "Simulated data"
SIGNIFICANCE = 0.05
MIN_WINDOW_COUNT = 10  # a share of fewer windows says little
STEPS = frozendict(
    baseline="Classroom study",
    simple_returns="Earn simple returns",
    keep_leavers="Hold firms later delisted",
    wait_for_accounts="Wait for the accounts",
    investable="Drop the smallest firms",
    within_industry="Rank within industry",
    walk_forward="Refit every year",
    all_years="Test on all years",
    after_costs="Pay transaction costs",
)
CAUSES = frozendict(
    code="Changes in the code",
    restatements="Restated values",
    firms="Firms added or removed",
    new_years="Years added or removed",
    settings="Changed settings",
)
MARKETS = frozendict(
    no_premium="No premium",
    volatility_trap="Volatility trap",
    planted="Planted premium",
    small="Small market",
    split_trap="Split-price trap",
    survivors="Survivors only",
    leak="Leaked signal",
    no_dividends="No dividends",
)


def _format_finite(value: float, pattern: str, unit: str = "") -> str:
    return format(value, pattern).replace("-", "−") + unit if math.isfinite(value) else UNDEFINED


def count(value: float) -> str:
    return _format_finite(value, ",.0f")


def number(value: float, decimals: int = 3) -> str:
    return _format_finite(value, f"z,.{decimals}f")


def format_exact(value: float) -> str:
    return _format_finite(value, "z,.10g")


def coefficient(value: float) -> str:
    """Three decimals, or more where three would hide the value."""
    return number(value, max(3, 1 - math.floor(math.log10(abs(value)))) if 1e-9 < abs(value) < 1 else 3)


def tiny(value: float) -> str:
    """A difference between two calculations, whose last digits depend on the machine."""
    return "less than 0.00000001" if abs(value) < 1e-8 else coefficient(value)


def percent(share: float, decimals: int = 1) -> str:
    return _format_finite(100 * share, f"z,.{decimals}f", "%")


def setting(share: float) -> str:
    """A percentage that was chosen and not measured, with no trailing zeros."""
    return _format_finite(100 * share, "zg", "%")


def points(spread: float) -> str:
    """A difference of returns, in percentage points. −0.0 is kept: a limit's sign decides the verdict."""
    return _format_finite(100 * spread, "+,.1f") if spread else "0.0"


def gap(first: float, second: float) -> str:
    """The points between two printed percentages, so that a reader's subtraction gives the same."""
    return number(abs(round(100 * first, 1) - round(100 * second, 1)), 1)


def basis_points(cost: float) -> str:
    return _format_finite(round(10_000 * cost, 1), "z,g")


def format_range(low: float, high: float) -> str:
    return UNDEFINED if math.isnan(low) else f"{points(low)} to {points(high)}"


def limits(interval: Interval) -> str:
    return format_range(interval.low, interval.high)


def spread_with_limits(spread: Interval) -> str:
    interval = "" if math.isnan(spread.low) else f" (95% confidence interval {limits(spread)})"
    return f"{points(spread.mean)} points a year{interval}"


def p_value(p: float) -> str:
    return "< 0.001" if p < 0.001 else number(p)


def years(first: float, last: float) -> str:
    return f"{first:.0f}" if first == last else f"{first:.0f} to {last:.0f}"


def listed(items: Iterable[str]) -> str:
    *others, last = list(items) or ["none"]
    return f"{', '.join(others)} and {last}" if others else last


def lowercase_label(label: str) -> str:
    """For use inside a sentence. A label with further capitals, such as "ROA", stays as it is."""
    return label.lower() if label[1:].islower() else label


def format_verdict(verdict: str) -> str:
    return verdict.replace("_", " ")


def compare_values(value: float, reference: float, tolerance: float = 1e-12) -> str:
    if abs(value - reference) <= tolerance:
        return "equal to" if tolerance <= 1e-12 else "about the same as"
    return "above" if value > reference else "below"


def compare_with_zero(interval: Interval) -> str:
    return (
        "positive" if interval.low > 0 else "negative" if interval.high < 0 else "indistinguishable from zero"
    )
