"""Figures of Part II and of the data appendix."""

import math
import textwrap
from collections.abc import Callable, Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator, StrMethodFormatter

from peerbeat.analysis.results import Performance, Study, UnavailableResult, require_changes, require_result
from peerbeat.errors import InsufficientDataError
from peerbeat.report import formats
from peerbeat.report.figures import theme
from peerbeat.report.figures.theme import BLUE, GRAY, INK, ORANGE, Chart, add_label, apply_theme

Column = tuple[str, float, Callable[[Performance], str]]  # heading, right edge in points, cell text
LABEL_WIDTH = 30  # characters
SPREAD_AXIS = "Top fifth minus bottom fifth (points a year)"


def draw_forest(
    axes: Axes,
    rows: Mapping[str, Performance | UnavailableResult | None],
    colors: Mapping[str, str],
    columns: list[Column],
) -> None:
    """Rows named in `colors` stand out. A row that is None is a heading."""

    def add_cell(text: str, right: float, y: float, **style: object) -> None:
        add_label(axes, text, (1, y), (right, 0), ha="right", xycoords=axes.get_yaxis_transform(), **style)

    names = [name.upper() if row is None else name for name, row in rows.items()]
    names = [textwrap.fill(name, LABEL_WIDTH, max_lines=2, placeholder="…") for name in names]
    axes.set_yticks(range(len(rows)), names, linespacing=0.9, size=theme.SMALL)
    for y, ((name, row), tick) in enumerate(zip(rows.items(), axes.get_yticklabels(), strict=True)):
        style = {"color": colors.get(name, INK), "weight": "bold" if name in colors else "normal"}
        tick.set(**style if row is not None else {"color": GRAY, "size": theme.SMALL - 1})
        if isinstance(row, UnavailableResult):
            add_cell("not testable", columns[-1][1], y, color=GRAY)
        elif row is not None:
            spread, color = row.spread, colors.get(name, GRAY)
            axes.plot([100 * spread.low, 100 * spread.high], [y, y], color=color, solid_capstyle="butt")
            if row.years == 1:  # a bare dot would look like the most precise row of all
                axes.axhline(y, color=color, linewidth=0.8, linestyle=":")
                add_cell("one year: no confidence interval", 0, y, color=GRAY, bbox=theme.WHITE_BOX)
            face, size = color if row.years > 1 else "white", 6.5 if name in colors else 4.5
            axes.plot(100 * spread.mean, y, "o", color=color, mfc=face, ms=size, zorder=4)
            for _, right, cell in columns:
                add_cell(cell(row).replace(formats.UNDEFINED, "–"), right, y, **style)
    for heading, right, _ in columns:
        add_cell(heading, right, -1, color=GRAY)
    theme.draw_chance_line(axes, x=0)
    axes.set(ylim=(len(rows) - 0.4, -1.4), xlabel=SPREAD_AXIS)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)


SPREAD: Column = ("Spread", 32, lambda row: formats.points(row.spread.mean))
AUC: Column = ("AUC", 59, lambda row: formats.number(row.auc))


@apply_theme
def ladder(study: Study) -> Chart:
    chart = theme.create_data_chart(study, 2.7)
    axes = chart.subplots()
    steps = {
        formats.STEPS[name] + " †" * (name in study.audit.confounders): step
        for name, step in study.audit.ladder.items()
    }
    first, *_, last = steps
    years: Column = ("Years", 85, lambda row: formats.count(row.years))
    draw_forest(axes, steps, {first: ORANGE, last: BLUE}, [SPREAD, AUC, years])
    means = [
        np.nan if isinstance(step, UnavailableResult) else 100 * step.spread.mean for step in steps.values()
    ]
    axes.plot(means, range(len(steps)), color=theme.PALE_GRAY, linewidth=1, zorder=0)
    axes.axhspan(len(steps) - 1.5, len(steps) - 0.5, color=BLUE, alpha=0.08, linewidth=0)
    if study.audit.confounders:
        note = "† Most of this step’s move comes from one row, or from a change of test years."
        chart.supxlabel(note, x=0.005, ha="left", color=GRAY, size=theme.SMALL)
    return chart


