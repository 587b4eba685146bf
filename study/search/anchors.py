"""Anchors: settings that an arm borrows from other arms, so that its search cannot miss them."""

from collections.abc import Mapping
from dataclasses import replace

from study.records import Trial
from study.regularizers import CONTROL
from study.regularizers.base import Setting
from study.search.arms import Arm
from study.search.designs import free
from study.search.ranges import Space


def leaders_of(arm: Arm) -> tuple[str, ...]:
    """The arms whose winners this one tries."""
    axes = free(arm.space)
    control = (CONTROL,) if "lr" in axes and arm.name != CONTROL else ()
    return (*control, *arm.regularizer.parts) if axes else ()


def weakest(arm: Arm, space: Space) -> Setting:
    """Each strength at the weak end of its range."""
    return {name: space[name].nearest(value) for name, value in arm.regularizer.neutral.items()}


def anchors(arm: Arm, space: Space, winners: Mapping[str, Trial]) -> list[Setting]:
    """Given the winners of `leaders_of(arm)`, these settings, the most important first:

    - for a combination, all its parts' winning strengths at the rate of the best part;
    - the control's rate, with each strength at the weak end of its range;
    - for a combination, the best part's winner, with the other strengths at their weak ends.
    """
    parts = [winners[name] for name in arm.regularizer.parts if name in winners]
    parts.sort(key=lambda trial: trial.error, reverse=True)
    together = {name: value for part in parts for name, value in part.setting.items()}
    control = [winners[CONTROL].setting] if CONTROL in winners else []
    borrowed = [together, *control, parts[-1].setting] if parts else control
    return [allowed(arm, space, weakest(arm, space) | setting) for setting in borrowed]


def allowed(arm: Arm, space: Space, setting: Setting) -> Setting:
    """The nearest setting within the ranges that the user set, and on the steps of each axis."""
    result = {}
    for name, axis in space.items():
        if name in arm.limits and axis.step in (None, 1):
            least, most = arm.limits[name]
            axis = replace(axis, low=min(axis.low, least), high=max(axis.high, most))
        result[name] = axis.nearest(setting[name])
    return result
