"""The effect of an arm's strength alone, with the learning rate fixed at the winner's."""

from collections.abc import Callable, Mapping, Sequence

from study.comparison.confirm import Choice
from study.data.replicate import draws
from study.engine.engine import Engine
from study.records import Profile, Trial
from study.regularizers.base import Axis, Setting
from study.search.arms import Arm
from study.search.designs import free, grid
from study.search.rounds import Search
from study.search.scoring import scored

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


def profile(arm: Arm, trials: Sequence[Trial]) -> Profile | None:
    if not _is_confounded(arm):
        return None
    points = sorted(
        (trial.setting[arm.regularizer.strength or ""], trial.error)
        for trial in trials
        if trial.state == "complete"
    )
    return Profile(strengths=[x for x, _ in points], errors=[error for _, error in points])


def _at_winning_rate(search: Search) -> list[Trial]:
    """The trials that differ from the winner in nothing but the strength, and the winner."""
    name, best = search.arm.regularizer.strength or "", search.winner.setting
    return [trial for trial in search.trials if trial.setting == best | {name: trial.setting[name]}]


def _missing(arm: Arm, winner: Setting, known: Sequence[Trial]) -> list[Setting]:
    """Nothing more is trained if the search has already tried both sides of the winner."""
    name = arm.regularizer.strength or ""
    tried = [trial.setting[name] for trial in known]
    if min(tried) < winner[name] < max(tried):
        return []
    return [each for each in along_strength(arm, winner, POINTS) if each[name] not in tried]


def start_profiles(
    engine: Engine, choices: Mapping[str, Choice], searches: Mapping[str, Search]
) -> Callable[[], dict[str, Profile | None]]:
    """Starts the trainings that the profiles need. The function returned waits for them."""
    arms = {name: choices[name].arm for name in searches if _is_confounded(choices[name].arm)}
    known = {name: _at_winning_rate(searches[name]) for name in arms}
    requests = {
        name: arm.request(settings, draws("search", arm.experiment.search.replicates))
        for name, arm in arms.items()
        if (settings := _missing(arm, choices[name].setting, known[name]))
    }
    wait = engine.submit(list(requests.values()))

    def profiles() -> dict[str, Profile | None]:
        for (name, request), outcome in zip(requests.items(), wait(), strict=True):
            known[name] += scored(arms[name], request.settings, outcome, 0).trials
        return {name: profile(arm, known[name]) for name, arm in arms.items()}

    return profiles
