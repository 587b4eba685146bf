"""Draws each kind of mark in its panel, and its symbol in the legend."""

import matplotlib
import numpy as np

from study.report.figures.axes import Array
from study.report.figures.canvas import Canvas, Marker, Pen
from study.report.figures.charts import Dots, Histogram, Line, Mark, Rule, Shaded
from study.report.figures.frame import TICK, TICK_GAP, Frame
from study.report.wording import distinct_numbers

SYMBOL = 0.19  # the width of a symbol in the legend, in inches
PENS = {
    "solid": Pen(1.6),
    "dotted": Pen(1.4),
    "thin": Pen(0.8),
    "steps": Pen(1.6),
}
MARKERS = {
    "dot": Marker("o", 5.5),
    "faint": Marker("o", 3.5, opacity=0.45, edge=0),
    "cross": Marker("x", 5),
    "hollow": Marker("o", 5, fill="white"),
    "arrow": Marker(">", 6),
    "star": Marker("*", 12, edge_colour="white"),
}
_RULE, _ON_LINE = Pen(1, (1, 2)), Marker("o", 3.5)
_BAND_OPACITY = 0.16
_BAR_STEPS = 32  # the number of colours in a colour bar


def draw_marks(frame: Frame, marks: list[Mark]) -> None:
    """Areas go at the back. Stars go in front, and may reach beyond the panel's edge."""
    with frame.clipped():
        for mark in marks:
            if isinstance(mark, Line) and mark.band:
                low, high = map(frame.y, mark.band)
                _band(frame, frame.x(mark.x), low, high, mark.colour)
        for mark in sorted(marks, key=_layer):
            _mark(frame, mark)
    for mark in marks:
        if isinstance(mark, Shaded):
            _colour_bar(frame, mark)
        elif isinstance(mark, Dots) and mark.style == "star":
            frame.canvas.dots(frame.x(mark.x), frame.y(mark.y), mark.colour, MARKERS["star"])


def _layer(mark: Mark) -> int:
    match mark:
        case Histogram() | Shaded():
            return 0
        case Line(style="thin"):
            return 1
        case Rule():
            return 2
    return 3


def _mark(frame: Frame, mark: Mark) -> None:
    canvas = frame.canvas
    match mark:
        case Line():
            _line(canvas, frame.x(mark.x), frame.y(mark.y), mark)
        case Dots() if mark.style != "star":
            y = frame.y(mark.y)
            if mark.spread:
                for low, high, at in zip(*map(frame.x, mark.spread), y, strict=True):
                    canvas.line([low, high], [at, at], mark.colour, PENS["solid"])
            canvas.dots(frame.x(mark.x), y, mark.colour, MARKERS[mark.style])
        case Rule(axis="x"):
            canvas.line(frame.x([mark.at] * 2), [frame.bottom, frame.top], mark.colour, _RULE)
        case Rule():
            canvas.line([frame.left, frame.right], frame.y([mark.at] * 2), mark.colour, _RULE)
        case Histogram():
            heights = [0, *np.repeat(mark.heights, 2), 0]
            canvas.area(frame.x(mark.edges).repeat(2), frame.y(heights), mark.colour)
        case Shaded():
            _shaded(frame, mark)


def _line(canvas: Canvas, x: Array, y: Array, line: Line) -> None:
    if line.style == "steps":
        x, y = x.repeat(2)[1:], y.repeat(2)[:-1]
    canvas.line(x, y, line.colour, PENS[line.style])
    if line.style == "dotted":
        canvas.dots(x, y, line.colour, _ON_LINE)


def _band(frame: Frame, x: Array, low: Array, high: Array, colour: str) -> None:
    """The band is interrupted wherever one of its ends is missing."""
    known = np.flatnonzero(np.isfinite(x + low + high))
    for run in np.split(known, np.flatnonzero(np.diff(known) > 1) + 1):
        back = run[::-1]
        frame.canvas.area([*x[run], *x[back]], [*low[run], *high[back]], colour, _BAND_OPACITY)


def _shaded(frame: Frame, mark: Shaded) -> None:
    """Colours go by rank, so that a few huge losses do not hide the differences among the best."""
    shades, x, y = np.array(mark.shades), frame.x(mark.x), frame.y(mark.y)
    ranks = np.searchsorted(np.sort(shades), shades) / max(1, len(shades) - 1)
    colours = matplotlib.colormaps["viridis"](ranks)
    marker = Marker("o", 5.1 if len(shades) < 500 else 2.5, edge=0)
    for at in np.argsort(-ranks, kind="stable"):
        frame.canvas.dots([x[at]], [y[at]], tuple(colours[at]), marker)


def _colour_bar(frame: Frame, mark: Shaded) -> None:
    left, right = frame.right + 0.07, frame.right + 0.15
    colours = matplotlib.colormaps["viridis"](np.linspace(0, 1, _BAR_STEPS))
    for at, colour in enumerate(colours):
        low = frame.bottom + frame.height * at / _BAR_STEPS
        corners = [left, right, right, left], [low, low, frame.top, frame.top]
        frame.canvas.area(*corners, tuple(colour))
    places = [0, 0.25, 0.5, 0.75, 1]
    labels = distinct_numbers(np.quantile(mark.shades, places).tolist(), most_digits=4)
    for place, label in zip(places, labels, strict=True):
        frame.canvas.text(right + TICK_GAP / 2, frame.bottom + place * frame.height, label, TICK, 0)


def draw_symbol(canvas: Canvas, mark: Mark, left: float, y: float) -> None:
    right, middle = left + SYMBOL, left + SYMBOL / 2
    match mark:
        case Line():
            canvas.line([left, right], [y, y], mark.colour, PENS[mark.style])
            if mark.style == "dotted":
                canvas.dots([middle], [y], mark.colour, _ON_LINE)
        case Dots():
            canvas.dots([middle], [y], mark.colour, MARKERS[mark.style])
        case Rule():
            canvas.line([left, right], [y, y], mark.colour, _RULE)
        case Histogram():
            canvas.line([left, right], [y, y], mark.colour, Pen(6))
