"""The effect of an arm's strength alone, with the learning rate fixed at the winner's."""

from collections.abc import Callable, Mapping, Sequence

from study.comparison.confirm import Choice
from study.data.replicate import draws
from study.engine.engine import Engine
from study.records import Profile, Trial
from study.regularizers.base import Axis, Setting
from study.search.arms import Arm
from study.search.designs import free, grid
from study.search.scoring import scored
from study.training.outcome import Outcome

POINTS = 4  # the number of strengths to try, each of which costs a training


def along_strength(arm: Arm, winner: Setting, points: int) -> list[Setting]:
    """The winner's setting at other strengths, from one end of the arm's range to the other."""
    if (name := arm.regularizer.strength) is None:
        return []
    space = {key: Axis(value, value) for key, value in winner.items()} | {name: arm.space[name]}
    return [setting for setting in grid(space, points) if setting != winner]


def _is_confounded(arm: Arm) -> bool:
    """Whether the arm's trials differ in both the strength and the learning rate."""
    return {"lr", arm.regularizer.strength} <= free(arm.space).keys()


def profile(
    arm: Arm, settings: Sequence[Setting], outcome: Outcome, known: Sequence[Trial] = ()
) -> Profile | None:
    if not _is_confounded(arm):
        return None
    points = sorted(
        (trial.setting[arm.regularizer.strength or ""], trial.error)
        for trial in (*known, *scored(arm, settings, outcome, 0).trials)
        if trial.state == "complete"
    )
    return Profile(strengths=[x for x, _ in points], errors=[error for _, error in points])


def start_profiles(
    engine: Engine, choices: Mapping[str, Choice], winners: Mapping[str, Trial]
) -> Callable[[], dict[str, Profile | None]]:
    """Starts the trainings. The function returned waits for them."""
    requests = {
        name: arm.request(settings, draws("search", arm.experiment.search.replicates))
        for name, winner in winners.items()
        if _is_confounded(arm := choices[name].arm)
        and (settings := along_strength(arm, winner.setting, POINTS))
    }
    wait = engine.submit(list(requests.values()))
    return lambda: {
        name: profile(choices[name].arm, request.settings, outcome, [winners[name]])
        for (name, request), outcome in zip(requests.items(), wait(), strict=True)
    }
