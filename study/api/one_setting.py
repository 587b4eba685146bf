"""Turns an experiment into one that trains a single setting, for `study train`."""

import math

from study.config import loading
from study.config.experiment import Experiment, changed
from study.errors import BadInput
from study.regularizers import CONTROL


def with_one_setting(
    experiment: Experiment, arm: str | None, strength: float | None, lr: float | None
) -> Experiment:
    """The experiment with one arm and no control, and with each range narrowed to one value."""
    arm = arm or ("l2" if strength else CONTROL)
    name = experiment.regularizer(arm).strength
    if name is None and strength:
        raise BadInput(f"The arm '{CONTROL}' has no strength. Leave --lambda or --arm out.")
    for flag, value in (("--lambda", strength), ("--lr", lr)):
        if value is not None and not 0 <= value < math.inf:
            raise BadInput(f"{flag} is {value:g}, but it cannot be negative, and must be finite.")
    ranges = experiment.search.ranges_of(arm) | {
        key: (value, value)
        for key, value in ((name, strength), ("lr", lr))
        if key and value is not None
    }
    pinned = {key: ends for key, ends in ranges.items() if ends[0] == ends[1]}
    for key in filter(None, (name, None if experiment.training.exact else "lr")):
        if key not in pinned:
            raise BadInput(
                f"study train needs {'--lr' if key == 'lr' else '--lambda'} for the arm '{arm}'."
            )
    defaults = {key: (value, value) for key, value in experiment.regularizer(arm).neutral.items()}
    own = {key: ends for key, ends in (defaults | pinned).items() if key in (*defaults, "lr")}
    search = changed(experiment.search, arms=(arm,), control=False, ranges=own, arm_ranges={})
    return loading.overridden(changed(experiment, search=search, vary=None))
