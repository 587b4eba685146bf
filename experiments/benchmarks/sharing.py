"""The epochs that `early_stopping` and `ema` spend, against a training for each trial."""

import statistics
from collections.abc import Callable, Sequence

from experiments.benchmarks.measuring import planned, row
from experiments.benchmarks.search_tasks import keywords
from study.engine.engine import Engine
from study.engine.fitters import fitter_for
from study.engine.requests import Request
from study.search import rounds

TASKS, ARMS, SEEDS = ("classes", "convolutional", "deep", "rings"), ("early_stopping", "ema"), 3


class _Counting(Engine):
    def __init__(self, engine: Engine) -> None:
        super().__init__(engine.pool)
        self.epochs = dict.fromkeys(("none", *ARMS), 0)

    def submit(self, requests: Sequence[Request]) -> Callable:
        for request in requests:
            whole = request.experiment.training.epochs
            for group in fitter_for(request.experiment).trainings(request):
                self.epochs[request.arm] += max(each.get("stop_epoch", whole) for each in group)
        return super().submit(requests)


def _searched(task: str, sampler: str, seed: int) -> dict[str, tuple[float, float]]:
    """For each arm, its epochs and its winner's validation loss."""
    given = keywords(task)
    settings = {f"training.{key}": value for key, value in given["training"].items()}
    settings |= {"search.arms": ["none", *ARMS], "search.sampler": sampler, "seed": seed}
    settings |= {"data.kind": "table", "model.factory": "task:model"}
    parts = {part: given[part] for part in ("data", "validation", "test")}
    plan, engine = planned(None, settings, functions={"model.factory": given["model"]}, **parts)
    searches, counting = [*map(rounds.Search, plan.arms.values())], _Counting(engine)
    rounds.link(searches)
    rounds.run(counting, searches)
    return {s.arm.name: (counting.epochs[s.arm.name], s.winner.error) for s in searches}


def sharing() -> None:
    """Under `tpe`, each trial has a learning rate of its own, and so a training."""
    row("Task", "Arm", "Epochs", "With `tpe`", "Share", "Validation loss", "With `tpe`")
    for task in TASKS:
        runs = [[_searched(task, how, seed) for seed in range(SEEDS)] for how in ("guided", "tpe")]
        for arm in ARMS:
            (epochs, loss), (all_epochs, their_loss) = (
                map(statistics.mean, zip(*(run[arm] for run in own), strict=True)) for own in runs
            )
            spent = f"{epochs:.0f}", f"{all_epochs:.0f}", f"{epochs / all_epochs:.2f}"
            row(f"`{task}`", f"`{arm}`", *spent, f"{loss:.3f}", f"{their_loss:.3f}")
