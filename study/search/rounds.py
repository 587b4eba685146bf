"""One arm's search, in rounds: ask for a fixed number of trials, train them, tell in order."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from study import seeds
from study.config.experiment import Experiment
from study.data.replicate import Draw, draws
from study.engine.engine import Engine
from study.engine.requests import Depth, Request, Size, even_chunks
from study.records import Round, Trial
from study.regularizers import REGULARIZERS, Setting
from study.search import designs, optuna_study
from study.search.ranges import Space
from study.training.outcome import HELD_OUT, L1_NORM, NONZEROS, NORM, TRAIN, Outcome, checkpoints

START_TRIALS = 8  # at least this many are quasi-random before a sampler takes over
EXACT_ROUNDS_AT_ONCE = 16
PRUNING_HISTORY = 64


@dataclass(frozen=True)
class Candidate:
    """An arm or a reference: how it is fitted, and what may be tuned."""

    experiment: Experiment
    size: Size
    arm: str
    space: Space
    steps: int = 0  # of gradient descent, in one fit of the search

    def request(
        self, settings: Sequence[Setting], replicates: Sequence[Draw], detail: Depth = "none"
    ) -> Request:
        return Request(
            self.experiment, self.size, self.arm, tuple(settings), tuple(replicates), detail
        )


@dataclass
class Search:
    candidate: Candidate
    outer: int | None = None  # the confirmation fold that it runs inside
    replay: list[Setting] | None = None  # settings to train again, in place of a search
    trials: list[Trial] = field(default_factory=list)
    _complete_curves: list[np.ndarray] = field(default_factory=list)

    def _seed(self, *index: int) -> int:
        purpose = f"sampler {self.candidate.arm} {self.outer}"
        return seeds.derived(self.candidate.experiment.seed, purpose, *index)

    @cached_property
    def _adaptive(self) -> bool:
        sampler, space = self.candidate.experiment.search.sampler, self.candidate.space
        return self.replay is None and sampler in ("tpe", "gp") and bool(designs.free(space))

    def _whole_rounds(self, trials: int) -> int:
        size = self.candidate.experiment.search.round_size
        return -(-trials // size) * size

    @cached_property
    def _laid_out(self) -> list[Setting]:
        search, space = self.candidate.experiment.search, self.candidate.space
        if self.replay is not None:
            return self.replay
        if search.sampler == "grid":
            return designs.grid(space, search.trials)
        if not self._adaptive:
            return designs.quasi_random(space, self._whole_rounds(search.trials), self._seed())
        count = self._whole_rounds(min(START_TRIALS, search.trials))
        if (regularizer := REGULARIZERS[self.candidate.arm]).strength is None:
            return designs.quasi_random(space, count, self._seed())
        # Only a built-in model's range is known to end near its fastest stable rate.
        lean = 1.0 if self.candidate.experiment.model.kind == "custom" else 0.35
        steps = self.candidate.steps if regularizer.only_decays else None
        return designs.opening(space, count, self._seed(), lean, steps)

    @property
    def total(self) -> int:
        wanted = self._whole_rounds(self.candidate.experiment.search.trials)
        return wanted if self._adaptive else len(self._laid_out)

    def ask(self) -> list[Request]:
        """The next round; for exact solutions the next few, which share their decompositions."""
        candidate, done = self.candidate, len(self.trials)
        experiment, size = candidate.experiment, candidate.experiment.search.round_size
        if done >= self.total:
            return []
        if done >= len(self._laid_out):
            sampler = experiment.search.sampler
            settings = optuna_study.propose(
                candidate.space, sampler, self.trials, size, self._seed(done)
            )
        else:
            rounds = EXACT_ROUNDS_AT_ONCE if experiment.training.exact else 1
            settings = self._laid_out[done : done + rounds * size]
        batches = [tuple(settings[at : at + size]) for at in range(0, len(settings), size)]
        if experiment.training.exact and self.outer is not None:  # never stored, so never resumed
            batches = even_chunks(settings, len(settings))
        replicates = draws("search", experiment.search.replicates, self.outer)
        pruner = None
        if experiment.search.prune and self._complete_curves:
            epochs = checkpoints(experiment.training.epochs)
            pruner = optuna_study.Pruner(epochs, self._complete_curves[-PRUNING_HISTORY:])
        return [replace(candidate.request(batch, replicates), pruner=pruner) for batch in batches]

    def tell(self, finished: Round) -> None:
        self.trials += finished.trials
        if self.candidate.experiment.search.prune:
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
    epochs = np.array(checkpoints(request.experiment.training.epochs))[: outcome.curves.shape[2]]
    exploded = (
        ~(outcome.curves[..., TRAIN] <= outcome.ceiling[..., None]) & outcome.diverged[..., None]
    )
    cut_short = epochs > np.where(outcome.pruned_at[:, :1], outcome.pruned_at[:, :1], np.inf)
    with np.errstate(all="ignore"):
        curves = outcome.curves.mean(1)
    curves[exploded.any(1) | cut_short | ~np.isfinite(curves).all(-1)] = np.nan
    return Round(trials, curves, outcome.curves[:, 0, :, HELD_OUT])


def run(
    engine: Engine,
    searches: Sequence[Search],
    keep: Callable[[Round], None] = lambda _: None,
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
            keep(finished)
    meanwhile()
