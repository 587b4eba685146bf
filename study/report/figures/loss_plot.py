"""Draws a trial's `loss.png`.

Axes are slow to draw. So they are cached as a background, and only the lines are drawn each time.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from study.report.figures.axes import AxisRange, fit
from study.report.figures.charts import Scale

_LINES = {"training": "#2a6fb0", "validation": "#d9662b"}
_DECADES = 3  # axes end on multiples of this, so that many trials share a background
_DEEPEST = 15  # decades below the highest loss; lower ones are rounding error


@dataclass(frozen=True)
class StrengthPath:
    """The trials of an exactly solved arm."""

    scale: Scale  # of its main strength
    strengths: np.ndarray
    losses: np.ndarray  # [trial, training | validation]


class _Plot:
    def __init__(self, x: AxisRange, y: AxisRange, x_label: str, title: str) -> None:
        figure = Figure((4.8, 3.2), dpi=100)
        self.canvas = FigureCanvasAgg(figure)
        self.axes = axes = figure.add_axes((0.2, 0.15, 0.76, 0.68))
        axes.set(xlim=(x.low, x.high), ylim=(y.low, y.high), xlabel=x_label, ylabel="loss")
        axes.set_xticks(*x.ticks(most=5))
        axes.set_yticks(*y.ticks(most=6))
        axes.grid(color="0.9")
        axes.spines[["top", "right"]].set_visible(False)
        figure.text(0.5, 0.95, title, ha="center", fontsize=9)
        self.lines = [axes.plot([], [], color=c, label=name)[0] for name, c in _LINES.items()]
        axes.legend(ncols=2, loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(figure.bbox)
        self.y = y

    def clear(self) -> None:
        self.canvas.restore_region(self.background)

    def draw(self, x: Any, losses: np.ndarray, style: str, dot: float = 0) -> None:
        """`losses` is [point, training | validation]. Those below the axis lie on it."""
        lowest = self.y.low + (self.y.high - self.y.low) / 200
        for line, curve in zip(self.lines, losses.T, strict=True):
            line.set_data(x, self.y(curve).clip(lowest))
            line.set(linestyle=style, marker="o" if dot else "", markersize=dot)
            self.axes.draw_artist(line)

    def save(self, file: Path) -> None:
        image = Image.fromarray(np.asarray(self.canvas.buffer_rgba()))
        image.convert("RGB").save(file, compress_level=1)


@lru_cache(maxsize=32)
def _cached(x: AxisRange, y: AxisRange, x_label: str, title: str) -> _Plot:
    with matplotlib.style.context("default"):  # not the settings of whoever called the study
        return _Plot(x, y, x_label, title)


def _blank(x: AxisRange, y: AxisRange, x_label: str, title: str = "") -> _Plot:
    (plot := _cached(x, y, x_label, title)).clear()
    return plot


def _whole_decades(losses: np.ndarray) -> AxisRange:
    """Only a user's own loss can go below zero, and then the scale is linear."""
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
    plot.draw(epochs, losses, "-", dot=6 if np.isfinite(losses).sum() <= 2 else 0)
    plot.save(file)


def draw_place(file: Path, path: StrengthPath, strength: float | None, losses: np.ndarray) -> None:
    """One exact trial among those of its arm. The control, with no strength, is a level line."""
    known = np.vstack([path.losses, *[losses] * (strength is None)])
    # A training loss that falls to nothing would flatten the dip in the validation loss.
    y = fit(Scale(log=True, floor=np.nanmin(known[:, 1]) / 30), known.ravel().tolist())
    x = _rounded(fit(path.scale, path.strengths.tolist()))
    own = "Dashed lines" if strength is None else "Large dots"
    title = f"{own}: this trial. Small dots: {'other' if strength is None else 'its arm’s'} trials."
    plot = _blank(x, _rounded(y), path.scale.label, title)
    plot.draw(x(path.strengths.tolist()), path.losses, "", dot=2.5)
    if strength is None:
        plot.draw([x.low, x.high], losses.repeat(2, 0), "--")
    else:
        plot.draw(x([strength]), losses, "", dot=10)
    plot.save(file)
