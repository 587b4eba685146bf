"""One arm's search, in rounds: ask for a fixed number of trials, train them, tell in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from study import seeds
from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.fitters import fitter_for
from study.engine.requests import Request
from study.records import Round, Trial
from study.regularizers.base import Setting
from study.search import designs, optuna_study
from study.search.arms import Arm
from study.training.models import model_for
from study.training.outcome import HELD_OUT, L1_NORM, NONZEROS, NORM, TRAIN, Outcome, judged_column

START_TRIALS = 8  # at least this many are quasi-random before a sampler takes over
EXACT_ROUNDS_AT_ONCE = 16
PRUNING_HISTORY = 64


@dataclass(eq=False)
class Search:
    arm: Arm
    outer: int | None = None  # the confirmation fold that it runs inside
    replay: list[Setting] | None = None  # settings to train again, in place of a search
    trials: list[Trial] = field(default_factory=list)
    _complete_curves: list[np.ndarray] = field(default_factory=list)

    def _seed(self, *index: int) -> int:
        purpose = f"sampler {self.arm.name} {self.outer}"
        return seeds.derived(self.arm.experiment.seed, purpose, *index)

    @cached_property
    def _adaptive(self) -> bool:
        sampler, space = self.arm.experiment.search.sampler, self.arm.space
        return self.replay is None and sampler in ("tpe", "gp") and bool(designs.free(space))

    def _whole_rounds(self, trials: int) -> int:
        size = self.arm.experiment.search.round_size
        return -(-trials // size) * size

    @cached_property
    def _laid_out(self) -> list[Setting]:
        search, space = self.arm.experiment.search, self.arm.space
        if self.replay is not None:
            return self.replay
        if search.sampler == "grid":
            return designs.grid(space, search.trials)
        if not self._adaptive:
            return designs.quasi_random(space, self._whole_rounds(search.trials), self._seed())
        count = self._whole_rounds(min(START_TRIALS, search.trials))
        if (strength := self.arm.regularizer.strength) is None:
            return designs.quasi_random(space, count, self._seed())
        # Only a built-in model's range is known to end near its fastest stable rate.
        rate_exponent = 0.35 if model_for(self.arm.experiment).built_in else 1.0
        decay = (strength, self.arm.steps) if self.arm.regularizer.is_l2 else None
        return designs.opening(space, count, self._seed(), rate_exponent, decay)

    @property
    def total(self) -> int:
        wanted = self._whole_rounds(self.arm.experiment.search.trials)
        return wanted if self._adaptive else len(self._laid_out)

    @property
    def _round_size(self) -> int:
        """Exact solutions inside an outer fold are not shown, so they are solved as one path."""
        size, done = self.arm.experiment.search.round_size, len(self.trials)
        if done >= len(self._laid_out):
            return size if done < self.total else 0
        if self.arm.fitter.converges and self.outer is not None:
            size *= EXACT_ROUNDS_AT_ONCE
        return min(size, len(self._laid_out) - done)

    def is_next(self, stored: Round) -> bool:
        """Whether a stored round is the one that this search would run now."""
        return (stored.trials[0].number, len(stored.trials)) == (len(self.trials), self._round_size)

    def ask(self) -> list[Request]:
        """The next round; for exact solutions the next few, which share their decompositions."""
        arm, search, done = self.arm, self.arm.experiment.search, len(self.trials)
        if not (size := self._round_size):
            return []
        if done >= len(self._laid_out):
            seed = self._seed(done)
            settings = optuna_study.propose(arm.space, search.sampler, self.trials, size, seed)
        else:
            rounds = EXACT_ROUNDS_AT_ONCE if arm.fitter.converges else 1
            settings = self._laid_out[done : done + rounds * search.round_size]
        replicates, pruner = draws("search", search.replicates, self.outer), None
        if search.prune and self._complete_curves:
            pruner = optuna_study.Pruner(
                arm.fitter.epochs, self._complete_curves[-PRUNING_HISTORY:]
            )
        return [
            replace(arm.request(settings[at : at + size], replicates), pruner=pruner)
            for at in range(0, len(settings), size)
        ]

    def tell(self, finished: Round) -> None:
        self.trials += finished.trials
        if self.arm.experiment.search.prune:
            complete = [trial.state == "complete" for trial in finished.trials]
            self._complete_curves += list(finished.first_curves[complete])


def _scored(request: Request, outcome: Outcome, first_number: int) -> Round:
    trials = []
    for at, (setting, diverged) in enumerate(zip(request.settings, outcome.diverged, strict=True)):
        trial = Trial(arm=request.arm, number=first_number + at, state="diverged", setting=setting)
        if not diverged.any():
            final, count = outcome.final[at], len(request.draws)
            means = final.mean(0).tolist()
            trial.state = "pruned" if outcome.pruned_at[at, 0] else "complete"
            trial.train_loss, trial.val_loss, trial.weight_norm = (
                means[TRAIN],
                means[HELD_OUT],
                means[NORM],
            )
            trial.l1_norm, trial.nonzeros = means[L1_NORM], means[NONZEROS]
            trial.val_error = (
                float(final[:, HELD_OUT].std(ddof=1) / count**0.5) if count > 1 else None
            )
        trials.append(trial)
    epochs = np.array(fitter_for(request.experiment).epochs)
    exploded = (
        ~(outcome.curves[..., TRAIN] <= outcome.ceiling[..., None]) & outcome.diverged[..., None]
    )
    cut_short = epochs > np.where(outcome.pruned_at[:, :1], outcome.pruned_at[:, :1], np.inf)
    with np.errstate(all="ignore"):
        curves = outcome.curves.mean(1)
    curves[exploded.any(1) | cut_short | ~np.isfinite(curves[..., :L1_NORM]).all(-1)] = np.nan
    judged = judged_column(request.experiment.search.metric)
    return Round(trials, curves, outcome.curves[:, 0, :, judged])


def run(
    engine: Engine,
    searches: Sequence[Search],
    keep: Callable[[Search, Round], None] = lambda search, finished: None,
    meanwhile: Callable[[], None] = lambda: None,
) -> None:
    """Runs searches side by side to their ends.

    `keep` gets each round as it finishes. `meanwhile` is called once the next rounds are under
    way, for work that should fill the cores without delaying them.
    """
    while asked := [(search, request) for search in searches for request in search.ask()]:
        wait = engine.submit([request for _, request in asked])
        meanwhile()
        for (search, request), outcome in zip(asked, wait(), strict=True):
            finished = _scored(request, outcome, len(search.trials))
            search.tell(finished)
            keep(search, finished)
    meanwhile()
