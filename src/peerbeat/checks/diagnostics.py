"""The diagnostics of a dataset, for `peerbeat check` and the book's data appendix."""

import textwrap

import pandas as pd

from peerbeat.checks import coverage, returns
from peerbeat.dataset import EXTRA_PREFIX, Dataset, Diagnostics, Extent, Finding
from peerbeat.schema import BOOKKEEPING
from peerbeat.stats.returns import drop_empty_rows, find_price_horizon, is_priced
from peerbeat.stats.signals import compute_raw_signals, flag_universe


def inspect_dataset(dataset: Dataset) -> Diagnostics:
    panel, settings = dataset.panel, dataset.settings
    extent = Extent(len(panel), panel["firm"].nunique(), int(panel["year"].min()), int(panel["year"].max()))
    panel = drop_empty_rows(panel)
    rows, spans = panel[coverage.flag_filled_rows(panel)], coverage.compute_listing_spans(panel)
    last_full_year, _ = find_price_horizon(panel, "adjprice")
    selected = rows[flag_universe(panel, settings.universe)[rows.index]] if settings.universe else rows
    signals = compute_raw_signals(panel, settings.signals, settings.universe)
    years = {
        "firms": rows["year"],
        "priced": panel["year"][is_priced(panel)],
        "with_signals": panel["year"][signals.notna().all(axis=1)],
        "entered": spans["min"][spans["min"] > spans["min"].min()],
        "left": spans["max"][spans["max"] < last_full_year] + 1,  # absence from a partial year is no exit
    }
    index = pd.RangeIndex(extent.first_year, extent.last_year + 1, name="year")
    counts = {name: values.value_counts() for name, values in years.items()}
    by_year = pd.DataFrame(counts, index).fillna(0).astype(int)
    growths = returns.compute_gross_returns(panel)
    suspects = returns.list_suspects(panel, growths)
    survivorship, first_complete_year = coverage.check_survivorship(
        by_year, last_full_year, settings.includes_delisted_firms
    )
    findings = [
        *dataset.provenance.findings,
        *coverage.check_signal_dates(settings),
        *returns.check_return_definition(panel, dataset.provenance.simulated),
        *returns.check_split_bases(panel),
        *coverage.check_blank_columns(selected, settings, dataset.provenance.unused),
        *coverage.check_year_gaps(spans),
        *coverage.check_industries(selected, settings),
        *coverage.check_price_coverage(panel),
        *survivorship,
        *coverage.check_statuses(rows["status"], settings),
        *returns.check_return_ranges(growths, suspects),
        *returns.check_units(panel),
    ]
    if settings.universe and len(selected) == len(rows):
        text = f"Every row meets `universe: {settings.universe}`. Check its units and spelling."
        findings.append(Finding("The universe excludes no firm", text, withholds_verdict=False))
    findings.sort(key=lambda finding: (not finding.withholds_verdict, not finding.withholds_claim))
    missing = rows.drop(columns=["firm", "year", *rows.filter(BOOKKEEPING)]).isna().mean()
    missing = missing.rename(lambda name: name.replace(EXTRA_PREFIX, "extra signal ", 1))
    return Diagnostics(extent, by_year, missing, suspects, tuple(findings), first_complete_year)


def format_bullets(items: list[str]) -> str:
    wrapper = textwrap.TextWrapper(100, initial_indent="- ", subsequent_indent="  ", break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, items))


def format_diagnostics(dataset: Dataset, diagnostics: Diagnostics) -> str:
    provenance = dataset.provenance
    notes = ["These data are simulated."] if provenance.simulated else []
    notes += [f"Source: {provenance.source}"] if provenance.source else []
    findings = [finding.summary for finding in diagnostics.findings]
    sections = {
        "What was read": format_bullets([*notes, *provenance.notes]),
        "Firms by year": diagnostics.by_year.reset_index().to_string(index=False),
        "Missing, among rows with any value": diagnostics.missing.to_string(float_format="{:.1%}".format),
        "What looks wrong": format_bullets(findings or ["Nothing."]),
    }
    if len(diagnostics.suspects):
        suspects = diagnostics.suspects.rename(columns={"year": "ends in"})
        sections["Every suspect return"] = suspects.to_string(
            index=False, float_format=returns.format_multiple
        )
    return "\n\n".join(f"{title}\n{textwrap.indent(body, '  ')}" for title, body in sections.items())
