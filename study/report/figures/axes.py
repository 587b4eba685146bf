"""An axis's limits and ticks."""

import math
from dataclasses import dataclass

import numpy as np
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from study.report.figures.charts import Scale, Values
from study.report.wording import distinct_numbers

Array = NDArray[np.float64]

# A fit that interpolates its rows has a loss as small as rounding error. Showing it would flatten
# all other values, so it runs off the end of the axis.
MOST_DECADES = 10
LEAST_RATIO = 6  # a narrower range reads better on a linear scale


@dataclass(frozen=True)
class AxisRange:
    """Maps values to positions between `low` and `high`. On a log scale these are logarithms."""

    log: bool
    low: float
    high: float
    names: tuple[str, ...] = ()

    def __call__(self, values: Values) -> Array:
        array = np.array(values, dtype=float)
        if self.log:
            np.log10(array.clip(min=10.0 ** (self.low - 1)), out=array)
        return array

    def ticks(self, most: int) -> tuple[list[float], list[str]]:
        """The values to mark, and their labels."""
        if self.names:
            return list(range(len(self.names))), list(self.names)
        values = self._log_ticks(most) if self.log else _round_values(self.low, self.high, most)
        return values, distinct_numbers(values)

    def _log_ticks(self, most: int) -> list[float]:
        decades = range(math.floor(self.low), math.ceil(self.high) + 1)
        low, high = 10.0**self.low, 10.0**self.high
        for multiples in ((1, 2, 5), (1, 3)):
            values = [m * 10.0**d for d in decades for m in multiples if low <= m * 10.0**d <= high]
            if len(values) <= most:
                return values
        stride = math.ceil((self.high - self.low) / (most + 0.5))
        return [10.0**d for d in decades if d % stride == 0 and self.low <= d <= self.high]


def fit(scale: Scale, values: Values, extras: Values = (), winners: Values = ()) -> AxisRange:
    """An axis range that holds all `values`, and as many `extras` as its scale allows.

    The `extras` are the ends of intervals. On a log scale, the smallest values may run off the end,
    unless they are among `winners`.
    """
    if scale.names:
        return AxisRange(False, -0.6, len(scale.names) - 0.4, tuple(scale.names))
    points, optional, kept = _finite(values), _finite(extras), _finite(winners)
    log = scale.log and bool(points.size and points.min() >= 0 and points.max() > 0 and kept.all())
    points = np.concatenate([points, optional])
    if log := log and bool(points.max() >= LEAST_RATIO * points[points > 0].min()):
        points = np.log10(points[points > 0].clip(min=scale.floor))
        points = np.concatenate([points.clip(min=points.max() - MOST_DECADES), np.log10(kept)])
    low, high = (float(points.min()), float(points.max())) if points.size else (0.0, 1.0)
    # Values that hardly differ should look alike, and not fill the axis.
    margin = max(0.05 * (high - low), 0 if log else 0.01 * abs(high)) or 1.0
    return AxisRange(log, low - margin, high + margin)


def _finite(values: Values) -> Array:
    array = np.array(values, dtype=float)
    return array.compress(np.isfinite(array))


def _round_values(low: float, high: float, most: int) -> list[float]:
    values = MaxNLocator(most, steps=[1, 2, 5, 10]).tick_values(low, high)
    tiny = 1e-9 * (high - low)
    return [0.0 if abs(value) < tiny else float(value) for value in values if low <= value <= high]
