"""One arm's search, in rounds: ask for a fixed number of trials, train them, tell in order.

What a round holds follows from the earlier rounds, and never from the number of trials asked
for. That number only says when to stop, so a longer search starts with the shorter one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

import numpy as np

from study import seeds
from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.requests import Request
from study.records import Round, Trial
from study.regularizers import CONTROL
from study.regularizers.base import Setting
from study.search import designs, edges, optuna_study, ranges, winners
from study.search.anchors import anchors, leaders_of
from study.search.arms import Arm
from study.search.guesses import GUESSES, guesses
from study.search.ranges import Space
from study.search.scoring import scored
from study.training.models import model_for
from study.training.outcome import joined

GUIDED = "guided"
START_TRIALS = 8  # at least this many are quasi-random before a sampler takes over
EXACT_ROUNDS_AT_ONCE = 16
PRUNING_HISTORY = 64
MOST_EXTENSIONS = 6
TRAINED_EXTENSION, EXACT_EXTENSION = 10, 100  # the factors by which a range's end moves


@dataclass(eq=False)
class Search:
    arm: Arm
    outer: int | None = None  # the confirmation fold that it runs inside
    replay: list[Setting] | None = None  # settings to train again, in place of a search
    stored: Sequence[Round] = ()  # the rounds of earlier attempts

    def __post_init__(self) -> None:
        self.trials: list[Trial] = []
        self.space = self.arm.space  # what it has searched, which grows by extensions
        self._next_space = self.space  # with the extension that the next round will try
        self.leaders: dict[str, Search] = {}  # whose winners it tries; see `link`
        self.peers = [self]  # those that take as many rounds as it does
        self.extensions = 0
        self._size = self.arm.experiment.search.round_size
        self._unexplored: Space | None = None  # the latest extension, until a round has tried it
        self._may_overrun = False  # that extension is worth a round beyond the budget
        self._tried: set[tuple[float, ...]] = set()
        self._has_run_out = False  # of settings to try
        self._complete_curves: list[np.ndarray] = []
        if self._is_one_path:  # no sampler is involved, so it repeats without help
            self.replay = None

    @property
    def winner(self) -> Trial:
        return winners.winner(self.space, self.trials, self.arm.measure)

    @property
    def total(self) -> int:
        """The number of trials, unless the winner is at an edge after the last of them."""
        return self._budget if self._adaptive else min(self._budget, len(self._laid_out))

    def _seed(self, *index: int) -> int:
        purpose = f"sampler {self.arm.name} {self.outer}"
        return seeds.derived(self.arm.experiment.seed, purpose, *index)

    @property
    def _sampler(self) -> str:
        return self.arm.experiment.search.sampler

    @cached_property
    def _adaptive(self) -> bool:
        return self._sampler in ("tpe", "gp", GUIDED) and bool(designs.free(self.arm.space))

    @property
    def _is_one_path(self) -> bool:
        """Exact solutions inside an outer fold are not shown, so they are solved in one go."""
        return self.arm.fitter.converges and self.outer is not None and not self._adaptive

    def _whole_rounds(self, trials: int) -> int:
        return -(-trials // self._size) * self._size

    @property
    def _opening(self) -> int:
        """The number of trials before the sampler takes over."""
        return self._whole_rounds(len(GUESSES) if self._sampler == GUIDED else START_TRIALS)

    @cached_property
    def _budget(self) -> int:
        trials = self.arm.experiment.search.trials
        return len(self._laid_out) if self._sampler == "grid" else self._whole_rounds(trials)

    @cached_property
    def _laid_out(self) -> list[Setting]:
        """The settings that no sampler proposes. An extension lays a quasi-random search anew."""
        arm, trials = self.arm, self.arm.experiment.search.trials
        if self._sampler == "grid":
            return designs.grid(arm.space, trials)
        if not self._adaptive:
            spare = self._size * MOST_EXTENSIONS * bool(self.trials)
            return designs.quasi_random(self._next_space, self._budget + spare, self._seed())
        count = self._opening
        if (strength := arm.regularizer.strength) is None:
            return designs.quasi_random(arm.space, count, self._seed())
        # Only a built-in model's range is known to end near its fastest stable rate.
        rate_exponent = 0.35 if model_for(arm.experiment).built_in else 1.0
        decay = (strength, arm.steps) if arm.regularizer.is_l2 else None
        return designs.opening(arm.space, count, self._seed(), rate_exponent, decay)

    @property
    def _rounds_done(self) -> int:
        return -(-len(self.trials) // self._size)

    @property
    def _is_within_grid(self) -> bool:
        """A grid is tried whole before anything is added to it."""
        return self._sampler == "grid" and len(self.trials) < self._budget

    @property
    def _rounds_wanted(self) -> int:
        after_grid = self._sampler == "grid" and self._anchors()
        more = len(self.trials) < self._budget or self._may_overrun or after_grid
        return self._rounds_done + bool(more)

    @property
    def _is_waiting(self) -> bool:
        """Each round comes after the same round of the leaders."""
        return any(
            leader._rounds_done <= self._rounds_done and not leader._has_run_out
            for leader in self.leaders.values()
        )

    def _leading(self, rounds: int) -> dict[str, Trial]:
        """Each leader's winner after so many rounds, however far it is ahead by now."""
        return {
            name: winners.winner(leader.arm.space, trials, leader.arm.measure)
            for name, leader in self.leaders.items()
            if winners.ranked(trials := leader.trials[: rounds * self._size])
        }

    def _untried(self, settings: Iterable[Setting], count: int) -> list[Setting]:
        return list(islice((s for s in settings if tuple(s.values()) not in self._tried), count))

    def _anchors(self) -> list[Setting]:
        if not self.leaders or self._is_within_grid:
            return []
        found = anchors(self.arm, self._next_space, self._leading(self._rounds_done + 1))
        distinct = (setting for at, setting in enumerate(found) if setting not in found[:at])
        return self._untried(distinct, min(self._size, max(2, self._size // 2)))

    def _proposed(self, count: int, taken: Sequence[Setting]) -> list[Setting]:
        """Up to `count` settings. Those that are `taken` join the round anyway."""
        done, beyond = len(self.trials), []
        if self._unexplored:  # a trained winner may be there by chance, so it gets half a round
            share = count if self.arm.fitter.converges else -(-count // 2)
            laid_out = designs.quasi_random(self._unexplored, self._size, self._seed(done))
            beyond = self._untried((s for s in laid_out if s not in taken), share)
        count, taken = count - len(beyond), [*taken, *beyond]
        if count and self._adaptive and done >= self._opening:
            seed = self._seed(done)
            sampler = "tpe" if self._sampler == GUIDED else self._sampler
            return beyond + optuna_study.propose(
                self._next_space, sampler, self.trials, count, seed
            )
        laid_out = self._laid_out
        if self._adaptive and self._sampler == GUIDED:
            control = self._leading(self._rounds_done + 1).get(CONTROL)
            first = guesses(self.arm, self.space, control.setting if control else None)
            laid_out = [*first, *(setting for setting in laid_out if setting not in first)]
        return beyond + self._untried((s for s in laid_out if s not in taken), count)

    def _next_rounds(self, anchored: Sequence[Setting]) -> list[list[Setting]]:
        """One round; for exact solutions the next few, which share their decompositions."""
        size, done = self._size, len(self.trials)
        at_once = size
        if self.arm.fitter.converges and not (self._adaptive or self._unexplored):
            at_once = min(size * EXACT_ROUNDS_AT_ONCE, max(size, self._budget - done))
        if self.replay is not None:
            settings = self.replay[done : done + at_once]
        elif self._rounds_done < max(peer._rounds_wanted for peer in self.peers):
            settings = [*self._proposed(at_once - len(anchored), anchored), *anchored]
        else:
            return []
        self._has_run_out = not settings
        size = at_once if self._is_one_path else size
        return [settings[at : at + size] for at in range(0, len(settings), size)]

    def ask(self) -> list[list[Request]]:
        """The requests of each of the next rounds."""
        if self._is_waiting:
            return []
        arm, search, anchored = self.arm, self.arm.experiment.search, self._anchors()
        replicates = draws("search", search.replicates, self.outer)

        def requests(settings: list[Setting]) -> list[Request]:
            if not (search.prune and self._complete_curves):
                return [arm.request(settings, replicates)]
            # An anchor is never pruned, since the control's best rate may win only late.
            spared = sum(setting in anchored for setting in settings[-len(anchored) :])
            watched, rest = settings[: len(settings) - spared], settings[len(settings) - spared :]
            history = self._complete_curves[-PRUNING_HISTORY:]
            pruners = optuna_study.Pruner(arm.fitter.epochs, history), None
            return [
                replace(arm.request(part, replicates), pruner=pruner)
                for part, pruner in zip((watched, rest), pruners, strict=True)
                if part
            ]

        return [requests(settings) for settings in self._next_rounds(anchored)]

    def next_stored(self) -> Round | None:
        """The stored round that continues this search, if there is one."""
        found = [each for each in self.stored if each.trials[0].number == len(self.trials)]
        if found and self._is_one_path:  # its length depends on the number of trials asked for
            due = self._next_rounds([])[:1]
            found = [each for each in found if [[t.setting for t in each.trials]] == due]
        return found[0] if found and not self._is_waiting else None

    def tell(self, finished: Round) -> None:
        settings = [trial.setting for trial in finished.trials]
        self.trials += finished.trials
        self._tried |= {tuple(setting.values()) for setting in settings}
        self.space = self._next_space = ranges.holding(self._next_space, settings)
        self._unexplored, self._may_overrun = None, False
        if self.arm.experiment.search.prune:
            complete = [trial.state == "complete" for trial in finished.trials]
            self._complete_curves += list(finished.first_curves[complete])
        if self.extensions < MOST_EXTENSIONS and not self._is_within_grid:
            self._extend()

    def _extend(self) -> None:
        """If the winner is at an edge of a default range, the next round looks beyond it."""
        arm = self.arm
        if not winners.ranked(self.trials):
            return
        factor = EXACT_EXTENSION if arm.fitter.converges else TRAINED_EXTENSION
        winner, control = self.winner, self._leading(self._rounds_done).get(CONTROL)
        for key, upper in edges.pressed(
            arm.regularizer, self.space, self.trials, winner, arm.measure, control
        ):
            axis = self.space[key]
            if key in arm.limits and (wider := edges.widened(axis, arm.limits[key], upper, factor)):
                added = replace(wider, low=axis.high) if upper else replace(wider, high=axis.low)
                nearby = designs.around(self.space, winner.setting, len(self.trials))
                self._next_space = self.space | {key: wider}
                self._unexplored = nearby | {key: added}
                # An arm that already beats the control cannot lose by its range.
                self._may_overrun = control is None or control.error <= winner.error
                self.extensions += 1
                vars(self).pop("_laid_out", None)
                return


def link(searches: Sequence[Search]) -> None:
    """Lets each of these searches, which use the same rows, follow its leaders among them.

    Linked searches take equally many rounds, so each has tried its leaders' final winners.
    """
    for search in searches:
        alike = {s.arm.name: s for s in searches if s.arm.experiment == search.arm.experiment}
        search.leaders = {name: alike[name] for name in leaders_of(search.arm) if name in alike}
    linked = [s for s in searches if s.leaders or any(s in o.leaders.values() for o in searches)]
    for search in linked:
        search.peers = linked


def run(
    engine: Engine,
    searches: Sequence[Search],
    keep: Callable[[Search, Round, bool], None] = lambda search, finished, is_new: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Runs searches side by side to their ends.

    `keep` gets each round, whether it was stored or is new. `meanwhile` is called once the next
    rounds are under way, for work that should fill the cores without delaying them.
    """
    searches = sorted(searches, key=lambda search: len(search.leaders))
    while True:
        asked, restored = [], False
        for search in searches:
            while stored := search.next_stored():
                search.tell(stored)
                keep(search, stored, False)
                restored = True
            asked += [(search, search.extensions, requests) for requests in search.ask()]
        if not (asked or restored):
            break
        wait = engine.submit([request for *_, requests in asked for request in requests])
        meanwhile()
        outcomes = iter(wait())
        for search, extensions, requests in asked:
            outcome = joined([next(outcomes) for _ in requests], 0)
            if search.extensions == extensions:  # else this round was asked for the older range
                settings = [setting for request in requests for setting in request.settings]
                search.tell(finished := scored(search.arm, settings, outcome, len(search.trials)))
                keep(search, finished, True)
    meanwhile()
