"""All the searches of one comparison: of arms and references, on all rows and in outer folds."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from study.engine.engine import Engine
from study.engine.meter import work_of
from study.records import Round
from study.regularizers.base import Setting
from study.search import rounds
from study.search.arms import Arm
from study.search.rounds import Search

# A few outer folds at a time keep the workers busy, and bound the curves held in memory.
FOLDS_AT_ONCE = 16


class SearchKey(NamedTuple):
    """Names one search within a study."""

    point: int  # of the sweep
    name: str  # of the arm or the reference
    outer: int | None  # the confirmation fold that it runs inside


class Checkpoints:
    """Where finished rounds are kept.

    This base class keeps nothing, for a study without a store.
    """

    def stored(self, key: SearchKey) -> Iterable[Round]:
        """The rounds of earlier attempts, in order."""
        return ()

    def finished(self, key: SearchKey, done: Round, is_new: bool) -> None:
        """Gets every round of the study once, whether it was stored or has just been run."""

    def idle(self) -> None:
        """Is called once the next rounds have been submitted, for work that can run beside them."""


def tune(
    engine: Engine,
    point: int,
    checkpoints: Checkpoints,
    replay: Mapping[SearchKey, list[Setting]],
    places: Sequence[Mapping[str, Arm]],
) -> dict[str, list[Search]]:
    """For each name, its search on all rows and then that in each outer fold.

    `places` has the arms in that order too. A search that `replay` names trains those settings
    again, and proposes none.
    """
    result: dict[str, list[Search]] = {name: [] for name in places[0]}
    keys: dict[Search, SearchKey] = {}

    def keep(search: Search, done: Round, is_new: bool) -> None:
        checkpoints.finished(keys[search], done, is_new)
        if not is_new:
            arm, replicates = search.arm, search.arm.experiment.search.replicates
            engine.meter.skip(*work_of(arm.fitter, "search", len(done.trials), replicates))

    for start in range(0, len(places), FOLDS_AT_ONCE):
        keys.clear()
        for at, arms in enumerate(places[start : start + FOLDS_AT_ONCE], start):
            for name, arm in arms.items():
                key = SearchKey(point, name, at - 1 if at else None)
                search = Search(arm, key.outer, replay.get(key), list(checkpoints.stored(key)))
                result[name].append(search)
                keys[search] = key
            rounds.link([own[at] for own in result.values()])
        rounds.run(engine, list(keys), keep, checkpoints.idle)
        for search in keys:
            search.stored = ()  # their curves are large
    return result
