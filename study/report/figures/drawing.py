"""Lays out a `Chart`, and draws it as a PNG."""

import io
import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Literal

from PIL import Image

from study.report.figures.axes import AxisRange, fit
from study.report.figures.canvas import Canvas, Font, default_settings, text_width
from study.report.figures.charts import Chart, Dots, Histogram, Line, Mark, Rule, Scale, Shaded
from study.report.figures.frame import TICK, Frame
from study.report.figures.marks import SYMBOL, draw_marks, draw_symbol

DPI = 170
# These are in inches. The first four are the margins around a panel.
LEFT, RIGHT, ABOVE, BELOW = 0.74, 0.14, 0.3, 0.5
COLOUR_BAR = 0.66  # the right margin of a panel that has one
LEGEND_ROW, AFTER_SYMBOL, AFTER_LABEL = 0.19, 0.06, 0.17
TITLE, LEGEND = Font(9, bold=True), Font(8.5)
SMALLEST_TITLE = 6  # points


def draw(chart: Chart) -> bytes:
    with default_settings():
        return _png(_drawn(chart).image())


def _png(image: Image.Image) -> bytes:
    """A palette makes the file a third of the size, and is quicker to compress."""
    image = image.quantize(method=Image.Quantize.FASTOCTREE)
    # The palette averages close colours, which would leave the background a little grey.
    image.putpalette([255 if value > 250 else value for value in image.getpalette() or ()])
    image.save(picture := io.BytesIO(), "png")
    return picture.getvalue()


def _drawn(chart: Chart) -> Canvas:
    columns = min(chart.columns, len(chart.panels))
    every_mark = [mark for panel in chart.panels for mark in panel.marks]
    legend = _legend_columns(every_mark, chart.width)
    top = LEGEND_ROW * max(map(len, legend), default=0) + 0.05
    above = ABOVE if any(panel.title for panel in chart.panels) else 0.08
    cell_width, cell_height = chart.width / columns, above + chart.height + BELOW
    height = top + cell_height * math.ceil(len(chart.panels) / columns)
    canvas = Canvas(chart.width, height, DPI)
    _draw_legend(canvas, legend, chart.width, height)
    for index, panel in enumerate(chart.panels):
        row, column = divmod(index, columns)
        left = max([LEFT, *(0.1 + text_width(name, TICK, DPI) for name in panel.y.names)])
        right = COLOUR_BAR if any(isinstance(mark, Shaded) for mark in panel.marks) else RIGHT
        frame = Frame(
            canvas,
            left=column * cell_width + left,
            bottom=height - top - (row + 1) * cell_height + BELOW,
            width=cell_width - left - right,
            height=chart.height,
            x_range=_axis_range(panel.x, "x", panel.marks),
            y_range=_axis_range(panel.y, "y", every_mark if chart.share_y else panel.marks),
        )
        repeats_y = column > 0 and panel.y == chart.panels[index - 1].y
        frame.draw_axes(panel.x.label, "" if repeats_y else panel.y.label)
        _draw_title(frame, panel.title)
        draw_marks(frame, list(panel.marks))
    return canvas


def _draw_title(frame: Frame, title: str) -> None:
    """A long title first moves into the left margin, and then gets smaller."""
    end, needed = frame.right + RIGHT / 2, text_width(title, TITLE, DPI)
    start = min(frame.left, max(end - needed, frame.left - LEFT + RIGHT / 2))
    size = max(SMALLEST_TITLE, TITLE.size * min(1, (end - start) / (needed or 1)))
    frame.canvas.text(start, frame.top + 0.13, title, replace(TITLE, size=size), align=0)


def _legend_columns(marks: Sequence[Mark], width: float) -> list[list[Mark]]:
    """One mark for each label, in as many columns as fit the width. Rules come last."""
    by_label: dict[str, Mark] = {}
    for mark in sorted(marks, key=lambda mark: isinstance(mark, Rule)):
        by_label.setdefault(mark.label, mark)
    entries = [mark for label, mark in by_label.items() if label]
    columns: list[list[Mark]] = []
    for rows in range(1, len(entries) + 1):
        columns = [entries[at : at + rows] for at in range(0, len(entries), rows)]
        if sum(map(_column_width, columns)) <= width:
            break
    return columns


def _column_width(column: Sequence[Mark]) -> float:
    longest = max(text_width(mark.label, LEGEND, DPI) for mark in column)
    return SYMBOL + AFTER_SYMBOL + longest + AFTER_LABEL


def _draw_legend(canvas: Canvas, columns: list[list[Mark]], width: float, top: float) -> None:
    widths = list(map(_column_width, columns))
    lefts = accumulate(widths, initial=max(0, (width - sum(widths) + AFTER_LABEL) / 2))
    for column, left in zip(columns, lefts, strict=False):
        for row, mark in enumerate(column):
            y = top - LEGEND_ROW * (row + 0.6)
            draw_symbol(canvas, mark, left, y)
            canvas.text(left + SYMBOL + AFTER_SYMBOL, y, mark.label, LEGEND, align=0)


def _axis_range(scale: Scale, axis: Literal["x", "y"], marks: Sequence[Mark]) -> AxisRange:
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
