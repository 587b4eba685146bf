"""The first round of a guided search: where good settings of a network usually lie.

A regularized network does best at a faster rate than the control's best, since the control
has to keep its rate low so as not to overfit. Weight decay acts through rate × λ × steps, which is
how many times the run outlasts the decay's memory. Good values are usually between 1 and 20.
"""

import numpy as np

from study.regularizers.base import Axis, Setting
from study.search import designs
from study.search.arms import Arm
from study.search.ranges import Space

# The control's first rates, as places in their range. The slowest ones seldom learn enough.
CONTROL_PLACES = (0.7, 0.5, 0.9, 0.3)
# An arm's first trials. Each has the rate's place between the control's and the fastest of the
# range, rate × λ × steps for weight decay, and the place in its range for any other strength.
GUESSES = ((0.4, 4, 0.5), (0.9, 10, 0.75), (0.25, 1.5, 0.25), (0.6, 20, 0.5))


def guesses(arm: Arm, space: Space, control: Setting | None) -> list[Setting]:
    """`control` is the control's best setting so far."""
    axes, regularizer, training = designs.free(space), arm.regularizer, arm.experiment.training
    if regularizer.strength is None:
        return designs.placed(space, np.array(CONTROL_PLACES)[:, None]) if axes else []
    shrinks = training.algorithm.decoupled or not training.algorithm.adaptive
    decay = regularizer.strength if regularizer.is_l2 and shrinks else None
    result = []
    for faster, product, place in GUESSES:
        (setting,) = designs.placed(space, np.full((1, len(axes)), place))
        if control and "lr" in space:
            setting["lr"] = _within(
                space["lr"], control["lr"] ** (1 - faster) * space["lr"].high ** faster
            )
        if decay and arm.steps:
            strength = product * (1 - training.momentum) / (setting["lr"] * arm.steps)
            setting[decay] = _within(space[decay], strength)
        result += [setting] * (setting not in result)
    return result


def _within(axis: Axis, value: float) -> float:
    return min(max(value, axis.low), axis.high)
