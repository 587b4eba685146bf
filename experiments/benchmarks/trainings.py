"""How many trainings the decay arm needs to find three quarters of its gain, against Optuna."""

import math
import statistics
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

import optuna

from experiments.benchmarks.grids import SEEDS as GRID_SEEDS
from experiments.benchmarks.grids import Grid, Replay, grid
from experiments.benchmarks.measuring import row
from experiments.benchmarks.search_tasks import TASKS, TUNED_ON
from study.config.experiment import changed
from study.search import rounds
from study.training.outcome import HELD_OUT

SEEDS = range(100, 112)
MOST = 32  # trainings; a search that has not found the gain by then counts as one more
DEFAULT_BUDGET = 16


class _Done(Exception):
    pass


def ours(task: Grid, seed: int, sampler: str = "guided") -> float:
    arms = [task.plan.arms[name] for name in ("none", "l2")]
    search = changed(task.plan.experiment.search, trials=MOST, sampler=sampler)
    experiment = changed(task.plan.experiment, seed=seed, search=search)
    searches = [rounds.Search(replace(arm, experiment=experiment)) for arm in arms]
    decay = searches[1]
    rounds.link(searches)

    def needed() -> int:
        finals = (
            (t.setting, t.error if t.state == "complete" else math.inf, 1) for t in decay.trials
        )
        return _needed(task, finals)

    def keep(*_: object) -> None:
        if needed() <= MOST:
            raise _Done

    with suppress(_Done):
        rounds.run(Replay(task, seed), searches, keep)
    return needed()


def _needed(task: Grid, trials: Iterator[tuple[dict, float, float]]) -> float:
    """Each trial is a setting, its final loss, and the share of a training that it cost."""
    spent, best = 0, math.inf
    for setting, loss, cost in trials:
        if (spent := spent + cost) > MOST:
            break
        if loss < best:
            best = loss
            if task.is_found(setting):
                return spent
    return MOST + 1


def _optuna_trials(task: Grid, seed: int, sampler: type, pruner: type) -> Iterator[tuple]:
    space, epochs = task.plan.arms["l2"].space, task.curves.shape[3]
    options = {"max_resource": epochs} if pruner is optuna.pruners.HyperbandPruner else {}
    study = optuna.create_study(
        sampler=sampler(seed=seed), pruner=pruner(**options), study_name=str(seed)
    )
    axes = {
        n: optuna.distributions.FloatDistribution(a.low, a.high, log=True) for n, a in space.items()
    }
    while True:
        trial = study.ask(axes)
        curve = task.curves[task.place(trial.params)][seed % GRID_SEEDS, :, HELD_OUT]
        if math.isnan(curve[-1]):  # a script sees that soon, and tells the sampler of a bad loss
            study.tell(trial, task.losses[task.losses < math.inf].max())
            yield trial.params, math.inf, 1 / epochs
            continue
        for epoch, loss in enumerate(curve[:-1].tolist(), 1):
            if pruner is not optuna.pruners.NopPruner:
                trial.report(loss, epoch)
                if trial.should_prune():
                    study.tell(trial, state=optuna.trial.TrialState.PRUNED)
                    yield trial.params, math.inf, epoch / epochs
                    break
        else:
            study.tell(trial, curve[-1])
            yield trial.params, curve[-1], 1


def _peer(sampler: type, pruner: type, task: Grid, seed: int) -> float:
    return _needed(task, _optuna_trials(task, seed, sampler, pruner))


PEERS = {
    "TPE": partial(_peer, optuna.samplers.TPESampler, optuna.pruners.NopPruner),
    "TPE, median pruner": partial(_peer, optuna.samplers.TPESampler, optuna.pruners.MedianPruner),
    "TPE, Hyperband": partial(_peer, optuna.samplers.TPESampler, optuna.pruners.HyperbandPruner),
    "GP": partial(_peer, optuna.samplers.GPSampler, optuna.pruners.NopPruner),
}


def trainings() -> None:
    row("Task", "Gain / spread", "regstudy", f"Found in {DEFAULT_BUDGET}", *PEERS)
    for name in TASKS:
        task = grid(name)
        own = [ours(task, seed) for seed in SEEDS]
        peers = (statistics.median(peer(task, seed) for seed in SEEDS) for peer in PEERS.values())
        row(
            f"`{name}`" + " (tuned on)" * (TASKS[name] in TUNED_ON),
            f"{task.gain / task.spread:.1f}",
            f"{statistics.median(own):g}",
            f"{sum(count <= DEFAULT_BUDGET for count in own)} of {len(own)}",
            *(f"{count:.3g}" for count in peers),
        )
