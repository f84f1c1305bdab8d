"""Figures of Part I."""

import textwrap

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
lazy import seaborn as sns

from peerbeat.analysis.results import Study
from peerbeat.errors import InsufficientDataError
from peerbeat.report import formats
from peerbeat.report.figures import theme
from peerbeat.report.figures.theme import BLUE, GRAY, INK, ORANGE, Chart, add_label, apply_theme

LONG_TAILS = 40  # interquartile ranges, beyond which nearly all values would share one linear bin


@apply_theme
def sigmoid() -> Chart:
    chart = Chart(1.8)
    axes = chart.subplots()
    z = np.linspace(-6, 6, 121)
    axes.axhspan(0, 1, color="#f3f5f7", zorder=0)
    axes.plot([-3, 3], [-0.25, 1.25], color=ORANGE, linestyle="--")
    axes.plot(z, 1 / (1 + np.exp(-z)), color=BLUE)
    add_label(axes, "A straight line leaves the range", (2.6, 1.15), (-10, 0), color=ORANGE)
    add_label(axes, "The sigmoid stays inside it", (3.8, 0.72), (0, 0), color=BLUE)
    axes.set(xlabel="Score z (log-odds)", ylabel="Probability", yticks=[0, 0.5, 1], xlim=(-6, 6))
    return chart


@apply_theme
def distributions(study: Study) -> Chart:
    baseline, labels = study.baseline, study.settings.labels
    chart = theme.create_data_chart(study, 0.5 + min(1.2 * len(labels), 6.6))
    for row, (name, label) in zip(chart.subplots(len(labels), 2, squeeze=False), labels.items(), strict=True):
        _draw_histogram(row[0], baseline.raw_percentiles[name], f"{label}, raw")
        _draw_histogram(row[1], baseline.percentiles[name], "Winsorized")
    chart.supylabel("Share of firm-years", fontsize="medium")
    return chart


def _draw_histogram(axes: Axes, percentiles: pd.Series, title: str) -> None:
    """Equally spaced percentiles stand in for the rows. Long tails get an arcsinh scale."""
    extremes, width = percentiles.to_numpy()[[0, -1]], percentiles[0.75] - percentiles[0.25]
    axes.locator_params("x", nbins=4)
    if 0 < LONG_TAILS * width < np.ptp(extremes):
        axes.set_xscale("asinh", linear_width=width)
        axes.plot(extremes, [0, 0], "^", color=ORANGE, clip_on=False, zorder=3)
        # Zero, and the powers of ten that are at least a quarter of the axis apart.
        ticks = [0.0]
        for power in 10.0 ** np.arange(-12, 19):
            if np.ptp(np.arcsinh([ticks[-1], power] / width)) >= np.ptp(np.arcsinh(extremes / width)) / 4:
                ticks.append(power)
        axes.set(xticks=sorted({*ticks, *np.negative(ticks)}), xlim=extremes)
        axes.minorticks_off()
    style = {"color": BLUE, "alpha": 0.3, "edgecolor": "white", "line_kws": {"linewidth": 1.1}}
    sns.histplot(x=percentiles.to_numpy(), bins=45, stat="proportion", kde=True, ax=axes, **style)
    axes.set(title=textwrap.fill(title, 34), ylabel="")
    axes.locator_params("y", nbins=2, steps=[1, 2, 5, 10])
    axes.xaxis.set_major_formatter(lambda value, _: _format_compact(value))
    theme.format_as_percent(axes.yaxis)


def _format_compact(value: float) -> str:
    units = [(1e9, "bn"), (1e6, "m"), (1e3, "k")]
    size, suffix = next((unit for unit in units if abs(value) >= unit[0]), (1, ""))
    return f"{round(value / size, 12):zg}{suffix}".replace("-", "−")


