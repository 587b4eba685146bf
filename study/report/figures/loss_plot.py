"""Draws a trial's `loss.png`.

Many trials have the same axes. So those are cached as a background, and only the lines are drawn
each time.
"""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from study.report.figures.axes import Array, AxisRange, fit
from study.report.figures.canvas import Canvas, Marker, Pen, default_settings
from study.report.figures.charts import Scale
from study.report.figures.frame import LABEL, Frame

_LINES = {"training": "#2a6fb0", "validation": "#d9662b"}
_SOLID, _DASHED = Pen(1.5), Pen(1.5, (5.5, 2.4))
_DECADES = 3  # Axes end on multiples of this, so that many trials share a background.
_DEEPEST = 15  # Losses that lie more decades than this below the highest are rounding error.


@dataclass(frozen=True)
class StrengthPath:
    """The trials of an exactly solved arm."""

    scale: Scale  # of its main strength
    strengths: np.ndarray
    losses: np.ndarray  # [trial, training | validation]


class _Plot:
    def __init__(self, x: AxisRange, y: AxisRange, x_label: str, title: str) -> None:
        self.canvas = canvas = Canvas(4.8, 3.2, dpi=100)
        self.frame = Frame(canvas, 0.8, 0.48, 3.8, 2.2, x, y)
        self.frame.draw_axes(x_label, "loss")
        canvas.text(2.4, 3.07, title, LABEL)
        for left, (name, colour) in zip((2.7, 3.65), _LINES.items(), strict=True):
            canvas.line([left, left + 0.22], [2.83, 2.83], colour, _SOLID)
            canvas.text(left + 0.28, 2.83, name, LABEL, align=0)
        self.background = canvas.pixels.copy()

    def clear(self) -> None:
        self.canvas.pixels[:] = self.background

    def draw(self, x: Array, losses: np.ndarray, pen: Pen | None = None, dot: float = 0) -> None:
        """`x` is in inches, and `losses` is [point, training | validation].

        Losses below the axis are drawn on it.
        """
        frame = self.frame
        with frame.clipped():
            for colour, curve in zip(_LINES.values(), losses.T, strict=True):
                y = frame.y(curve).clip(frame.bottom + frame.height / 200)
                if pen:
                    self.canvas.line(x, y, colour, pen)
                if dot:
                    self.canvas.dots(x, y, colour, Marker("o", dot))

    def save(self, file: Path) -> None:
        self.canvas.image().save(file, compress_level=1, compress_type=zlib.Z_RLE)


@lru_cache(maxsize=32)
def _cached(x: AxisRange, y: AxisRange, x_label: str, title: str) -> _Plot:
    with default_settings():
        return _Plot(x, y, x_label, title)


def _blank(x: AxisRange, y: AxisRange, x_label: str, title: str = "") -> _Plot:
    (plot := _cached(x, y, x_label, title)).clear()
    return plot


def _whole_decades(losses: np.ndarray) -> AxisRange:
    """A log axis that ends on powers of ten. It is linear if the user's own loss is negative."""
    values = losses[np.isfinite(losses)]
    if not values.size:
        return AxisRange(True, -1, 1)
    if values.min() < 0:
        reach = 10.0 ** math.ceil(math.log10(np.abs(values).max()))
        return AxisRange(False, -reach, reach)
    powers = np.log10(values.clip(1e-280))
    low, high = math.floor(powers.min()), math.floor(powers.max()) + 1
    if high - low > 2:
        low, high = low - low % _DECADES, high + -high % _DECADES
    return AxisRange(True, max(low, high - _DEEPEST), high)


def _rounded(axis: AxisRange) -> AxisRange:
    """The range, rounded outwards so that the next round's trials can share its background."""
    step = 2.0 ** math.floor(math.log2((axis.high - axis.low) / 8))
    low, high = math.floor(axis.low / step), math.ceil(axis.high / step)
    return AxisRange(axis.log, low * step, high * step)


def draw_curves(file: Path, epochs: Sequence[int], losses: np.ndarray) -> None:
    """`losses` is [epoch, training | validation]. An exact solution has the one epoch 0."""
    if epochs[-1]:
        plot = _blank(AxisRange(False, 0, epochs[-1]), _whole_decades(losses), "epoch")
    else:
        alone = AxisRange(False, -1, 1, names=("solved exactly, without epochs",))
        plot = _blank(alone, _whole_decades(losses), "")
    plot.draw(plot.frame.x(epochs), losses, _SOLID, dot=6 if np.isfinite(losses).sum() <= 2 else 0)
    plot.save(file)


def draw_place(file: Path, path: StrengthPath, strength: float | None, losses: np.ndarray) -> None:
    """Draws one exactly solved trial among the other trials of its arm.

    The control has no strength, so it is drawn as horizontal lines.
    """
    known = np.vstack([path.losses, *[losses] * (strength is None)])
    # A training loss that falls to nothing would flatten the dip in the validation loss.
    y = fit(Scale(log=True, floor=np.nanmin(known[:, 1]) / 30), known.ravel().tolist())
    x = _rounded(fit(path.scale, path.strengths.tolist()))
    own = "Dashed lines" if strength is None else "Large dots"
    title = f"{own}: this trial. Small dots: {'other' if strength is None else 'its arm’s'} trials."
    plot = _blank(x, _rounded(y), path.scale.label, title)
    frame = plot.frame
    plot.draw(frame.x(path.strengths.tolist()), path.losses, dot=2.5)
    if strength is None:
        plot.draw(np.array([frame.left, frame.right]), losses.repeat(2, 0), _DASHED)
    else:
        plot.draw(frame.x([strength]), losses, dot=10)
    plot.save(file)
