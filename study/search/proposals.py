"""Which settings a search tries next: laid out in advance, guessed, or proposed by Optuna."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from study import seeds
from study.records import Round, Trial
from study.regularizers.base import Axis, Setting
from study.search import designs, optuna_study, ranges, winners
from study.search.anchors import anchors
from study.search.arms import Arm
from study.search.guesses import BestEpoch
from study.search.ranges import Space
from study.training.models import model_for

START_TRIALS = 8  # at least this many are quasi-random before a sampler takes over
MOST_EXTENSIONS = 6
MOST_TRAINED_BEYOND = 4  # trials that look into an extension, which spans only a factor of ten


def _key(setting: Setting) -> tuple[float, ...]:
    """It ignores rounding error, so that a step there and back is not taken for a new setting."""
    return tuple(float(f"{value:.12g}") for value in setting.values())


class Lead(NamedTuple):
    """What an arm learns from the search of another, such as the control."""

    winner: Trial
    best_epochs: Sequence[BestEpoch] = ()


class Proposer:
    """The samplers `tpe`, `gp`, `qmc` and `grid`. It holds the trials and the ranges so far."""

    def __init__(self, arm: Arm, outer: int | None) -> None:
        self.arm, self._outer, self._search = arm, outer, arm.experiment.search
        self.trials: list[Trial] = []
        self.space = arm.space  # what has been searched, which grows by extensions
        self._next_space = self.space  # with the extension that the next round will try
        self.unexplored: Space | None = None  # the latest extension, until a round has tried it
        self._tried: set[tuple[float, ...]] = set()

    @cached_property
    def is_adaptive(self) -> bool:
        """Whether the settings depend on the results so far."""
        return self._search.sampler not in ("qmc", "grid") and bool(designs.free(self.arm.space))

    @cached_property
    def budget(self) -> int:
        """The number of trials that the settings ask for."""
        is_grid = self._search.sampler == "grid"
        return len(self._laid_out) if is_grid else self._whole_rounds(self._search.trials)

    @property
    def total(self) -> int:
        """The number of trials, not counting any round that a winner at an edge adds at the end."""
        return self.budget if self.is_adaptive else min(self.budget, len(self._laid_out))

    @property
    def trainings(self) -> int:
        """How many trainings those trials need in each replicate."""
        return self.total

    @property
    def is_within_grid(self) -> bool:
        """Whether some of the grid is untried. No other setting is added until the grid is done."""
        return self._search.sampler == "grid" and len(self.trials) < self.budget

    def sits_out(self, round_number: int) -> bool:
        """Whether the search needs no trials in this round. Rounds count from 0."""
        return False

    def _seed(self, *index: int) -> int:
        purpose = f"sampler {self.arm.name} {self._outer}"
        return seeds.derived(self.arm.experiment.seed, purpose, *index)

    def _whole_rounds(self, trials: int) -> int:
        return -(-trials // self._search.round_size) * self._search.round_size

    @property
    def _opening(self) -> int:
        """The number of trials before the sampler takes over."""
        return self._whole_rounds(START_TRIALS)

    @cached_property
    def _laid_out(self) -> list[Setting]:
        """The settings that are laid out in advance, and not proposed by a sampler.

        When a range extends, a quasi-random search is laid out anew.
        """
        arm, search = self.arm, self._search
        if search.sampler == "grid":
            return designs.grid(arm.space, search.trials)
        if not self.is_adaptive:
            spare = search.round_size * MOST_EXTENSIONS * bool(self.trials)
            return designs.quasi_random(self._next_space, self.budget + spare, self._seed())
        if (strength := arm.regularizer.strength) is None:
            return designs.quasi_random(arm.space, self._opening, self._seed())
        # Only a built-in model's range is known to end near its fastest stable rate.
        rate_exponent = 0.35 if model_for(arm.experiment).built_in else 1.0
        decay = (strength, arm.steps) if arm.regularizer.is_l2 else None
        return designs.opening(arm.space, self._opening, self._seed(), rate_exponent, decay)

    def _untried(
        self, settings: Iterable[Setting], count: int, taken: Sequence[Setting] = ()
    ) -> list[Setting]:
        """The first `count` different settings that are neither tried nor in `taken`."""
        found: dict[tuple[float, ...], Setting] = {}
        for setting in settings:
            if len(found) == count:
                break
            if (key := _key(setting)) not in self._tried and setting not in taken:
                found[key] = setting
        return list(found.values())

    def anchors(self, leaders: Mapping[str, Lead]) -> list[Setting]:
        """The settings that the next round borrows from other arms."""
        if not leaders or self.is_within_grid:
            return []
        size, best = self._search.round_size, {name: lead.winner for name, lead in leaders.items()}
        return self._untried(
            anchors(self.arm, self._next_space, best), min(size, max(2, size // 2))
        )

    def _guesses(self, leaders: Mapping[str, Lead]) -> list[Setting]:
        """Settings to try before the sampler is asked, the most promising first."""
        return []

    def settings(self, count: int, leaders: Mapping[str, Lead]) -> list[Setting]:
        """Up to `count` new settings, with the anchors last.

        If a range has been extended, a guess across its old end is enough to look beyond it.
        """
        anchored, guessed = self.anchors(leaders)[:count], self._guesses(leaders)
        room = count - len(anchored)
        across = [s for s in guessed if ranges.holding(self.space, [s]) != self.space]
        new = self._untried(across, room, anchored) or self._beyond(room, anchored)
        new += self._untried(guessed, room - len(new), [*anchored, *new])
        new += self._sampled(room - len(new), [*anchored, *new])
        return [*new, *anchored]

    def _beyond(self, count: int, taken: Sequence[Setting]) -> list[Setting]:
        """Settings in the latest extension.

        A trained winner may lie at the edge by chance, so they take at most half of such a round.
        """
        if not self.unexplored:
            return []
        seed = self._seed(len(self.trials))
        laid_out = designs.quasi_random(self.unexplored, self._search.round_size, seed)
        if not self.arm.fitter.converges:
            count = min(-(-count // 2), MOST_TRAINED_BEYOND)
        return self._untried(laid_out, count, taken)

    def _sampled(self, count: int, taken: Sequence[Setting]) -> list[Setting]:
        done, sampler = len(self.trials), "gp" if self._search.sampler == "gp" else "tpe"
        if not (count and self.is_adaptive and done >= self._opening):
            return self._untried(self._laid_out, count, taken)
        return optuna_study.propose(self._next_space, sampler, self.trials, count, self._seed(done))

    def tell(self, finished: Round) -> None:
        settings = [trial.setting for trial in finished.trials]
        self.trials += finished.trials
        self._tried |= set(map(_key, settings))
        self.space = self._next_space = ranges.holding(self._next_space, settings)
        self.unexplored = None

    def extend(self, name: str, wider: Axis, around: Setting) -> None:
        """Widens one range. The next round looks into the new part, near the setting `around`."""
        axis = self.space[name]
        is_upper = wider.high > axis.high
        added = replace(wider, low=axis.high) if is_upper else replace(wider, high=axis.low)
        nearby = designs.around(self.space, around, len(self.trials))
        self._next_space = self.space | {name: wider}
        self.unexplored = nearby | {name: added}
        vars(self).pop("_laid_out", None)

    def lead(self, count: int) -> Lead | None:
        """What other arms learn from the first `count` trials. None if all of those diverged."""
        if not winners.ranked(trials := self.trials[:count]):
            return None
        return Lead(winners.winner(self.arm.space, trials, self.arm.measure))