@apply_theme
def fitted_probability(study: Study) -> Chart:
    chart = theme.create_data_chart(study, 2.0)
    axes = chart.subplots()
    curve, first = study.baseline.fitted_curve, study.settings.signals[0]
    axes.fill_between(curve.index, curve["low"], curve["high"], color=theme.PALE_BLUE, linewidth=0)
    axes.plot(curve["probability"], color=BLUE)
    theme.draw_chance_line(axes, y=0.5)
    axes.margins(x=0.06, y=0.25)
    add_label(axes, "Coin toss", (axes.get_xlim()[1], 0.5), (4, 0), color=GRAY)
    firms = study.baseline.example_firms
    for name, firm in firms.iterrows():
        point = firm[first.name], firm["probability"]
        axes.plot(*point, "o", color=ORANGE, markeredgecolor="white", markersize=7)
        side = 12 if name == firms["probability"].idxmax() else -12
        add_label(axes, f"{name}: {formats.percent(point[1])}", point, (0, side), bbox=theme.WHITE_BOX)
    axes.set(xlabel=textwrap.fill(first.label, 60), ylabel="Chance of beating\nthe industry")
    axes.xaxis.set_major_formatter(lambda value, _: _format_compact(value))
    theme.format_as_percent(axes.yaxis)
    return chart


@apply_theme
def roc(study: Study) -> Chart:
    chart = theme.create_data_chart(study, 2.5)
    axes = chart.subplots()
    curve, test = study.baseline.roc, study.baseline.test
    theme.draw_chance_line(axes)
    axes.plot(curve["false_positive_rate"], curve["true_positive_rate"], color=BLUE)
    axes.plot(1 - test["specificity"], test["sensitivity"], "o", color=ORANGE, markeredgecolor="white", ms=7)
    add_label(axes, f"Model: AUC {formats.number(study.baseline.auc)}", (0.02, 0.95), (2, 0), color=BLUE)
    add_label(axes, f"● Threshold {test['threshold']:g}", (0.02, 0.86), (2, 0), color=ORANGE)
    add_label(axes, "Dashed: chance", (1, 0.06), (-2, 0), color=GRAY)
    axes.set(xlim=(0, 1), ylim=(0, 1), aspect="equal")
    axes.set(xlabel="Losers picked (1 − specificity)", ylabel="Winners picked (sensitivity)")
    axes.set(xticks=[0, 0.25, 0.5, 0.75, 1], yticks=[0, 0.25, 0.5, 0.75, 1])
    theme.format_as_percent(axes.xaxis, axes.yaxis)
    return chart


@apply_theme
def thresholds(study: Study) -> Chart:
    chart = theme.create_data_chart(study, 2.1)
    axes = chart.subplots()
    sweep = study.baseline.threshold_range
    styles = {"sensitivity": (BLUE, "-"), "specificity": (ORANGE, "--"), "precision": (INK, "o-")}
    for measure, (color, line) in styles.items():
        axes.plot(sweep["threshold"], sweep[measure], line, color=color, markersize=2.5)
    base_rate = study.baseline.split["winner_share"]["training"]
    theme.draw_chance_line(axes, y=base_rate)
    axes.set(xlabel="Threshold", ylabel="Training sample", ylim=(-0.03, 1.03), xticks=sweep["threshold"][::5])
    axes.margins(x=0.005)
    theme.format_as_percent(axes.yaxis)
    last = sweep.ffill().fillna(base_rate).iloc[-1]
    ends = {measure.capitalize(): (last[measure], color) for measure, (color, _) in styles.items()}
    theme.label_line_ends(axes, last["threshold"], {**ends, "Precision by chance": (base_rate, GRAY)})
    return chart


