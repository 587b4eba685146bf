"""A panel's place on the canvas, with its axes, ticks and grid."""

from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np

from study.report.figures.axes import Array, AxisRange
from study.report.figures.canvas import Canvas, Font, Pen
from study.report.figures.charts import PALE, Values

LABEL, TICK = Font(9), Font(8, "#52606d")
TICK_GAP = 0.05  # inches between an axis and its ticks' labels
_GRID, _THIN = "#edf0f3", Pen(0.8)
_FAR = 100  # Values are held within this many panel sizes, because the renderer can overflow.


@dataclass(frozen=True)
class Frame:
    """The position and the size are in inches."""

    canvas: Canvas
    left: float
    bottom: float
    width: float
    height: float
    x_range: AxisRange
    y_range: AxisRange

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def top(self) -> float:
        return self.bottom + self.height

    def x(self, values: Values) -> Array:
        """Where these values of the horizontal axis lie on the canvas."""
        return self.left + self.width * _shares(self.x_range, values)

    def y(self, values: Values) -> Array:
        """Where these values of the vertical axis lie. Names run from the top down."""
        shares = _shares(self.y_range, values)
        return self.bottom + self.height * (1 - shares if self.y_range.names else shares)

    def clipped(self) -> AbstractContextManager[None]:
        return self.canvas.clipped(self.left, self.bottom, self.width, self.height)

    def draw_axes(self, x_label: str, y_label: str) -> None:
        canvas, left, right, bottom, top = self.canvas, self.left, self.right, self.bottom, self.top
        room = 0.52 if self.x_range.high < 1e4 else 0.62  # inches for each tick's label
        values, labels = self.x_range.ticks(most=min(8, max(2, round(self.width / room))))
        for x, label in zip(self.x(values), labels, strict=True):
            canvas.line([x, x], [bottom, top], _GRID, _THIN)
            canvas.text(x, bottom - 2 * TICK_GAP, label, TICK)
        values, labels = self.y_range.ticks(most=6)
        for y, label in zip(self.y(values), labels, strict=True):
            canvas.line([left, right], [y, y], _GRID, _THIN)
            canvas.text(left - TICK_GAP, y, label, TICK, align=1)
        canvas.line([left, left, right], [top, bottom, bottom], PALE, _THIN)
        canvas.text(left + self.width / 2, bottom - 0.3, x_label, LABEL)
        canvas.vertical_text(left - 0.62, bottom + self.height / 2, y_label, LABEL)


def _shares(axis: AxisRange, values: Values) -> Array:
    """0 at the axis's low end, and 1 at its high end. A value that is not finite becomes NaN."""
    shares = (axis(values) - axis.low) / (axis.high - axis.low)
    return np.where(np.isfinite(shares), shares.clip(-_FAR, _FAR), np.nan)
