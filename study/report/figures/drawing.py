"""Draws a `Chart` as a PNG. Margins are fixed, since automatic layout doubles the cost."""

import io
import math
from collections.abc import Sequence
from typing import Any, Literal

import matplotlib.style
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from study.report.figures.axes import AxisRange, fit
from study.report.figures.charts import (
    INK,
    PALE,
    Chart,
    Dots,
    Histogram,
    Line,
    Mark,
    Panel,
    Rule,
    Scale,
    Shaded,
)
from study.report.wording import number

# In inches.
LEFT, RIGHT, ABOVE, BELOW = 0.74, 0.14, 0.3, 0.5
LEGEND_ROW, COLOUR_BAR, LETTER = 0.21, 0.62, 0.06

STYLE: dict[str, Any] = {
    "font.size": 9,
    "text.parse_math": False,
    "text.color": INK,
    "axes.labelcolor": INK,
    "axes.edgecolor": PALE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "grid.color": "#edf0f3",
    **{f"{axis}tick.labelsize": 8 for axis in "xy"},
    **{f"{axis}tick.labelcolor": "#52606d" for axis in "xy"},
    **{f"{axis}tick.major.size": 0 for axis in "xy"},
}
LINES: dict[str, dict[str, Any]] = {
    "solid": {"linewidth": 1.6},
    "dashed": {"linewidth": 1.4, "linestyle": (0, (3, 1.5))},
    "dotted": {"linewidth": 1.4, "marker": "o", "markersize": 3.5},
    "thin": {"linewidth": 0.8, "zorder": 1.8},
    "steps": {"linewidth": 1.6, "drawstyle": "steps-post"},
}
RULE: dict[str, Any] = {"linewidth": 1, "linestyle": (0, (1, 2)), "zorder": 1.9}
DOTS: dict[str, dict[str, Any]] = {
    "dot": {"marker": "o", "markersize": 5.5},
    "faint": {"marker": "o", "markersize": 3.5, "alpha": 0.45, "markeredgewidth": 0},
    "cross": {"marker": "x", "markersize": 5},
    "hollow": {"marker": "o", "markersize": 5, "markerfacecolor": "white"},
    "arrow": {"marker": ">", "markersize": 6},
    "star": {
        "marker": "*",
        "markersize": 12,
        "markeredgecolor": "white",
        "zorder": 4,
        "clip_on": False,
    },
}


def draw(chart: Chart) -> bytes:
    # Starting from the default style keeps the user's matplotlibrc out of the result.
    with matplotlib.style.context(["default", STYLE]):
        canvas = FigureCanvasAgg(_figure(chart))
        canvas.draw()
    return _png(np.asarray(canvas.buffer_rgba()))


def _png(pixels: np.ndarray) -> bytes:
    """A palette makes the file a third of the size, and is quicker to compress."""
    image = Image.fromarray(pixels).convert("RGB").quantize(method=Image.Quantize.FASTOCTREE)
    # The palette averages close colours, which would leave the background a little grey.
    image.putpalette([255 if value > 250 else value for value in image.getpalette() or ()])
    image.save(picture := io.BytesIO(), "png")
    return picture.getvalue()


def _figure(chart: Chart) -> Figure:
    whole = chart.width
    columns = min(chart.columns, len(chart.panels))
    every_mark = [mark for panel in chart.panels for mark in panel.marks]
    rules_last = sorted(every_mark, key=lambda mark: isinstance(mark, Rule))
    labels = list(dict.fromkeys(mark.label for mark in rules_last if mark.label))
    per_row = _legend_columns(labels, whole)
    top = LEGEND_ROW * math.ceil(len(labels) / per_row) + 0.05
    above = ABOVE if any(panel.title for panel in chart.panels) else 0.08
    cell = above + chart.height + BELOW
    height = top + cell * math.ceil(len(chart.panels) / columns)
    figure = Figure((whole, height), dpi=170)
    handles: dict[str, Artist] = {}
    for index, panel in enumerate(chart.panels):
        row, column = divmod(index, columns)
        letters = max(map(len, "\n".join(panel.y.names).split("\n")))
        left = max(LEFT, 0.15 + LETTER * letters)
        right = COLOUR_BAR if any(isinstance(mark, Shaded) for mark in panel.marks) else RIGHT
        width = whole / columns - left - right
        x, y = column * whole / columns + left, height - top - (row + 1) * cell + BELOW
        axes = figure.add_axes((x / whole, y / height, width / whole, chart.height / height))
        vertical = _ruler(panel.y, "y", every_mark if chart.share_y else panel.marks)
        horizontal = _ruler(panel.x, "x", panel.marks)
        _frame(axes, panel, horizontal, vertical, width)
        if column and panel.y == chart.panels[index - 1].y:
            axes.set_ylabel("")
        for mark in panel.marks:
            handles.setdefault(mark.label, _mark(axes, mark, horizontal, vertical))
    if labels:
        figure.legend(
            [handles[label] for label in labels],
            labels,
            loc="upper center",
            ncols=per_row,
            frameon=False,
            fontsize=8.5,
            borderaxespad=0,
            columnspacing=1.4,
            handlelength=1.6,
            handletextpad=0.5,
        )
    return figure


