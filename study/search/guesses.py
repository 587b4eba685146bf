"""What a guided search tries before Optuna's sampler takes over.

A regularized network does best at a faster rate than the control's best, since the control has to
keep its rate low so as not to overfit. Weight decay acts through rate × λ × steps, and good values
of that product usually lie between 1 and 20. The good values of λ form a narrow band, which is
much wider along the rate. So the next two rounds step along each axis from the best trial.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from study.records import Round, Trial
from study.regularizers.base import Axis, Setting
from study.search import designs, winners
from study.search.anchors import weakest
from study.search.arms import Arm
from study.search.ranges import Space
from study.training.outcome import judged_column

# The control's first learning rates, as positions in their range. The lowest rates seldom learn
# enough.
CONTROL_PLACES = (0.7, 0.5, 0.9, 0.3)
# An arm's first trials. Each has three numbers. The first is the learning rate's position between
# the control's best and the top of the range. The second is learning rate × λ × steps, for weight
# decay. The third is the position of any other strength in its range.
GUESSES = ((0.6, 5, 0.5), (1, 10, 0.75), (0.35, 1.5, 0.25), (0.6, 20, 0.5))
STEPPING_TRIALS = 8  # after the opening
# The size of a step: a factor on a log scale, and a share of the range on any other.
STEP_FACTOR, STEP_SHARE = 2.2, 0.15
STEP_SIZES = (1, 0.5)  # The half steps come into play once the whole ones have been tried.


def opening(arm: Arm, space: Space, control: Setting | None) -> list[Setting]:
    """The arm's first settings. `control` is the control's best setting so far."""
    axes, regularizer, training = designs.free(space), arm.regularizer, arm.experiment.training
    if regularizer.strength is None:
        return designs.placed(space, np.array(CONTROL_PLACES)[:, None]) if axes else []
    shrinks = training.algorithm.decoupled or not training.algorithm.adaptive
    decay = regularizer.strength if regularizer.is_l2 and shrinks else None
    result = []
    for faster, product, place in GUESSES:
        (setting,) = designs.placed(space, np.full((1, len(axes)), place))
        if control and "lr" in space:
            rates = space["lr"]
            setting["lr"] = rates.nearest(control["lr"] ** (1 - faster) * rates.high**faster)
        if decay and arm.steps:
            strength = product * (1 - training.momentum) / (setting["lr"] * arm.steps)
            setting[decay] = space[decay].nearest(strength)
        result.append(setting)
    return result


def steps(arm: Arm, space: Space, trials: Sequence[Trial]) -> list[Setting]:
    """Settings that differ from the best trial's in one value, the most promising first."""
    axes, complete = designs.free(space), winners.ranked(trials)
    if not complete:
        return []
    if len(axes) == 1:
        best, ((name, axis),) = complete[0].setting, axes.items()
        tried = [trial.setting[name] for trial in trials]
        return [best | {name: value} for value in _closing_in(axis, best[name], tried)]
    settings, weak = [trial.setting for trial in complete], weakest(arm, space)
    # A trial with every strength at its weak end is the control in all but name. On a log scale, a
    # step from there would change nothing, so the steps start from the best of the other trials.
    if all(space[name].log for name in weak):
        settings.sort(key=lambda setting: weak.items() <= setting.items())
    best = settings[0]
    # A faster rate comes first, and a slower one last.
    moves = [(name, sign) for sign in (-1, 1) for name in axes if name != "lr"]
    moves = [("lr", 1), *moves, ("lr", -1)] if "lr" in axes else moves
    return [
        best | {name: _stepped(axes[name], best[name], sign * size)}
        for size in STEP_SIZES
        for name, sign in moves
    ]


def _stepped(axis: Axis, value: float, step: float) -> float:
    if axis.log:
        return axis.nearest(value * STEP_FACTOR**step)
    return axis.nearest(value + step * STEP_SHARE * (axis.high - axis.low))


def _closing_in(axis: Axis, best: float, tried: Sequence[float]) -> list[float]:
    """Two values on each side of the best one.

    They lie a half and a quarter of the way to the next value that was tried. On a side where none
    was tried, they lie at the end of the range and halfway there.
    """
    own, places = axis.place(best), [axis.place(value) for value in tried]
    below = max((place for place in places if place < own), default=-own)
    above = min((place for place in places if place > own), default=2 - own)
    shares = [own + (other - own) * part for part in (1 / 2, 1 / 4) for other in (above, below)]
    return [*map(float, designs.values(axis, np.array([s for s in shares if s != own])))]


def same_training(arm: Arm, space: Space, first: Setting) -> list[Setting]:
    """Other strengths that the training of `first` can score as well, the most useful first.

    An earlier stop costs nothing, so those come before the later ones.
    """
    name = arm.regularizer.strengths[0].name
    if (axis := space[name]).low == axis.high:
        return []
    offsets = [sign * distance for distance in (0.25, 0.5, 0.75, 0.125) for sign in (1, -1)]
    if arm.regularizer.last_epoch:
        offsets = [-0.1, -0.2, -0.3, -0.5, -0.75, 0.1, 0.2, 0.3, 0.5, 0.75]
    places = np.array(offsets) + axis.place(first[name])
    inside = places[(places > -1e-9) & (places < 1 + 1e-9)]
    return [first | {name: value} for value in designs.values(axis, inside).tolist()]


class BestEpoch(NamedTuple):
    """The lowest point on a trial's curve of validation errors."""

    error: float
    epoch: int
    rate: float


def best_epochs(arm: Arm, finished: Round) -> list[BestEpoch]:
    """One for each trial. Of epochs that tie, the last counts, since a loop may report seldom."""
    curves = finished.curves[..., judged_column(arm.experiment.search.metric)]
    result = []
    for trial, curve in zip(finished.trials, np.nan_to_num(curves, nan=np.inf), strict=True):
        epoch = arm.fitter.epochs[-1 - int(curve[::-1].argmin())]
        epoch = arm.regularizer.epochs_trained(trial.setting, epoch)
        result.append(BestEpoch(curve.min(), epoch, trial.setting["lr"]))
    return result


def best_stop(arm: Arm, space: Space, known: Sequence[BestEpoch]) -> Setting:
    """Early stopping at the lowest point of all known curves.

    If none is known, it is a whole training, which draws one.
    """
    name = arm.regularizer.strengths[0].name
    middle = opening(arm, space, None)[0]["lr"]
    _, epoch, rate = min(known, default=BestEpoch(0, arm.fitter.epochs[-1], middle))
    return {name: epoch, "lr": rate}