@apply_theme
def quintiles(study: Study) -> Chart:
    chart = theme.create_data_chart(study, 2.4)
    returns = study.baseline.quintile_returns
    if returns.loc["spread"].isna().all():
        raise InsufficientDataError("In every test year, tied probabilities leave the top quintile empty.")
    panels = {"log": ("Mean log return", ORANGE), "simple": ("Mean simple return", BLUE)}
    for axes, (kind, (title, color)) in zip(chart.subplots(1, 2, sharey=True), panels.items(), strict=True):
        means = returns[kind].drop("spread")
        bars = axes.bar([f"Q{quintile}" for quintile in means.index], means, color=color, width=0.65)
        axes.bar_label(bars, [formats.percent(mean) for mean in means], fontsize=theme.SMALL, padding=2)
        axes.axhline(0, color=GRAY, linewidth=0.6)
        axes.set_title(f"{title}\nQ5 − Q1: {formats.points(returns[kind]['spread'])} points")
        axes.set_xlabel("Lowest to highest probability")
        axes.margins(y=0.3)
        theme.format_as_percent(axes.yaxis)
    chart.axes[0].set_ylabel("Next year’s return")
    return chart


@apply_theme
def loss_curve(study: Study) -> Chart:
    chart = theme.create_data_chart(study, 1.6)
    axes = chart.subplots()
    loss = study.baseline.descent.loss
    axes.semilogx(loss.drop(0), color=BLUE)
    theme.draw_chance_line(axes, y=loss[0])
    add_label(axes, "The start: a coin toss", (loss.index[-1], loss[0]), (-1, -8), color=GRAY)
    axes.set(xlabel="Iteration (log scale)", ylabel="Log-loss")
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.ticklabel_format(axis="y", useOffset=False)
    axes.minorticks_off()
    return chart


@apply_theme
def toy_descent(study: Study) -> Chart:
    chart = Chart(2.9, formats.SIMULATED)
    data, surface, losses = chart.subplot_mosaic("ab;cb", width_ratios=[2, 3]).values()
    toy, end = study.toy, study.toy.path.iloc[-1]

    x = np.linspace(toy.points["x"].min(), toy.points["x"].max())
    data.plot(toy.points["x"], toy.points["y"], "o", color=GRAY, alpha=0.6, markersize=3)
    data.plot(x, 1 / (1 + np.exp(-end["intercept"] - end["slope"] * x)), color=BLUE)
    data.set(title="Data and fitted curve", xlabel="Signal x", ylabel="Outcome", yticks=[0, 0.5, 1])

    grid = toy.surface
    surface.contour(grid.columns, grid.index, grid, 14, colors=theme.PALE_GRAY, linewidths=0.8)
    surface.plot(toy.path["intercept"], toy.path["slope"], "o-", color=BLUE, markersize=2.5, linewidth=0.8)
    surface.plot(*toy.truth, "x", color=ORANGE, markeredgewidth=1.5)
    add_label(surface, "Start", toy.path.iloc[0, :2], (0, -8), color=INK)
    add_label(surface, "End", end.iloc[:2], (0, 8), color=INK)
    add_label(surface, "Truth", toy.truth, (-5, 0), color=ORANGE)
    surface.set(title="Path over the loss", xlabel="Intercept", ylabel="Slope")

    losses.plot(toy.path["loss"], color=BLUE)
    losses.set(title="Loss by iteration", xlabel="Iteration", ylabel="Log-loss", ylim=(0, None))
    return chart


@apply_theme
def smarket_correlations(study: Study) -> Chart:
    chart = Chart(1.9)
    axes, correlations = chart.subplots(), study.smarket.correlations
    cells = {"annot": correlations.map(formats.number, decimals=2), "fmt": "", "linewidths": 1}
    sns.heatmap(correlations.abs(), vmin=0, vmax=1, cmap="Blues", cbar=False, ax=axes, **cells)
    axes.tick_params(length=0)
    return chart


@apply_theme
def smarket_volume(study: Study) -> Chart:
    chart = Chart(1.4)
    axes = chart.subplots()
    days = study.smarket.days
    axes.plot(days["Volume"], color=BLUE, linewidth=0.5)
    first_days = days["Year"].drop_duplicates()
    axes.set_xticks(first_days.index, first_days)
    axes.set(xlabel="Trading days, marked at the start of each year", ylabel="Shares traded\n(billions)")
    axes.set(ylim=(0, None), xlim=(0, len(days)))
    return chart
