"""Do the returns reconcile with the prices? They may differ by dividends, splits and new shares only."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtr

from peerbeat.dataset import Finding
from peerbeat.messages import format_examples, format_quantity
from peerbeat.settings import SUSPECT_GROWTH
from peerbeat.stats.returns import (
    compute_log_growth,
    compute_yearly_returns,
    flag_unit_changes,
    get_source_column,
    list_price_columns,
    shift_by_year,
)

# The median firm's assets are of the order of its market value, and units differ 1,000-fold or more.
MAX_MEDIAN_RATIO, MAX_FIRM_RATIO = 30, 300
SPLIT_RATIOS = (1.5, 2, 3, 4, 5, 10)
BAND_RADIUS = 0.07  # around a split ratio, in logs
SIGNIFICANCE_LEVEL = 1e-4
MIN_SPLIT_SHARE = 0.003  # several percent of firms split in a normal year, so fewer rows are isolated errors
MIN_LOG_SPLIT = np.log(1.2)
MAX_SAME_DAY_DEVIATION = 0.04  # two prices whose growth typically differs by more are from different days
MIN_ISSUANCE_CORRELATION = 0.2
MIN_DIVIDEND_YIELD, MAX_DIVIDEND_YIELD, MIN_PAYER_SHARE = 0.002, 0.15, 0.05


def compute_gross_returns(panel: pd.DataFrame) -> dict[str, pd.Series]:
    """One plus each known return, by its source column."""
    columns = list_price_columns(panel)
    return {
        get_source_column(panel, name): 1 + compute_yearly_returns(panel, name).dropna() for name in columns
    }


def list_suspects(panel: pd.DataFrame, growths: dict[str, pd.Series]) -> pd.DataFrame:
    """Every tenfold rise and change of unit, the largest first, with the year in which it ends."""
    frames = []
    for column, (name, growth) in zip(list_price_columns(panel), growths.items(), strict=True):
        times = growth[(growth >= SUSPECT_GROWTH) | flag_unit_changes(panel, column)[growth.index]]
        frames.append(panel.loc[times.index, ["firm", "year"]].assign(column=name, times=times))
    return pd.concat(frames).astype({"firm": str}).sort_values("times", ascending=False, kind="stable")


def format_multiple(times: float) -> str:
    return f"{times:,.0f}" if times >= SUSPECT_GROWTH else f"{times:.2g}"


def check_return_ranges(growths: dict[str, pd.Series], suspects: pd.DataFrame) -> Iterator[Finding]:
    for name, growth in growths.items():
        rows = suspects[suspects["column"] == name].itertuples()
        if examples := [f"{x.firm} {x.year - 1} to {x.year} ({format_multiple(x.times)}x)" for x in rows]:
            text = (
                f"By {name}, a share grows {SUSPECT_GROWTH:g}-fold or more, or is that far off the growth of "
                "its market value, in "
                f"{format_quantity(len(examples), 'firm-year')}: {format_examples(examples)}. "
                "`peerbeat check` lists them all. Check both years' prices, and list a false one under "
                "`exclude` in study.yml."
            )
            yield Finding("Suspect returns", text, withholds_verdict=len(examples) > 0.02 * len(growth))
        if len(growth) and growth.min() >= 1:
            text = (
                f"None of the {format_quantity(len(growth), 'return')} from {name} is negative. "
                "A return is a simple fraction: 0.05 for a gain of 5%, not 1.05."
            )
            yield Finding("No price ever falls", text, withholds_verdict=True)


def check_units(panel: pd.DataFrame) -> Iterator[Finding]:
    if "totalassets" not in panel:
        return
    ratio = (panel["totalassets"] / panel["marketvalue"]).loc[lambda values: values > 0]
    medians = ratio.groupby(panel["year"]).median()
    medians = medians[~medians.between(1 / MAX_MEDIAN_RATIO, MAX_MEDIAN_RATIO)]
    # A year with only a few firms is left to the test of single rows.
    if panel["year"][ratio.index].isin(medians.index).sum() > 0.02 * len(ratio):
        text = (
            f"In {format_quantity(len(medians), 'year')} from {medians.index[0]}, the median firm's "
            f"assets are about {medians.median():,.4g} times its market value. Put amounts and share counts "
            "in one unit, in the file or with `scale` in study.yml."
        )
        yield Finding("Amounts and share counts in different units", text, withholds_verdict=True)
    elif row_count := int((~ratio.between(1 / MAX_FIRM_RATIO, MAX_FIRM_RATIO)).sum()):
        text = (
            f"Assets and market value differ more than {MAX_FIRM_RATIO}-fold in "
            f"{format_quantity(row_count, 'firm-year')}, most often because a share count is in another "
            "unit. Winsorization limits the harm that a few can do."
        )
        yield Finding("Some share counts look wrong", text, withholds_verdict=row_count > 0.05 * len(ratio))


def is_usually_smaller(errors: pd.Series, other_errors: pd.Series, min_share: float) -> bool:
    """A sign test: is `errors` the smaller in magnitude in a significant majority of over `min_share`?"""
    difference = errors.abs() - other_errors.abs()
    count, total = int((difference < 0).sum()), int((difference.abs() > 0).sum())
    return count > min_share * total and bdtrc(count - 1, total, 0.5) < SIGNIFICANCE_LEVEL


def check_return_definition(panel: pd.DataFrame, simulated: bool) -> Iterator[Finding]:
    """Compare each return with the growth of the quote, or else of market value."""
    source = get_source_column(panel, "adjprice")
    reference = "originalprice" if "originalprice" in panel else "marketvalue"
    log_return, growth = compute_log_growth(panel, "adjprice"), compute_log_growth(panel, reference)
    gap = log_return - growth
    for years, direction in ((1, "next"), (-1, "previous")):
        # Accounts whose fiscal year ends in March reach a share of 0.67.
        if is_usually_smaller(log_return - shift_by_year(panel, growth, years), gap, 0.75):
            text = (
                f"By {source}, a year's return matches the {direction} year's growth of {reference} "
                f"better than its own. Put each {source} in the row of the year in which it ends."
            )
            yield Finding("Returns have the wrong timing", text, withholds_verdict=True)
    if "adjprice_lagged" in panel:
        lagged = compute_log_growth(panel, "adjprice_lagged")
        earlier, later = (lagged - shift_by_year(panel, log_return, years) for years in (-1, 1))
        if is_usually_smaller(earlier, later, 0.55):
            text = (
                "adjprice_lagged moves with the previous year's return more than with the next year's. It "
                "must be the price six months after the year's end: June 2011 in the row of 2010."
            )
            yield Finding("Lagged prices have the wrong timing", text, withholds_verdict=True)
    if source == "return" and panel["return"].min() < 0:  # gross returns have a finding of their own
        # Log returns add up to the log growth. Differencing removes each firm's usual dividend and issuance.
        gaps = panel.get("return_sum", panel["return"]) - growth, gap
        as_logs, as_simple = (each - shift_by_year(panel, each, -1) for each in gaps)
        if is_usually_smaller(as_logs, as_simple, 0.6):
            text = (
                f"The growth of {reference} matches exp(return) more often than 1 + return. Give simple "
                "returns, with `return: exp(x) - 1` under `columns` in study.yml, where x is the header. "
                "For a prices table, that is the `columns` inside `prices`."
            )
            yield Finding("Returns are logarithms", text, withholds_verdict=True)
    is_payer = panel.get("dividend", 0 * gap) > 0
    gap = (gap[is_payer] if is_payer.any() else gap).dropna()
    payer_share = gap.between(MIN_DIVIDEND_YIELD, MAX_DIVIDEND_YIELD).mean()
    if reference == "originalprice":  # rounded prices give gaps of either sign
        payer_share -= gap.between(-MAX_DIVIDEND_YIELD, -MIN_DIVIDEND_YIELD).mean()
    # The simulator's firms pay none.
    if not simulated and (gap.abs() < MIN_DIVIDEND_YIELD).mean() > 0.5 and payer_share < MIN_PAYER_SHARE:
        text = (
            f"By {source}, the return equals the growth of {reference} in most firm-years, and almost "
            "none shows a dividend. A model then learns to short the firms that pay one. Use total returns, "
            "or read adjprice, not return, and name the cash paid on a share under `columns` in study.yml, "
            "as in `dividend: dvpsx_f / ajex`."
        )
        yield Finding("Returns leave out dividends", text, withholds_verdict=False, withholds_claim=True)


def count_cluster_rows(issuance: np.ndarray, center: float) -> int:
    """The rows near `center` in excess of the two adjacent bands' mean, if significant and over twice it."""
    distance = np.abs(issuance - center)
    inside, total = (int((distance < radius).sum()) for radius in (BAND_RADIUS, 3 * BAND_RADIUS))
    expected = (total - inside) / 2
    is_cluster = inside > 2 * expected and bdtrc(inside - 1, total, 1 / 3) < SIGNIFICANCE_LEVEL
    return round(inside - expected) if is_cluster else 0


