"""Optuna's part: proposals, pruning, importance, and the study that users can open.

Optuna keeps no sampler state, so nothing here does either. Each call builds a study in memory
from finished trials, and its answer depends on those and on its seed alone.
"""

import math
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalFileOpenLock, JournalStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from study.records import Trial
from study.regularizers.base import Axis, Setting
from study.search.designs import around, free, random_settings
from study.search.ranges import Space

# A sampler's cost grows with its history, so it sees only the best trials and the latest.
HISTORY = {"tpe": (64, 192), "gp": (32, 64)}


@contextmanager
def _quiet() -> Iterator[None]:
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        optuna.logging.set_verbosity(verbosity)


def _distribution(axis: Axis) -> BaseDistribution:
    if axis.step == 1:
        return IntDistribution(int(axis.low), int(axis.high), log=axis.log)
    return FloatDistribution(axis.low, axis.high, log=axis.log, step=axis.step)


def _frozen(space: Space, trials: Sequence[Trial], values: Sequence[float]) -> list[FrozenTrial]:
    distributions = {name: _distribution(axis) for name, axis in free(space).items()}
    return [
        create_trial(
            params={name: trial.setting[name] for name in distributions},
            distributions=distributions,
            value=value,
            user_attrs={"state": trial.state},
        )
        for trial, value in zip(trials, values, strict=True)
    ]


def _order(trial: Trial) -> tuple[int, float]:
    """The key by which trials are ranked. Diverged trials come last, so the sampler avoids them."""
    return ("complete", "pruned", "diverged").index(trial.state), trial.error


def propose(
    space: Space, sampler: str, trials: Sequence[Trial], count: int, seed: int
) -> list[Setting]:
    """Asks the sampler for new settings.

    With few trials, TPE's kernels span much of the space, so it closes in slowly. Therefore three
    trials in four are proposed within a box around the best one, and the others anywhere.
    """
    best = min(trials, key=_order)
    # The Gaussian process can propose the same corner twice, which would only repeat a score.
    if sampler == "gp":
        asked, tried = _asked(space, sampler, trials, count, seed), [t.setting for t in trials]
        new = [s for at, s in enumerate(asked) if s not in tried and s not in asked[:at]]
        return [*new, *random_settings(space, count - len(new), seed)]
    if best.state != "complete":
        return _asked(space, sampler, trials, count, seed)
    box = around(space, best.setting, len(trials))
    inside = [t for t in trials if all(a.low <= t.setting[n] <= a.high for n, a in box.items())]
    near = sum(bool(number % 4) for number in range(len(trials), len(trials) + count))
    anywhere = _asked(space, sampler, trials, count - near, seed + 1)
    return _asked(box, sampler, inside, near, seed) + anywhere


def _asked(
    space: Space, sampler: str, trials: Sequence[Trial], count: int, seed: int
) -> list[Setting]:
    best, latest = HISTORY[sampler]
    kept = {t.number: t for t in (*sorted(trials, key=_order)[:best], *trials[-latest:])}
    history = sorted(kept.values(), key=_order)
    with _quiet():
        study = optuna.create_study(
            sampler=optuna.samplers.GPSampler(seed=seed % 2**32, n_startup_trials=0)
            if sampler == "gp"
            else optuna.samplers.TPESampler(
                seed=seed % 2**32, n_startup_trials=0, multivariate=True
            )
        )
        # The sampler gets ranks, because losses span many orders of magnitude and a diverged trial
        # has no loss.
        study.add_trials(_frozen(space, history, range(len(history))))
        distributions = {name: _distribution(axis) for name, axis in free(space).items()}
        asked = [study.ask(distributions).params for _ in range(count)]
    return [
        {name: float(params.get(name, axis.low)) for name, axis in space.items()}
        for params in asked
    ]


@dataclass(frozen=True)
class Pruner:
    """Optuna's median rule, against the curves of one arm's trials from finished rounds."""

    epochs: list[int]  # the checkpoints
    curves: list[np.ndarray]  # each a complete trial's validation error in the first replicate

    def __call__(self, count: int) -> Callable[[int, np.ndarray], np.ndarray]:
        rule = optuna.pruners.MedianPruner(n_startup_trials=3, n_warmup_steps=self.epochs[-1] // 5)
        with _quiet():
            study = optuna.create_study(pruner=rule)
        for curve in self.curves:
            # The median rule judges a trial by its best loss so far, so the earlier trials are
            # judged that way too.
            best = dict(zip(self.epochs, np.fmin.accumulate(curve).tolist(), strict=True))
            study.add_trial(create_trial(value=0.0, intermediate_values=best))
        running = [study.ask() for _ in range(count)]

        def watch(epoch: int, losses: np.ndarray) -> np.ndarray:
            for trial, loss in zip(running, losses.tolist(), strict=True):
                trial.report(loss, epoch)
            return np.array([trial.should_prune() for trial in running])

        return watch


def importance(space: Space, trials: Sequence[Trial]) -> dict[str, float]:
    """PED-ANOVA: how much each axis matters for being among the best trials."""
    if len(free(space)) < 2 or len(trials) < 8:
        return {}
    ranked = sorted(trials, key=_order)
    with _quiet():
        study = optuna.create_study()
        study.add_trials(_frozen(space, ranked, range(len(ranked))))
        evaluator = optuna.importance.PedAnovaImportanceEvaluator()
        shares = optuna.importance.get_param_importances(study, evaluator=evaluator)
    return {name: float(share) for name, share in shares.items() if math.isfinite(share)}


def export(searches: Mapping[str, tuple[Space, Sequence[Trial]]], journal: Path) -> None:
    """Writes one Optuna study for each name. A value is an error, or infinity if diverged."""
    path = str(journal.resolve())
    # The default lock is a symbolic link, which Windows refuses.
    storage = JournalStorage(JournalFileBackend(path, JournalFileOpenLock(path)))
    with _quiet():
        for name, (space, trials) in searches.items():
            frozen = _frozen(space, trials, [trial.error for trial in trials])
            for trial, own in zip(frozen, trials, strict=True):
                trial.state = TrialState.PRUNED if own.state == "pruned" else trial.state
            optuna.create_study(storage=storage, study_name=name).add_trials(frozen)