@apply_theme
def specifications(study: Study) -> Chart:
    strategy = require_result(study.audit.strategy)
    benchmarks = {name: model and model.performance for name, model in strategy.benchmarks.items()}
    rows: dict[str, Performance | UnavailableResult | None] = {
        "The audited model": strategy.performance,
        "Other choices": None,
        **require_result(study.robustness).specifications,
        "Benchmark models": None,
        **benchmarks,
    }
    chart = theme.create_data_chart(
        study, 0.7 + len(rows) * (0.26 if max(map(len, rows)) > LABEL_WIDTH else 0.17)
    )
    verdict: Column = (
        "Verdict",
        88,
        lambda row: formats.format_verdict(study.audit.restrict_verdict(row.verdict)),
    )
    draw_forest(chart.subplots(), rows, {"The audited model": BLUE}, [SPREAD, verdict])
    return chart


@apply_theme
def placebo(study: Study) -> Chart:
    chart = Chart(5.8, formats.SIMULATED)
    runs, summary = study.placebo.runs, study.placebo.summary
    methods = {"baseline": ("Classroom", ORANGE), "audit": ("Audit", BLUE)}
    for axes, market in zip(chart.subplots(len(summary), sharex=True), summary.index, strict=True):
        rows, truth = runs[runs["market"] == market], 100 * summary["premium"][market]
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(rows))
        for y, (method, (_, color)) in enumerate(methods.items()):
            spreads, claims = 100 * rows[f"{method}_spread"], rows[f"{method}_claims"]
            for claimed, face in ((False, "white"), (True, color)):
                shown = claims == claimed
                axes.plot(spreads[shown], y + jitter[shown], "o", ms=2.5, mfc=face, mec=color, mew=0.5)
            rate = formats.percent(summary[f"{method}_claims"][market])
            position = {"xycoords": axes.get_yaxis_transform(), "color": color, "weight": "bold"}
            add_label(axes, f"skill in {rate}", (1, y), (4, 0), **position)
        axes.axvline(truth, color=INK, linewidth=0.9, zorder=3)
        axes.set_yticks(range(len(methods)), [name for name, _ in methods.values()])
        axes.set(title=formats.MARKETS[market], ylim=(1.5, -0.5))
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    axes.set_xlabel(SPREAD_AXIS)
    return chart


