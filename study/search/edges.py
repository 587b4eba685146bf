"""Finds a winner at the edge of its range, where a better value may lie beyond it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

from study.records import Trial
from study.records.measure import Measure
from study.regularizers.base import Axis, Ends, Regularizer
from study.search import winners
from study.search.ranges import Space

EDGE = 0.05  # the share of a range, at each end, that counts as its edge
# If a trial this far from the edge does as well as the winner, the axis counts as flat.
INSIDE = 0.15
AS_WELL = 0.01  # "As well" means within this share of `winners.error_size`.
# For a metric such as accuracy, a difference within its standard error on this many rows counts as
# chance.
CHANCE_ROWS = 1_000


def pressed(
    regularizer: Regularizer,
    space: Space,
    trials: Sequence[Trial],
    winner: Trial,
    measure: Measure,
    control: Trial | None,
) -> Iterator[tuple[str, bool]]:
    """The edges towards which the error still falls, as (the value's name, is the upper edge)."""
    if winner.nonzeros == 0:  # once every weight is zero, no stronger setting can differ
        return
    complete = winners.ranked(trials)
    rounding = measure.resolution * (complete[-1].error - complete[0].error)
    tolerance = max(AS_WELL * winners.error_size(complete, measure), rounding)
    if measure.is_share:  # accuracy moves by whole rows, so a small difference is chance
        tolerance = max(tolerance, math.sqrt(abs(winner.error * (1 - winner.error)) / CHANCE_ROWS))
    is_as_if_off = control is not None and abs(winner.error - control.error) <= tolerance
    neutral = regularizer.neutral
    for key, axis in space.items():
        if len({trial.setting[key] for trial in trials}) < 2:
            continue
        upper = axis.place(winner.setting[key]) > 0.5
        is_weak_end = key in neutral and upper == (neutral[key] > winner.setting[key])
        if is_weak_end and (is_as_if_off or regularizer.parts):
            continue  # a weaker strength could only come closer to the control, or the other parts
        own = abs(upper - axis.place(winner.setting[key]))
        placed = [(trial, abs(upper - axis.place(trial.setting[key]))) for trial in trials]
        # A short search may place no trial within the edge, and then its outermost one counts.
        is_outermost = own <= max(EDGE, min(INSIDE, *(distance for _, distance in placed)))
        is_flat = any(
            trial.state == "complete" and trial.error <= winner.error + tolerance
            for trial, distance in placed
            if distance >= INSIDE
        )
        diverges_beyond = upper and any(
            trial.state == "diverged" for trial, distance in placed if distance <= own
        )
        if is_outermost and not (is_flat or diverges_beyond):
            yield key, upper


def widened(axis: Axis, limits: Ends, upper: bool, factor: int) -> Axis | None:
    """The range, extended at one end. None if that end is as far as the value can go."""
    least, most = limits
    if upper:
        high = min(most, float(f"{factor * axis.high:.12g}"))
        return replace(axis, high=high) if high > axis.high else None
    low = max(least, axis.low // factor if axis.step == 1 else float(f"{axis.low / factor:.12g}"))
    return replace(axis, low=low) if low < axis.low else None
