"""How soon a search reaches a good setting, against Optuna's default."""

import math
import statistics
import time
from functools import partial

import numpy as np
import optuna
import torch
from torch import nn

from experiments.benchmarks.measuring import planned, prepared, row
from study import seeds
from study.comparison.plan import plan
from study.data.replicate import Draw, draws
from study.engine.engine import Engine
from study.engine.executors import local_pool
from study.search import designs, rounds
from study.search.rounds import Search
from study.training.outcome import HELD_OUT
from study.training.schedules import schedule

SEEDS = range(100, 120)  # the search's constants were chosen on seeds below 20
MOST_TRIALS = 160


def _distributions(space: dict) -> dict:
    return {
        name: optuna.distributions.FloatDistribution(a.low, a.high, log=True)
        for name, a in space.items()
    }


def _first_below(losses: list[float], goal: float) -> int:
    return next((number for number, loss in enumerate(losses, 1) if loss <= goal), MOST_TRIALS + 1)


def _trials_needed(seed: int) -> tuple[int, int]:
    layout, engine = planned(None, {"seed": seed, "search.trials": MOST_TRIALS})
    tuned = layout.arms["l2"]

    def losses(settings: list[dict]) -> list[float]:
        (outcome,) = engine.fit([tuned.request(settings, draws("search", 16))])
        return np.where(
            outcome.diverged.any(1), np.inf, outcome.final[..., HELD_OUT].mean(1)
        ).tolist()

    goal = 1.0025 * min(losses(designs.grid(tuned.space, 32 * 32)))
    rounds.run(engine, [ours := Search(tuned)])
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    for _ in range(MOST_TRIALS // 16):
        asked = [study.ask(_distributions(tuned.space)) for _ in range(16)]
        for trial, loss in zip(asked, losses([trial.params for trial in asked]), strict=True):
            study.tell(trial, loss)
    found = (
        [trial.val_loss or math.inf for trial in ours.trials],
        [trial.value for trial in study.trials],
    )
    return _first_below(found[0], goal), _first_below(found[1], goal)


def efficiency() -> None:
    ours, theirs = map(statistics.median, zip(*map(_trials_needed, SEEDS), strict=True))
    work = "Trials to come within 0.25% of a 32×32 grid's best"
    row(work, f"{ours:g}", "Optuna's default TPE", f"{theirs:g}", f"{theirs / ours:.3g}×")


def _plain_digits(experiment, rows, factory, setting: dict) -> float:
    """One trial as a script would train it, with the validation loss of each epoch."""
    torch.manual_seed(seeds.derived(rows.seed, "start"))  # both sides start from the same weights
    training, net = experiment.training, factory()
    x, x_held = (torch.tensor(part, dtype=torch.float32) for part in (rows.x, rows.x_held))
    y, y_held = torch.tensor(rows.y), torch.tensor(rows.y_held)
    groups = [
        {"params": [p for p in net.parameters() if p.ndim > 1], "weight_decay": setting["lambda"]},
        {"params": [p for p in net.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    optimizer = torch.optim.AdamW(groups, lr=setting["lr"], fused=True)
    batches = -(-len(x) // training.batch_size)
    rates = torch.optim.lr_scheduler.LambdaLR(optimizer, partial(schedule, training, batches))
    for _ in range(training.epochs):
        net.train()
        for batch in torch.randperm(len(x)).split(training.batch_size):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x[batch]), y[batch]).backward()
            optimizer.step()
            rates.step()
        net.eval()
        with torch.no_grad():
            nn.functional.cross_entropy(net(x), y).item()
            loss = nn.functional.cross_entropy(net(x_held), y_held).item()
    return loss if math.isfinite(loss) else math.inf


def _digits_race(seed: int, trials: int = 32) -> tuple[float, float]:
    """Each side's seconds to the loss that both reach: the worse of their two bests."""
    experiment, resources = prepared("digits", {"seed": seed, "search.trials": trials})
    tuned, ours, theirs = plan(experiment, resources).arms["l2"], [], []
    with local_pool(2, resources) as pool:
        engine = Engine(pool)
        engine.fit(
            [tuned.request([{"lambda": 1.0, "lr": 0.01}] * 4, draws("search", 1))]
        )  # imports

        def keep(_, finished, is_new) -> None:
            complete = [t.val_loss for t in finished.trials if t.state == "complete"]
            ours.append((time.perf_counter() - start, min(complete, default=math.inf)))

        start = time.perf_counter()
        rounds.run(engine, [Search(tuned)], keep)
    torch.set_num_threads(2)  # a serial script has both cores too
    rows, factory = (
        resources.replicate(experiment, Draw("search")),
        resources.code.functions["model.factory"],
    )
    _plain_digits(experiment, rows, factory, {"lambda": 1.0, "lr": 0.01})
    study, start = (
        optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed)),
        time.perf_counter(),
    )
    for _ in range(trials):
        trial = study.ask(_distributions(tuned.space))
        study.tell(trial, loss := _plain_digits(experiment, rows, factory, trial.params))
        theirs.append((time.perf_counter() - start, loss))
    torch.set_num_threads(1)
    goal = max(min(loss for _, loss in side) for side in (ours, theirs))
    return tuple(next(seconds for seconds, loss in side if loss <= goal) for side in (ours, theirs))


def digits() -> None:
    """Both sides keep two cores busy, so CPU time is not measured apart."""
    ours, theirs = (
        statistics.geometric_mean(side) for side in zip(*map(_digits_race, SEEDS[:10]), strict=True)
    )
    work, peer = "Time to the same validation loss on digits", "serial TPE, no pruning"
    row(work, f"{ours:.3g} s", peer, f"{theirs:.3g} s", f"{theirs / ours:.3g}×")