def _format_year_axis(axes: Axes, title: str = "Year of the accounts") -> None:
    axes.xaxis.set_major_locator(MaxNLocator(4, integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:.0f}"))
    axes.set_xlabel(title)


@apply_theme
def walk_forward(study: Study) -> Chart:
    strategy = require_result(study.audit.strategy)
    panels = [
        *(
            (f"{label} coefficient", strategy.coefficients[name], 0.0)
            for name, label in study.settings.labels.items()
            if not study.settings.has_score_only
        ),
        ("AUC", strategy.by_year["auc"], 0.5),
        ("Rank correlation with returns", require_result(study.robustness).rank_correlations, 0.0),
    ]
    height = math.ceil(len(panels) / 2)
    chart = theme.create_data_chart(study, 0.5 + 1.1 * height)
    for number, (title, values, chance) in enumerate(panels, start=1):
        axes = chart.add_subplot(height, 2, number)
        axes.plot(values, "o-", color=BLUE, markersize=2.5, linewidth=1)
        theme.draw_chance_line(axes, y=chance)
        axes.set_title(textwrap.fill(title, 32, max_lines=2, placeholder="…"))
        axes.margins(y=0.12)
        _format_year_axis(axes, "Year of the accounts" if number > len(panels) - 2 else "")
    return chart


@apply_theme
def yearly_spreads(study: Study) -> Chart:
    spread = 100 * require_result(study.audit.strategy).by_year["spread"].dropna()
    chart = theme.create_data_chart(study, 2.0)
    yearly, running = chart.subplots(1, 2)
    # A year that would flatten the others is cut short, and its value is written on it.
    outlying = spread.abs() > 4 * spread.abs().quantile(0.8, interpolation="lower")
    limit = 1.3 * spread[~outlying].abs().max()
    bars = yearly.bar(
        spread.index, spread.clip(-limit, limit), color=[BLUE if x > 0 else ORANGE for x in spread]
    )
    running.plot(spread.cumsum(), "o-", color=BLUE, markersize=2.5)
    if outlying.any():
        values = [
            f"{formats.points(x / 100)}\n(cut)" if cut else ""
            for x, cut in zip(spread, outlying, strict=True)
        ]
        yearly.bar_label(bars, values, size=theme.SMALL, padding=1)
        yearly.set_ylim(-1.6 * limit, 1.6 * limit)
        running.plot(spread.mask(outlying, 0).cumsum(), color=GRAY, linewidth=1)
    titles = "Net spread each year", "Running sum" + " (gray: no cut bars)" * bool(outlying.any())
    for axes, title in zip((yearly, running), titles, strict=True):
        theme.draw_chance_line(axes, y=0)
        axes.set_title(title)
        _format_year_axis(axes)
    yearly.set_ylabel("Percentage points")
    return chart


@apply_theme
def calibration(study: Study) -> Chart:
    bins = require_result(require_result(study.robustness).calibration).bins
    chart = theme.create_data_chart(study, 2.1)
    axes = chart.subplots()
    axes.vlines(bins["predicted"], bins["low"], bins["high"], color=BLUE, linewidth=1)
    axes.plot(bins["predicted"], bins["mean"], "o", color=BLUE)
    ends = [bins["predicted"].min(), bins["predicted"].max()]
    axes.plot(ends, ends, color=GRAY, linewidth=0.8, linestyle="--")
    add_label(axes, "Dashed: as\npredicted", (ends[1], ends[1]), (8, 0), color=GRAY)
    axes.set(xlabel="Predicted chance of beating the industry", ylabel="Share that did")
    theme.format_as_percent(axes.xaxis, axes.yaxis)
    return chart


@apply_theme
def coverage(study: Study) -> Chart:
    by_year = study.diagnostics.by_year
    chart = theme.create_data_chart(study, 2.0)
    firms, delisted = chart.subplots(1, 2)
    firms.bar(by_year.index, by_year["firms"], color=theme.PALE_BLUE)
    firms.bar(by_year.index, by_year["with_signals"], color=BLUE)
    firms.set_title("Firms (dark: with every signal)")
    delisted.bar(by_year.index, by_year["left"], color=BLUE)
    delisted.set(title="Firms delisted", ylim=(0, max(1, by_year["left"].max() * 1.05)))
    for axes in (firms, delisted):
        _format_year_axis(axes, "Year")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        axes.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
    return chart


@apply_theme
def attribution(study: Study) -> Chart:
    """A waterfall from the snapshot's audited spread to this edition's."""
    changes = require_changes(study)
    if not (moves := {formats.CAUSES[step["cause"]]: step["change"] for step in changes["attribution"]}):
        raise InsufficientDataError("One of the two editions has no audited spread.")
    before, after = changes["headlines"]["audit.spread.mean"].values()
    bars = {"Before": before, **moves, "After": after}
    ends = 100 * np.cumsum([before, *moves.values()])
    chart = theme.create_data_chart(study, 1.9)
    axes = chart.subplots()
    axes.use_sticky_edges = False
    colors = [GRAY, *(BLUE if move > 0 else ORANGE for move in moves.values()), GRAY]
    axes.barh(list(bars), 100 * np.array([*bars.values()]), 0.6, [0, *ends[:-1], 0], color=colors)
    axes.vlines(ends, np.arange(len(ends)) - 0.3, np.arange(len(ends)) + 1.3, INK, linewidth=0.6)
    for y, value in enumerate(bars.values()):
        text = formats.points(round(value, 9))
        add_label(axes, text, (1, y), (32, 0), ha="right", xycoords=axes.get_yaxis_transform())
    theme.draw_chance_line(axes, x=0)
    axes.set(xlabel=SPREAD_AXIS, ylim=(len(bars) - 0.4, -0.6))
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
    return chart
