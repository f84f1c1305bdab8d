"""The look that every figure shares."""

import textwrap
import warnings
from collections.abc import Callable, Mapping
from functools import wraps
from io import StringIO
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.font_manager import findfont, fontManager, get_font

from peerbeat.analysis.results import Study
from peerbeat.errors import InsufficientDataError
from peerbeat.report.formats import SIMULATED, setting
from peerbeat.terminal import print_text

# Dark blue and light orange stay apart under color blindness and in grayscale.
BLUE, ORANGE, GRAY, INK = "#0b5394", "#d9730d", "#6b7280", "#1f2933"
PALE_BLUE, PALE_GRAY = "#b7cfe6", "#d5d9df"
WIDTH = 4.6  # inches: narrow enough for the same drawing to stay legible on a phone
SMALL = 8.5
WHITE_BOX = {"facecolor": "white", "edgecolor": "none", "pad": 1}  # for a label that may lie on a line

for font in Path(__file__).with_name("fonts").glob("*.otf"):
    fontManager.addfont(font)

STYLE: dict[Any, Any] = {
    "font.family": ["Source Sans 3", "DejaVu Sans"],
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,  # a name with dollar signs is not a formula
    "axes.edgecolor": GRAY,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.6,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9,
    "axes.titleweight": "bold",
    "lines.linewidth": 1.6,
    "lines.markersize": 5,
    **{f"{axis}tick.{key}": value for axis in "xy" for key, value in [("color", GRAY), ("labelcolor", INK)]},
    **{f"{axis}tick.labelsize": SMALL for axis in "xy"},
    "svg.fonttype": "path",  # so that no reader needs the font
    "svg.hashsalt": "peerbeat",  # the same bytes every time
}


class Chart(Figure):
    """A matplotlib figure that keeps the style when it is saved, and shows itself in a notebook."""

    def __init__(self, height: float, source: str = "") -> None:
        super().__init__(figsize=(WIDTH, height), layout="constrained", facecolor="white")
        if source:
            self.suptitle(source, x=0.995, ha="right", color=GRAY, fontsize=SMALL)

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with mpl.rc_context(STYLE), warnings.catch_warnings():
            # In a chapter this warning would be printed on the page. `warn_missing_glyphs` reports it.
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
            super().savefig(*args, **kwargs)

    def _repr_svg_(self) -> str:
        self.savefig(
            svg := StringIO(), format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"])
        )
        return svg.getvalue()


def warn_missing_glyphs(text: str) -> None:
    """Name the characters of `text` that none of the figures' fonts has, on standard error."""
    fonts = [get_font(findfont(family)).get_charmap() for family in STYLE["font.family"]]
    if missing := {
        char: None for char in " ".join(text.split()) if all(ord(char) not in font for font in fonts)
    }:
        message = (
            f"peerbeat: the figures have no glyph for {' '.join(missing)}. Change the label in study.yml."
        )
        print_text(message, to_stderr=True)


def apply_theme[**Arguments](draw: Callable[Arguments, Chart]) -> Callable[Arguments, Chart]:
    """Draw in the shared style. If the data cannot support the figure, give the reason instead."""

    @wraps(draw)
    def draw_with_theme(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Chart:
        with mpl.rc_context(STYLE):
            try:
                return draw(*args, **kwargs)
            except InsufficientDataError as reason:
                chart = Chart(0.7)
                chart.text(0.5, 0.5, textwrap.fill(f"Not shown. {reason}", 80), ha="center", va="center")
                return chart

    return draw_with_theme


def create_data_chart(study: Study, height: float) -> Chart:
    """A chart of the study's own data, marked if those are simulated."""
    return Chart(height, SIMULATED if study.provenance.simulated else "")


def format_as_percent(*axes: Axis) -> None:
    for axis in axes:
        axis.set_major_formatter(lambda share, _: setting(round(share, 9)))


def draw_chance_line(axes: Axes, *, x: float | None = None, y: float | None = None) -> None:
    """Mark the value of a model with no skill. With neither `x` nor `y`, that is the diagonal."""
    style: dict[str, Any] = {"color": GRAY, "linewidth": 0.8, "linestyle": (0, (4, 3)), "zorder": 1}
    if x is not None:
        axes.axvline(x, **style)
    elif y is not None:
        axes.axhline(y, **style)
    else:
        axes.axline((0.5, 0.5), slope=1, **style)


def add_label(axes: Axes, text: str, point: Any, offset: tuple[float, float], **style: Any) -> None:
    """Put `text` at an `offset` in points from a `point` in data coordinates, aligned away from it."""
    align = "left" if offset[0] > 0 else "right" if offset[0] < 0 else "center"
    style = {"ha": align, "va": "center", "fontsize": SMALL, **style}
    axes.annotate(text, point, offset, textcoords="offset points", annotation_clip=False, **style)


def label_line_ends(axes: Axes, x: float, ends: Mapping[str, tuple[float, str]]) -> None:
    """Label lines, given as name: (height, color), at `x`, moved apart where they would overlap."""
    low, high = axes.get_ylim()
    floor = low
    for name, (height, color) in sorted(ends.items(), key=lambda end: end[1][0]):
        height = max(height, floor)
        add_label(axes, name, (x, height), (5, 0), color=color)
        floor = height + 0.09 * (high - low)
