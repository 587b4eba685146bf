"""The sampler `guided`, which saves trainings of the user's network.

It tries guesses before it asks Optuna. Its control takes fewer rounds than the other arms. Where
one training can score several strengths, it proposes them together.
"""

from collections.abc import Mapping, Sequence

from study.engine.fitters.base import MOST_SHARED
from study.engine.requests import even_chunks
from study.records import Round
from study.regularizers import CONTROL
from study.regularizers.base import Setting
from study.search import designs, guesses, winners
from study.search.anchors import allowed
from study.search.arms import Arm
from study.search.proposals import Lead, Proposer

CONTROL_TRIALS = 8  # four across the range of the rate, and four around the best of those


class Guided(Proposer):
    def __init__(self, arm: Arm, outer: int | None) -> None:
        super().__init__(arm, outer)
        self._best_epochs: list[guesses.BestEpoch] = []

    @property
    def _opening(self) -> int:
        return self._whole_rounds(len(guesses.GUESSES))

    def sits_out(self, round_number: int) -> bool:
        """The control has only one value to tune.

        So after its first trials, it takes as many as keep it at half of the other arms' trials.
        """
        size, done = self._search.round_size, len(self.trials)
        if self.arm.name != CONTROL or self.unexplored or done < CONTROL_TRIALS:
            return False
        return 2 * (done + size) > (round_number + 1) * size

    @property
    def total(self) -> int:
        if self.arm.name != CONTROL:
            return self.budget
        size, least = self._search.round_size, self._whole_rounds(CONTROL_TRIALS)
        return min(self.budget, max(least, self.budget // (2 * size) * size))

    def anchors(self, leaders: Mapping[str, Lead]) -> list[Setting]:
        """An arm that already beats the control has no need of the control's learning rate."""
        own = min((trial.error for trial in winners.ranked(self.trials)), default=float("inf"))
        wanted = {
            n: lead for n, lead in leaders.items() if n != CONTROL or lead.winner.error <= own
        }
        return super().anchors(wanted)

    def _guesses(self, leaders: Mapping[str, Lead]) -> list[Setting]:
        if len(self.trials) < self._opening:
            control = leaders[CONTROL].winner.setting if CONTROL in leaders else None
            return guesses.opening(self.arm, self.space, control)
        is_stepping = len(self.trials) < self._opening + guesses.STEPPING_TRIALS
        return guesses.steps(self.arm, self._next_space, self.trials) if is_stepping else []

    def tell(self, finished: Round) -> None:
        super().tell(finished)
        if "lr" in self.space:
            self._best_epochs += guesses.best_epochs(self.arm, finished)

    def lead(self, count: int) -> Lead | None:
        found = super().lead(count)
        return found and found._replace(best_epochs=self._best_epochs[:count])


class Sharing(Guided):
    """For early stopping and weight averaging, whose strengths do not change the training.

    The trials of a round come in groups. Each group has one learning rate, and so one training.
    """

    @property
    def trainings(self) -> int:
        size = self._search.round_size
        return self.total // size * -(-size // MOST_SHARED)

    def anchors(self, leaders: Mapping[str, Lead]) -> list[Setting]:
        """A curve shows the error of stopping at any epoch, and the control's curves do so too."""
        if not self.arm.regularizer.last_epoch:
            return super().anchors(leaders)
        controls: Sequence[guesses.BestEpoch] = leaders[CONTROL].best_epochs if leaders else ()
        best = guesses.best_stop(self.arm, self.space, [*controls, *self._best_epochs])
        return self._untried([allowed(self.arm, self._next_space, best)], 1)

    def _guesses(self, leaders: Mapping[str, Lead]) -> list[Setting]:
        """After the first round, only a new learning rate is worth another training."""
        rates = {trial.setting["lr"] for trial in self.trials}
        found = super()._guesses(leaders)
        return [s for s in found if all(abs(s["lr"] / rate - 1) > 0.01 for rate in rates)]

    def settings(self, count: int, leaders: Mapping[str, Lead]) -> list[Setting]:
        groups, result = even_chunks(range(count), MOST_SHARED), list[Setting]()
        for group, first in zip(groups, super().settings(len(groups), leaders), strict=False):
            others = guesses.same_training(self.arm, self._next_space, first)
            result += self._untried([first, *others], len(group), result)
        return result + self._sampled(count - len(result), result)


def proposer_for(arm: Arm, outer: int | None) -> Proposer:
    search = arm.experiment.search
    if search.sampler != "guided" or not designs.free(arm.space):
        return Proposer(arm, outer)
    can_share = arm.fitter.shares_training(arm.regularizer) and not search.prune
    return (Sharing if can_share else Guided)(arm, outer)
