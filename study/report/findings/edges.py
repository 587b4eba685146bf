"""Finds winners at the edge of their range, where a better value may lie beyond it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from study.records import ArmResult, Comparison, Record, Trial
from study.regularizers import strength_named
from study.regularizers.base import Axis

EDGE = 0.05  # the share of a range, at each end, that counts as its edge
INSIDE = 0.15  # a trial this far from the edge that does as well shows the axis to be flat
AS_WELL = 0.01  # a relative difference in validation loss


@dataclass(frozen=True)
class Edge:
    arm: str
    key: str
    upper: bool
    wider: str  # the setting that extends the range


def trial(arm: ArmResult, number: int) -> Trial:
    return next(each for each in arm.trials if each.number == number)


def searched(arm: ArmResult) -> dict[str, Axis]:
    """The axes along which the arm's trials differ."""
    return {
        key: axis
        for key, axis in arm.space.items()
        if len({each.setting[key] for each in arm.trials}) > 1
    }


def side_by_side(record: Record) -> bool:
    """Whether the study is a sweep of given runs, few enough to show each one."""
    arms = [arm for each in record.comparisons for arm in each.arms.values()]
    return len(record.comparisons) > 1 and len(arms) <= 12 and not any(map(searched, arms))


def edges(comparison: Comparison) -> Iterator[Edge]:
    for name, arm in comparison.arms.items():
        winner = trial(arm, arm.winner)
        # Once every weight is zero, no stronger setting can differ.
        if winner.nonzeros == 0:
            continue
        for key, axis in searched(arm).items():
            upper = _place(axis, winner.setting[key]) > 0.5
            if key == "lr" and upper and arm.score.diverged:  # it is too high already
                continue
            wider = _widened(comparison, key, axis, upper)
            if wider and _presses(arm, winner, key, upper):
                option = f"{_option(comparison, name, key)}=[{wider[0]:.4g},{wider[1]:.4g}]"
                yield Edge(name, key, upper, option)


def _place(axis: Axis, value: float) -> float:
    """From 0 at the low end to 1 at the high end."""
    if axis.log:
        return math.log(value / axis.low) / math.log(axis.high / axis.low)
    return (value - axis.low) / (axis.high - axis.low)


def _presses(arm: ArmResult, winner: Trial, key: str, upper: bool) -> bool:
    """Whether the winner is at this edge, and the loss is still falling towards it."""

    def distance(each: Trial) -> float:
        return abs(upper - _place(arm.space[key], each.setting[key]))

    # A short search may place no trial within the edge, and then its outermost one counts.
    if distance(winner) > max(EDGE, min(map(distance, arm.trials))) or winner.val_loss is None:
        return False
    enough = winner.val_loss + AS_WELL * abs(winner.val_loss)
    return not any(
        each.state == "complete" and each.val_loss is not None and each.val_loss <= enough
        for each in arm.trials
        if distance(each) >= INSIDE
    )


def _widened(
    comparison: Comparison, key: str, axis: Axis, upper: bool
) -> tuple[float, float] | None:
    """The range, extended at one end, or None if that end is as far as the value can go."""
    epochs = comparison.experiment.training.epochs
    least, most = strength_named(key).widest(comparison.design.weights, epochs)
    if upper:
        return (axis.low, min(most, 10 * axis.high)) if axis.high < most else None
    lower = axis.low // 10 if axis.step == 1 else axis.low / 10
    return (max(least, lower), axis.high) if axis.low > least else None


def _option(comparison: Comparison, arm: str, key: str) -> str:
    shared = sum(key in each.space for each in comparison.arms.values()) > 1
    own = key in comparison.experiment.search.arm_ranges.get(arm, {})
    return f"search.arm_ranges.{arm}.{key}" if shared or own else f"search.ranges.{key}"
