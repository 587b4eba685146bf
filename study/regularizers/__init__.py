"""The regularizers, by the name of their arm."""

import math

from study.regularizers import batches, constraints, penalties, procedures
from study.regularizers.base import Strength

CONTROL = "none"

REGULARIZERS = {
    CONTROL: penalties.NONE,
    "l2": penalties.L2,
    "l1": penalties.L1,
    "elastic_net": penalties.ELASTIC_NET,
    "l0": constraints.L0,
    "dropout": procedures.DROPOUT,
    "early_stopping": procedures.EARLY_STOPPING,
    "l2_ball": constraints.L2_BALL,
    "l1_ball": constraints.L1_BALL,
    "l2_sp": penalties.L2_SP,
    "label_smoothing": batches.LABEL_SMOOTHING,
    "mixup": batches.MIXUP,
    "input_noise": batches.INPUT_NOISE,
    "ema": procedures.EMA,
    "sam": procedures.SAM,
}
# It is searched like a strength. Its default range is the fitter's.
LEARNING_RATE = Strength("lr", math.nan, lambda scales: (0, math.inf), caption="learning rate")


def strength_named(name: str) -> Strength:
    """Strengths that share a name differ only in their default range. Any other is the user's."""
    known = (strength for each in REGULARIZERS.values() for strength in each.strengths)
    own = Strength(name, 0, lambda scales: (0, math.inf))
    return next((each for each in (LEARNING_RATE, *known) if each.name == name), own)
