"""One arm's search, which runs in rounds.

Each round proposes a fixed number of trials, trains them, and records their results in order. A
round's settings depend only on the earlier rounds, and never on `search.trials`. That number only
says when to stop, so a longer search starts with the same trials as a shorter one.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.requests import Request
from study.records import Round, Trial
from study.regularizers import CONTROL
from study.regularizers.base import Setting
from study.search import edges, optuna_study, winners
from study.search.anchors import leaders_of
from study.search.arms import Arm
from study.search.guided import proposer_for
from study.search.proposals import MOST_EXTENSIONS, Lead
from study.search.ranges import Space
from study.search.scoring import scored
from study.training.outcome import joined

EXACT_ROUNDS_AT_ONCE = 16
PRUNING_HISTORY = 64
TRAINED_EXTENSION, EXACT_EXTENSION = 10, 100  # the factors by which a range's end moves


@dataclass(eq=False)
class Search:
    """Decides when each round runs. Its `proposer` decides what the round tries."""

    arm: Arm
    outer: int | None = None  # the confirmation fold that it runs inside
    replay: list[Setting] | None = None  # settings to train again, in place of a search
    stored: Sequence[Round] = ()  # the rounds of earlier attempts

    def __post_init__(self) -> None:
        self.proposer = proposer_for(self.arm, self.outer)
        # The searches whose winners this one tries; see `link`.
        self.leaders: dict[str, Search] = {}
        self.peers = [self]  # the searches that take as many rounds as this one
        self.extensions = 0
        self._size = self.arm.experiment.search.round_size
        self._sat_out: list[int] = []  # the rounds in which it has no trials
        self._last_round = -1  # the latest one in which it has
        self._may_overrun = False  # whether the latest extension may add a round after the last
        self._has_run_out = False  # whether no untried setting is left
        self._complete_curves: list[np.ndarray] = []
        if self._is_one_path:  # no sampler is involved, so it repeats without a replay
            self.replay = None

    @property
    def trials(self) -> list[Trial]:
        return self.proposer.trials

    @property
    def space(self) -> Space:
        return self.proposer.space

    @property
    def winner(self) -> Trial:
        return winners.winner(self.space, self.trials, self.arm.measure)

    @property
    def most_accurate(self) -> Trial | None:
        return winners.most_accurate(self.trials, self.winner, self.arm.validation_rows)

    @property
    def _is_one_path(self) -> bool:
        """Whether all strengths are solved at once, as for exact solutions inside an outer fold.

        Those trials are never shown, so they need no rounds.
        """
        is_nested = self.outer is not None
        return self.arm.fitter.converges and is_nested and not self.proposer.is_adaptive

    @property
    def _rounds_done(self) -> int:
        return -(-len(self.trials) // self._size) + len(self._sat_out)

    @property
    def _rounds_wanted(self) -> int:
        """A number of rounds that this search needs at least."""
        is_within_budget = len(self.trials) + self._size * len(self._sat_out) < self.proposer.budget
        after_grid = self.arm.experiment.search.sampler == "grid" and self._anchors()
        if is_within_budget or self._may_overrun or after_grid:
            return self._rounds_done + 1
        return self._last_round + 1

    @property
    def _is_waiting(self) -> bool:
        """Whether a leader has yet to finish the round that this search would run next."""
        return any(
            leader._rounds_done <= self._rounds_done and not leader._has_run_out
            for leader in self.leaders.values()
        )

    def _leading(self, rounds: int) -> dict[str, Lead]:
        """What each leader had found after `rounds` rounds, even if it has run more by now."""
        found = {}
        for name, leader in self.leaders.items():
            active = rounds - sum(number < rounds for number in leader._sat_out)
            if lead := leader.proposer.lead(active * self._size):
                found[name] = lead
        return found

    def _anchors(self) -> list[Setting]:
        return self.proposer.anchors(self._leading(self._rounds_done + 1))

    def _next_rounds(self) -> list[list[Setting]]:
        """The settings of the next round.

        Exact solutions get several rounds at once, which then share their matrix decompositions.
        """
        proposer, size, done = self.proposer, self._size, len(self.trials)
        at_once = size
        if self.arm.fitter.converges and not (proposer.is_adaptive or proposer.unexplored):
            at_once = min(size * EXACT_ROUNDS_AT_ONCE, max(size, proposer.budget - done))
        if self.replay is not None:
            settings = self.replay[done : done + at_once]
        elif self._rounds_done < max(peer._rounds_wanted for peer in self.peers):
            settings = proposer.settings(at_once, self._leading(self._rounds_done + 1))
        else:
            return []
        self._has_run_out = not settings
        size = at_once if self._is_one_path else size
        return [settings[at : at + size] for at in range(0, len(settings), size)]

    def ask(self) -> list[list[Request]]:
        """The requests of each of the next rounds."""
        if self._is_waiting:
            return []
        arm, search = self.arm, self.arm.experiment.search
        replicates = draws("search", search.replicates, self.outer)

        def requests(settings: list[Setting]) -> list[Request]:
            if not (search.prune and self._complete_curves):
                return [arm.request(settings, replicates)]
            # An anchor is never pruned, since the control's best learning rate may pull ahead only
            # late in training.
            anchored = self._anchors()
            spared = sum(setting in anchored for setting in settings[-len(anchored) :])
            watched, rest = settings[: len(settings) - spared], settings[len(settings) - spared :]
            history = self._complete_curves[-PRUNING_HISTORY:]
            pruners = optuna_study.Pruner(arm.fitter.epochs, history), None
            return [
                replace(arm.request(part, replicates), pruner=pruner)
                for part, pruner in zip((watched, rest), pruners, strict=True)
                if part
            ]

        return [requests(settings) for settings in self._next_rounds()]

    def next_stored(self) -> Round | None:
        """The stored round that continues this search, if there is one."""
        found = [each for each in self.stored if each.trials[0].number == len(self.trials)]
        if found and self._is_one_path:  # its length depends on the number of trials asked for
            due = self._next_rounds()[:1]
            found = [each for each in found if [[t.setting for t in each.trials]] == due]
        return found[0] if found and not self._is_waiting else None

    def tell(self, finished: Round) -> None:
        self.proposer.tell(finished)
        self._may_overrun = False
        if self.arm.experiment.search.prune:
            complete = [trial.state == "complete" for trial in finished.trials]
            self._complete_curves += list(finished.first_curves[complete])
        if self.extensions < MOST_EXTENSIONS and not self.proposer.is_within_grid:
            self._extend()
        self._last_round = self._rounds_done - 1
        while self.proposer.sits_out(self._rounds_done):
            self._sat_out.append(self._rounds_done)

    def _extend(self) -> None:
        """If the winner is at an edge of a default range, the next round looks beyond it."""
        arm = self.arm
        if not winners.ranked(self.trials):
            return
        factor = EXACT_EXTENSION if arm.fitter.converges else TRAINED_EXTENSION
        winner, lead = self.winner, self._leading(self._rounds_done).get(CONTROL)
        control = lead.winner if lead else None
        for key, upper in edges.pressed(
            arm.regularizer, self.space, self.trials, winner, arm.measure, control
        ):
            axis = self.space[key]
            if key in arm.limits and (wider := edges.widened(axis, arm.limits[key], upper, factor)):
                self.proposer.extend(key, wider, winner.setting)
                # If the arm already beats the control, a wider range cannot change that, so it gets
                # no extra round.
                self._may_overrun = control is None or control.error <= winner.error
                self.extensions += 1
                return


def link(searches: Sequence[Search]) -> None:
    """Connects searches on the same rows, so that each tries the winners of its leaders.

    Linked searches take equally many rounds. So each has tried its leaders' final winners.
    """
    for search in searches:
        alike = {s.arm.name: s for s in searches if s.arm.experiment == search.arm.experiment}
        search.leaders = {name: alike[name] for name in leaders_of(search.arm) if name in alike}
    linked = [s for s in searches if s.leaders or any(s in o.leaders.values() for o in searches)]
    for search in linked:
        search.peers = linked


class _Asked(NamedTuple):
    """A round that is yet to be trained."""

    search: Search
    extensions: int  # of the search, when it asked
    requests: list[Request]


def run(
    engine: Engine,
    searches: Sequence[Search],
    keep: Callable[[Search, Round, bool], None] = lambda search, finished, is_new: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Runs searches side by side to their ends.

    `keep` gets each round, whether it was stored or is new. `meanwhile` is called once the next
    rounds have been submitted, and before they are waited for.
    """
    searches = sorted(searches, key=lambda search: len(search.leaders))
    while True:
        asked, restored = [], False
        for search in searches:
            while stored := search.next_stored():
                search.tell(stored)
                keep(search, stored, False)
                restored = True
            asked += [_Asked(search, search.extensions, requests) for requests in search.ask()]
        if not (asked or restored):
            break
        # The searches on all rows come first, so that their trials are written while the folds run.
        parts = ([a for a in asked if (a.search.outer is None) == first] for first in (True, False))
        waits = [
            (part, engine.submit([request for each in part for request in each.requests]))
            for part in parts
            if part
        ]
        for part, wait in waits:
            meanwhile()
            outcomes = iter(wait())
            for search, extensions, requests in part:
                outcome = joined([next(outcomes) for _ in requests], 0)
                if search.extensions == extensions:  # else it was asked for the older range
                    settings = [setting for request in requests for setting in request.settings]
                    finished = scored(search.arm, settings, outcome, len(search.trials))
                    search.tell(finished)
                    keep(search, finished, True)
    meanwhile()
