"""A dense grid of trainings for each task, against which searches are replayed at no cost."""

import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from experiments.benchmarks.search_tasks import keywords
from study.api.keywords import split_keywords
from study.comparison.plan import Plan, plan
from study.config.loading import load
from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.executors import Inline, Pool
from study.engine.requests import Request
from study.engine.resources import Supplied, gather
from study.run.resolve import resolve
from study.training.outcome import HELD_OUT, Outcome

SIDE, SEEDS = 19, 3
KEPT = Path(tempfile.gettempdir()) / "regstudy-grids"  # delete it to train the grids again


@dataclass(frozen=True)
class Grid:
    plan: Plan
    strengths: np.ndarray  # 0, and then the default range
    rates: np.ndarray
    curves: np.ndarray  # [strength, rate, seed, epoch, column], NaN where training diverged

    def place(self, setting: dict) -> tuple[int, int]:
        """The nearest point. A search may extend its ranges, and there it gets the worst one."""
        strengths, strength = self.strengths[1:], setting.get("lambda") or self.strengths[1]
        for values, value in ((self.rates, setting["lr"]), (strengths, strength)):
            if not 0.999 * values[0] < value < 1.001 * values[-1]:
                finite = np.where(np.isfinite(self.losses), self.losses, 0)
                return np.unravel_index(finite.argmax(), finite.shape)
        rate = np.abs(np.log(self.rates / setting["lr"])).argmin()
        if not setting.get("lambda"):
            return 0, rate
        return 1 + np.abs(np.log(strengths / strength)).argmin(), rate

    @property
    def losses(self) -> np.ndarray:
        """The final validation loss, as the mean over the seeds: [strength, rate]."""
        return np.nan_to_num(self.curves[..., -1, HELD_OUT].mean(-1), nan=np.inf)

    @property
    def gain(self) -> float:
        return self.losses[0].min() - self.losses[1:].min()

    @property
    def spread(self) -> float:
        """The deviation between seeds, at the ten best points."""
        best = np.unravel_index(np.argsort(self.losses, None)[:10], self.losses.shape)
        return self.curves[best][..., -1, HELD_OUT].var(-1, ddof=1).mean() ** 0.5

    def is_found(self, setting: dict) -> bool:
        return self.losses[0].min() - self.losses[self.place(setting)] >= 0.75 * self.gain


def grid(task: str) -> Grid:
    settings, objects, _ = split_keywords(keywords(task))
    resources = gather(experiment := load(None, settings), Supplied(**objects))
    layout = plan(resolve(experiment, resources), resources)
    arm, file = layout.arms["l2"], KEPT / f"{task}.npy"
    strengths, rates = (np.geomspace(a.low, a.high, SIDE) for a in arm.space.values())
    strengths = np.append(0, strengths)
    if not file.exists():
        points = [{"lambda": strength, "lr": rate} for strength in strengths for rate in rates]
        engine = Engine(Pool(Inline(), resources))
        (outcome,) = engine.fit([arm.request(points, draws("search", SEEDS))])
        curves = np.where(outcome.diverged[..., None, None], np.nan, outcome.curves)
        KEPT.mkdir(exist_ok=True)
        np.save(file, curves.reshape(len(strengths), SIDE, *curves.shape[1:]))
    return Grid(layout, strengths, rates, np.load(file))


class Replay:
    """Stands in for the engine, and answers with one seed's curves."""

    def __init__(self, grid: Grid, seed: int) -> None:
        self.grid, self.seed = grid, seed % SEEDS

    def advance(self, work: int) -> None:
        pass

    def submit(self, requests: Sequence[Request]) -> Callable[[], list[Outcome]]:
        return lambda: [self._outcome(request) for request in requests]

    def _outcome(self, request: Request) -> Outcome:
        curves = np.array(
            [self.grid.curves[self.grid.place(s)][self.seed] for s in request.settings]
        )
        pruned_at = np.zeros(len(curves), int)
        watch = request.pruner and request.pruner(len(curves))
        for epoch in range(1, curves.shape[1]) if watch else ():
            hopeless = watch(epoch, curves[:, epoch - 1, HELD_OUT]) & (pruned_at == 0)
            pruned_at[hopeless] = epoch
            curves[hopeless, epoch:] = curves[hopeless, epoch - 1 : epoch]
        final = np.column_stack([curves[:, -1, :3], np.ones((len(curves), 2))])
        ceiling, fitted = np.full((len(curves), 1), np.inf), np.full((len(curves), 1), None)
        return Outcome(curves[:, None], final[:, None], ceiling, pruned_at[:, None], fitted)