def correlate_later_issuance(panel: pd.DataFrame, issuance: pd.Series) -> float:
    """The rank correlation of a firm's first valuation ratio and its later issuance, if significant."""
    amounts = [name for name in ("totalassets", "bookvalue", "revenue", "ebit") if name in panel]
    if not amounts:
        return 0.0
    firm = panel["firm"].cat.codes
    ratios = panel[["year"]].assign(ratio=panel[amounts[0]] / panel["marketvalue"])
    first = ratios.dropna().groupby(firm).first()
    # Skip the next year, or an error in the first market value would enter both variables.
    later = issuance.where(panel["year"] > firm.map(first["year"]) + 1)
    first = first.assign(issuance=later.groupby(firm).sum(min_count=1).round(3)).dropna()
    ranks = first.groupby("year").rank(pct=True)  # among firms that have had equally long to issue
    ranks -= ranks.groupby(first["year"]).transform("mean")
    if len(ranks) < 30 or ranks.std().min() < 1e-9:
        return 0.0
    correlation = ranks["ratio"].corr(ranks["issuance"])
    return correlation if ndtr(-correlation * np.sqrt(len(ranks))) < SIGNIFICANCE_LEVEL else 0.0


def check_split_bases(panel: pd.DataFrame) -> Iterator[Finding]:
    """Market value grows by the return and by share issuance, in which a mishandled split shows."""
    log_return = compute_log_growth(panel, "adjprice")
    issuance = compute_log_growth(panel, "marketvalue") - log_return
    quote_growth = compute_log_growth(panel, "originalprice") if "originalprice" in panel else log_return
    gap = (log_return - quote_growth).dropna()
    splits = gap[(gap.abs() > MIN_LOG_SPLIT) & issuance[gap.index].notna()]
    values, evidence = issuance.dropna().to_numpy(), ""
    min_count = MIN_SPLIT_SHARE * len(values)
    if len(splits) > max(min_count, 10) and (gap - gap.median()).abs().median() < MAX_SAME_DAY_DEVIATION:
        if abs((issuance[splits.index] / splits).median()) > 0.5:
            evidence = f"The prices show {len(splits):,} splits, and in most the share count does not follow."
    elif (correlation := correlate_later_issuance(panel, issuance)) > MIN_ISSUANCE_CORRELATION:
        evidence = (
            "The firms that start out cheap are those whose share counts later multiply, as if by splits "
            f"that the prices do not show (rank correlation {correlation:.2f})."
        )
    counts = {x: sum(count_cluster_rows(values, sign * np.log(x)) for sign in (1, -1)) for x in SPLIT_RATIOS}
    withholds_verdict = bool(evidence) or sum(counts.values()) > min_count
    if ratios := [f"{ratio:g}" for ratio in sorted(counts, key=lambda x: -counts[x]) if counts[ratio]]:
        evidence = (
            f"In about {format_quantity(sum(counts.values()), 'firm-year')}, market value and the "
            f"adjusted price diverge by the ratio of a share split ({format_examples(ratios)})."
        )
    if evidence:
        text = (
            f"{evidence} Then a split reads as a crash, or a firm that will split looks cheap in advance. "
            "Give originalprice and sharesoutstanding as they stood at the time, and adjprice adjusted "
            "for splits. A finance site's closing price is usually adjusted."
        )
        yield Finding("Prices and share counts treat splits differently", text, withholds_verdict)
