"""A trial's `loss.png`. Axes are slow to draw, so only the lines are, on a cached background."""

import math
from functools import lru_cache
from pathlib import Path

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

_LINES = {"training": "#2a6fb0", "validation": "#d9662b"}
_DECADES = 3  # axes end on multiples of this, so that many trials share a background
_DEEPEST = 15  # decades below the highest loss; lower ones are rounding error
_SUPERSCRIPT = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class _Plot:
    """The axes are linear, and on a log scale hold exponents: their labels are then plain text."""

    def __init__(self, last_epoch: int, low: float, high: float, log: bool) -> None:
        figure = Figure((4.8, 3.2), dpi=100)
        self.canvas = FigureCanvasAgg(figure)
        self.axes = figure.add_axes((0.15, 0.15, 0.81, 0.74), ylim=(low, high), ylabel="loss")
        if last_epoch:
            self.axes.set(xlim=(0, last_epoch), xlabel="epoch")
        else:
            self.axes.set(xlim=(-1, 1), xticks=[], xlabel="solved exactly, without epochs")
        if log:
            powers = range(int(high), int(low) - 1, -math.ceil((high - low) / 6))
            self.axes.set_yticks(powers, [f"10{str(p).translate(_SUPERSCRIPT)}" for p in powers])
        self.axes.grid(color="0.9")
        self.axes.spines[["top", "right"]].set_visible(False)
        self.lines = [
            self.axes.plot([], [], color=color, label=name, animated=True)[0]
            for name, color in _LINES.items()
        ]
        legend = self.axes.legend(
            ncols=2, loc="lower right", bbox_to_anchor=(1, 0.98), frameon=False
        )
        for handle in legend.get_lines():
            handle.set_animated(False)
        self.canvas.draw()
        self.background = self.canvas.copy_from_bbox(figure.bbox)


@lru_cache(maxsize=32)
def _plot(last_epoch: int, low: float, high: float, log: bool) -> _Plot:
    with matplotlib.style.context("default"):  # not the settings of whoever called the study
        return _Plot(last_epoch, low, high, log)


def _limits(values: np.ndarray, log: bool) -> tuple[float, float]:
    if not values.size:
        return -1, 1
    if not log:
        reach = 10.0 ** math.ceil(math.log10(np.abs(values).max() or 1))
        return -reach, reach
    low, high = math.floor(values.min()), math.floor(values.max()) + 1
    if high - low > 2:
        low, high = low - low % _DECADES, high + -high % _DECADES
    return max(low, high - _DEEPEST), high


def draw_losses(path: Path, epochs: list[int], losses: np.ndarray) -> None:
    """`losses` is [epoch, training | validation]. Only a user's own loss can go below zero."""
    log = not (losses < 0).any()
    values = np.log10(losses.clip(1e-300)) if log else losses
    low, high = _limits(values[np.isfinite(values)], log)
    plot = _plot(epochs[-1], low, high, log)
    plot.canvas.restore_region(plot.background)
    for line, curve in zip(plot.lines, values.T, strict=True):
        line.set_data(epochs, curve.clip(low + (high - low) / 200))
        line.set_marker("o" if np.isfinite(curve).sum() == 1 else "")
        plot.axes.draw_artist(line)
    image = Image.fromarray(np.asarray(plot.canvas.buffer_rgba()))
    image.convert("RGB").save(path, compress_level=1)