def _legend_columns(labels: Sequence[str], width: float) -> int:
    """As many as fit the width. A legend fills column after column."""
    for columns in range(len(labels), 1, -1):
        groups = np.array_split([len(label) for label in labels], columns)
        if sum(0.42 + 0.063 * group.max() for group in groups) <= width:
            return math.ceil(len(labels) / math.ceil(len(labels) / columns))
    return 1


def _ruler(scale: Scale, axis: Literal["x", "y"], marks: Sequence[Mark]) -> AxisRange:
    values: list[float | None] = []
    extras: list[float | None] = []
    winners: list[float | None] = []
    for mark in marks:
        match mark:
            case Rule():
                values += [mark.at] if mark.axis == axis else []
            case Histogram():
                values += mark.edges if axis == "x" else [0, *mark.heights]
            case _:
                values += getattr(mark, axis)
        match mark, axis:
            case (Line(band=(low, high)), "y") | (Dots(spread=(low, high)), "x"):
                extras += [*low, *high]
        if isinstance(mark, Dots) and mark.style in ("star", "dot"):
            winners += getattr(mark, axis)
        elif isinstance(mark, Rule) and mark.axis == axis:
            winners.append(mark.at)
    return fit(scale, values, extras, winners)


def _frame(axes: Axes, panel: Panel, x: AxisRange, y: AxisRange, width: float) -> None:
    axes.set(xlim=(x.low, x.high), ylim=(y.high, y.low) if y.names else (y.low, y.high))
    axes.set_xticks(*x.ticks(most=min(8, round(width / (0.52 if x.high < 1e4 else 0.62)))))
    axes.set_yticks(*y.ticks(most=6))
    axes.set_xlabel(panel.x.label)
    axes.set_ylabel(panel.y.label)
    # Fixed positions spare matplotlib from measuring every tick label to place the labels.
    axes.xaxis.set_label_coords(0.5, -0.24 / (axes.bbox.height / axes.figure.dpi))
    axes.yaxis.set_label_coords(-0.54 / width, 0.5)
    size = max(6, min(9, 112 * (width + RIGHT) / max(1, len(panel.title))))  # so that it fits
    axes.set_title(panel.title, loc="left", fontsize=size, fontweight="bold", y=1)


def _mark(axes: Axes, mark: Mark, x: AxisRange, y: AxisRange) -> Artist:
    """Draws the mark, and returns what stands for it in a legend."""
    match mark:
        case Line():
            if mark.band:
                low, high = map(y, mark.band)
                axes.fill_between(x(mark.x), low, high, color=mark.colour, alpha=0.16, linewidth=0)
            return axes.plot(x(mark.x), y(mark.y), color=mark.colour, **LINES[mark.style])[0]
        case Dots():
            if mark.spread:
                low, high = map(x, mark.spread)
                axes.hlines(y(mark.y), low, high, color=mark.colour, linewidth=1.6, zorder=1.9)
            look = {"color": mark.colour, "linestyle": "", **DOTS[mark.style]}
            return axes.plot(x(mark.x), y(mark.y), **look)[0]
        case Rule():
            across, ruler = (axes.axvline, x) if mark.axis == "x" else (axes.axhline, y)
            return across(ruler([mark.at])[0], color=mark.colour, **RULE)
        case Histogram():
            return axes.stairs(y(mark.heights), x(mark.edges), fill=True, color=mark.colour)
        case Shaded():
            return _shaded(axes, mark, x, y)


def _shaded(axes: Axes, mark: Shaded, x: AxisRange, y: AxisRange) -> Artist:
    """Colours go by rank, so that a few huge losses do not hide the differences among the best."""
    shades = np.array(mark.shades)
    ranks = np.searchsorted(np.sort(shades), shades) / max(1, len(shades) - 1)
    order = np.argsort(-ranks, kind="stable")
    dots = axes.scatter(
        x(mark.x)[order],
        y(mark.y)[order],
        c=ranks[order],
        s=26 if len(shades) < 500 else 6,
        vmin=0,
        vmax=1,
        linewidths=0,
    )
    bar = axes.figure.colorbar(dots, cax=axes.inset_axes((1.03, 0, 0.035, 1)))
    places = [0, 0.25, 0.5, 0.75, 1]
    bar.set_ticks(places, labels=[number(value) for value in np.quantile(shades, places)])
    bar.outline.set_visible(False)
    return dots
