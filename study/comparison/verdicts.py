"""Turns paired test errors into a verdict, and validation errors into a recommendation."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from study.comparison.intervals import LEVEL, Sample
from study.config.experiment import Experiment
from study.records import Change, Estimate
from study.records.measure import Measure
from study.records.scores import MOST_FACTOR, Shortfall

_FLOAT32 = 2 * float(np.finfo(np.float32).eps)


@dataclass(frozen=True)
class Judge:
    """Compares two test errors, and decides whether their difference matters."""

    measure: Measure
    share: float  # the setting `confirm.margin`
    guessing: float = 0.0  # the constant prediction's error, where there is one

    def rounding(self, error: float) -> float:
        """The largest difference from `error` that arithmetic alone can cause."""
        if self.measure.has_zero:
            return self.measure.resolution * self.guessing
        return max(self.measure.resolution * (self.guessing - error), _FLOAT32 * abs(error))

    def margin(self, error: float, row_spread: float) -> float:
        """The smallest change that matters, which is a share of the error.

        The user's own loss or metric may include an arbitrary constant, which would shift the
        error. So there the margin is a share of the standard deviation of the rows' values. For
        squared errors, the two rules give similar margins.
        """
        size = error if self.measure.has_zero else row_spread
        return max(self.share * size, self.rounding(error))

    def _interval(self, first: Sample, second: Sample, level: float) -> Estimate:
        """The interval of first minus second.

        An error cannot fall below zero, so each error's own interval bounds the difference. A share
        such as accuracy cannot exceed 1 either, so it cannot change by more than 1.
        """
        result = (first - second).estimate(level)
        if not self.measure.has_zero or result.low is None or result.high is None:
            return result
        if -result.low > second.values.mean():
            result.low = max(result.low, -(second.estimate(level).high or math.inf))
        if result.high > first.values.mean():
            result.high = min(result.high, first.estimate(level).high or math.inf)
        if self.measure.is_share:
            result.low, result.high = max(result.low, -1.0), min(result.high, 1.0)
        return result

    def change(self, first: Sample, second: Sample, comparisons: int = 1) -> Change:
        """First minus second, with Bonferroni's adjustment for the number of comparisons."""
        difference, level = first - second, 1 - (1 - LEVEL) / comparisons
        smaller = min(first, second, key=lambda sample: sample.values.mean())
        error = float(smaller.values.mean())
        margin = self.margin(error, smaller.row_spread)
        adjusted = self._interval(first, second, level)
        is_one_split = bool(difference.rows) or len(difference.values) < 2
        result = Change(
            estimate=self._interval(first, second, LEVEL) if comparisons > 1 else adjusted,
            adjusted=adjusted,
            median=float(np.median(difference.values)),
            win_rate=None if is_one_split else float((difference.values < 0).mean()),
            verdict="no_clear_effect",
            margin=margin,
        )
        if adjusted.low is None or adjusted.high is None:
            return result
        if adjusted.high < -margin or adjusted.low > margin:
            result.verdict = "helps" if adjusted.mean < 0 else "hurts"
            return result
        if abs(adjusted.mean) <= margin:
            # "Within the margin" consists of two one-sided claims. At most one of them can be
            # false, so each is tested at the full error rate.
            level = 2 * level - 1
            below, above = difference.reach(level)
            result.negligible = bool(max(below - adjusted.mean, adjusted.mean + above) <= margin)
            result.is_rounding = result.negligible and margin <= self.rounding(error)
        if not result.negligible:
            result.shortfall = _shortfall(difference, level, margin)
        return result


def _shortfall(difference: Sample, level: float, margin: float) -> Shortfall:
    """How many times more rows or replicates would settle an undecided verdict.

    The interval is assumed to narrow as 1/√n, until it excludes the nearer end of the margin.
    """
    mean = float(difference.values.mean())
    room = max(abs(abs(mean) - margin), 1e-100)
    side = int((mean < 0) == (abs(mean) > margin))  # 0 is the lower end, and 1 the upper
    whole, of_rows = difference.reach(level)[side], difference.reach_of_rows(level)[side]
    if abs(mean) < margin:  # both ends must come inside
        whole = max(whole, difference.reach(level)[1 - side] * room / (abs(mean) + margin))
    if difference.overlap or of_rows >= room:
        return Shortfall(of="rows", factor=min(whole / room, MOST_FACTOR**0.5) ** 2)
    factor = (whole**2 - of_rows**2) / max(room**2 - of_rows**2, 1e-200)
    return Shortfall(of="replicates", factor=min(factor, MOST_FACTOR))


def recommend(experiment: Experiment, errors: Mapping[str, float], margin: float) -> str:
    """The arm with the fewest strengths, among those within the margin of the lowest error."""
    close = [arm for arm, error in errors.items() if error <= min(errors.values()) + margin]
    return min(close, key=lambda arm: (len(experiment.regularizer(arm).strengths), errors[arm]))
