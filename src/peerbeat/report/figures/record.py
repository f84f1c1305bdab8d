"""What real stocks did. Every figure carries the credit that the data's license asks for."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from peerbeat.analysis.results import (
    CREDIT,
    REGIONS,
    SERIES,
    Interval,
    Study,
    UnavailableResult,
    require_record,
)
from peerbeat.messages import format_quantity
from peerbeat.report import formats
from peerbeat.report.figures import theme
from peerbeat.report.figures.theme import BLUE, GRAY, INK, ORANGE, Chart, add_label, apply_theme

COLORS = {"ni_me": BLUE, "be_me": ORANGE}
AXIS_LIMIT, BIN_WIDTH = 11, 1 / 3  # points a year: how far the axis runs from zero, and the width of a bin


@apply_theme
def record_sums(study: Study) -> Chart:
    record = require_record(study.record)
    chart = Chart(3.5, CREDIT)
    panels = chart.subplots(2, sharex=True, height_ratios=[36, 25])
    for axes, (region, premiums), top in zip(panels, record.premiums.items(), (340, 230), strict=True):
        for series, premium in premiums.items():
            # A year's return is in the sum from the start of the next.
            years, color = range(premium.first_year, premium.last_year + 2), COLORS[series]
            axes.plot(years, [0, *100 * premium.total], color=color)
            end, lift = (years[-1], 100 * premium.total.iloc[-1]), 0 if series == "be_me" else 14
            add_label(axes, SERIES[series], end, (5, lift - 3), color=color, weight="bold")
            mean = f"{formats.points(premium.spread.mean)} ({formats.limits(premium.spread)})"
            add_label(axes, mean, end, (5, lift - 13))
        theme.draw_chance_line(axes, y=0)
        axes.set(xlim=(1962, years[-1]), ylim=(-20, top), yticks=range(0, top, 100))
        axes.set_title(f"{REGIONS[region]}, {formats.years(premium.first_year, premium.last_year)}")
    _mark_first_papers(panels[0], record.published)
    position = {"xycoords": "axes fraction", "color": GRAY}
    add_label(panels[0], "Points a year (95%\nconfidence interval)", (1, 0.08), (5, 0), **position)
    chart.supylabel("Cheap minus expensive, running sum (points)", fontsize=9)
    return chart


def _mark_first_papers(axes: Axes, published: pd.DataFrame) -> None:
    add_label(axes, "Years that the first paper studied", (axes.get_xlim()[0], 315), (4, 0), color=GRAY)
    for series, height in zip(SERIES, (272, 232), strict=True):
        first, last = published.loc[series, ["first_year", "last_year"]]
        axes.fill_between([first, last + 1], height, color=COLORS[series], alpha=0.1, linewidth=0)
        axes.hlines(height, first, last + 1, color=COLORS[series], linewidth=3)
        add_label(axes, formats.years(first, last), (last + 1, height), (3, 0))


@apply_theme
def record_windows(study: Study) -> Chart:
    record = require_record(study.record)
    chart = Chart(2.55, CREDIT)
    panels = chart.subplots(1, 2, sharey=True, width_ratios=[2, 1])
    us = panels[0]
    for axes, (region, premiums) in zip(panels, record.premiums.items(), strict=True):
        for series, premium in premiums.items():
            share = premium.windows.loc[premium.windows["count"] >= formats.MIN_WINDOW_COUNT, "share"]
            axes.plot(share, color=COLORS[series], clip_on=False, zorder=3)
            if axes is us:
                end = share.index[-1], share.tail(15).max()
                add_label(axes, SERIES[series], end, (0, 10), ha="right", color=COLORS[series], weight="bold")
        axes.set(title=REGIONS[region], xticks=range(0, share.index[-1], 10), xlim=(0, share.index[-1]))
    for name, step, height in (("Classroom", "baseline", 1.08), ("Audit", "after_costs", 0.96)):
        if test := study.audit.ladder[step]:
            for axes in panels:
                axes.vlines(test.years, 0, height + 0.04, color=INK, linewidth=0.8, linestyle=":")
            text = f"{name}: {format_quantity(test.years, 'year')}"
            add_label(us, text, (test.years, height), (3 if test.years < 30 else -3, 0))
            us.set_xlim(right=max(us.get_xlim()[1], test.years + 1))
    us.set(ylabel="Share that show a premium", ylim=(-0.02, 1.13), yticks=[0, 0.5, 1])
    theme.format_as_percent(us.yaxis)
    chart.supxlabel("Length of the windows, in years", fontsize=9)
    return chart


@apply_theme
def record_published(study: Study) -> Chart:
    published, audited = require_record(study.record).published, _list_audited_spreads(study)
    chart = Chart(2.8 + 0.42 * len(audited), CREDIT)
    panels = chart.subplots(2 + len(audited), sharex=True, height_ratios=[13, 17, *[2] * len(audited)])
    titles = {"during": "In the first paper’s years", "after": "In the years since"}
    for axes, (period, title), color in zip(panels, titles.items(), (GRAY, BLUE), strict=False):
        means = 100 * published[period]
        bins = (means / BIN_WIDTH).round()
        axes.plot(bins * BIN_WIDTH, bins.groupby(bins).cumcount() + 0.7, "o", color=color, ms=3.3, mew=0)
        axes.axvline(means.mean(), color=INK, linewidth=0.9)
        position = {"xycoords": axes.get_xaxis_transform(), "weight": "bold"}
        add_label(
            axes, f"mean {formats.points(means.mean() / 100)}", (means.mean(), 0.94), (3, 0), **position
        )
        axes.set(title=title, ylim=(0, bins.value_counts().max() + 2.5))
    for axes, (title, spread) in zip(panels[2:], audited.items(), strict=True):
        _draw_interval(axes, spread)
        axes.set_title(f"{title}: {formats.points(spread.mean)} ({formats.limits(spread)})")
    for axes in panels:
        theme.draw_chance_line(axes, x=0)
        axes.set(xlim=(-AXIS_LIMIT, AXIS_LIMIT), yticks=[], xticks=range(-10, 11, 5))
        axes.spines["left"].set_visible(False)
    axes.set_xlabel("Long minus short (points a year)")
    return chart


def _list_audited_spreads(study: Study) -> dict[str, Interval]:
    """A real edition's own spread, named so that a withheld one cannot pass for a finding."""
    if study.provenance.simulated or isinstance(study.audit.strategy, UnavailableResult):
        return {}
    strategy = study.audit.strategy
    withheld = ", verdict withheld" if study.audit.faults else ""
    spreads = {f"Our audit{withheld}": strategy.performance.spread}
    if strategy.suspect:
        spreads[f"Without its suspect return{withheld}"] = strategy.suspect.performance.spread
    return spreads


def _draw_interval(axes: Axes, spread: Interval) -> None:
    """An arrowhead stands for whatever lies beyond the axis."""
    mean, low, high = 100 * np.array([spread.mean, spread.low, spread.high])
    axes.plot([low, high], [0, 0], color=ORANGE, solid_capstyle="butt")
    axes.plot(mean, 0, "D", color=ORANGE)
    for side, marker in ((-1, "<"), (1, ">")):
        if (side * np.array([mean, low, high]) > AXIS_LIMIT).any():
            axes.plot(side * AXIS_LIMIT, 0, marker, color=ORANGE, clip_on=False)
