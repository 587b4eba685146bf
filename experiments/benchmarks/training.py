"""Training alone, on one core: cohorts against the loops that people write."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise

import numpy as np
import torch
from sklearn.linear_model import SGDRegressor
from torch import nn

from experiments.benchmarks import peers
from experiments.benchmarks.measuring import compared, planned, race
from study.data.replicate import draws

BATCH, ROWS, HELD_OUT = 32, 640, 160


def _cohort(settings: dict, trials: int, replicates: int, rate: float, **objects) -> Callable:
    """All that a study does for a round: drawing the data, training, and scoring each epoch."""
    plan, engine = planned(None, settings, **objects)
    chosen = [{"lambda": value, "lr": rate} for value in np.geomspace(0.01, 10, trials)]
    return partial(engine.fit, [plan.arms["l2"].request(chosen, draws("search", replicates))])


def linear() -> None:
    x, y = (part[0] for part in peers.draw(1))
    rows = x[:20].numpy().astype(float), y[:20].numpy().astype(float)
    estimator = SGDRegressor(alpha=3, learning_rate="constant", eta0=0.003, max_iter=100, tol=None)
    ours, textbook, library = race(
        _cohort({}, 16, 16, 0.003),
        lambda: peers.train_one(x, y, 3, 0.003),
        lambda: [estimator.fit(*rows) for _ in range(64)],
        repeats=9,
    )
    compared("One of 256 linear models, with curves", ours / 256, "the textbook loop", textbook)
    compared("The same", ours / 256, "`SGDRegressor`, no curves", library / 64)


def _loss(output: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return nn.functional.mse_loss(output[:, 0], y) / 2


def _groups(parameters: list[torch.Tensor], is_weight: list[bool]) -> torch.optim.Optimizer:
    groups = [
        {
            "params": [p for p, w in zip(parameters, is_weight, strict=True) if w == decayed],
            "weight_decay": 0.1 * decayed,
        }
        for decayed in (True, False)
    ]
    return torch.optim.AdamW(groups, lr=1e-3, fused=True)


def _epochs(
    losses: Callable, optimizer: torch.optim.Optimizer, weights: list, x, y, epochs: int
) -> None:
    for _ in range(epochs):
        order = torch.randperm(ROWS)
        for inputs, targets in zip(x[order].split(BATCH), y[order].split(BATCH), strict=True):
            optimizer.zero_grad()
            losses(inputs, targets).backward()
            optimizer.step()
        with torch.no_grad():
            losses(x[:ROWS], y[:ROWS]).item(), losses(x[ROWS:], y[ROWS:]).item()
            sum(w.norm() for w in weights).item()


def module_loop(factory: Callable, x, y, count: int, epochs: int) -> None:
    for net in (factory() for _ in range(count)):
        parameters = list(net.parameters())
        optimizer = _groups(parameters, [p.ndim > 1 for p in parameters])
        weights = optimizer.param_groups[0]["params"]
        _epochs(lambda x, y, net=net: _loss(net(x), y), optimizer, weights, x, y, epochs)


def plain_vmap(factory: Callable, x, y, count: int, epochs: int) -> None:
    """It gives all members one rate and one λ, which a search could not."""
    nets = [factory() for _ in range(count)]
    stacked, _ = torch.func.stack_module_state(nets)
    optimizer = _groups(list(stacked.values()), [p.ndim > 2 for p in stacked.values()])

    def losses(x, y):
        return torch.vmap(lambda own: _loss(torch.func.functional_call(nets[0], own, x), y))(
            stacked
        ).sum()

    _epochs(losses, optimizer, optimizer.param_groups[0]["params"], x, y, epochs)


def _dense(*widths: int) -> nn.Module:
    layers = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*layers, nn.Linear(widths[-1], 1))


def _convolutional() -> nn.Module:
    return nn.Sequential(
        nn.Unflatten(1, (1, 8, 8)),
        *(nn.Conv2d(1, 16, 3), nn.ReLU(), nn.Conv2d(16, 32, 3), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(512, 1)),
    )


def _normed() -> nn.Module:
    return nn.Sequential(nn.Linear(64, 64), nn.LayerNorm(64), nn.GELU(), nn.Linear(64, 1))


def _network(
    features: int, widths: tuple | None, factory: Callable, count: int, epochs: int
) -> list[Callable]:
    """Ours (a built-in `mlp` given widths, else the factory as a custom model), loop and vmap."""
    settings = {"data.train_rows": ROWS, "data.held_out_rows": HELD_OUT, "data.features": features}
    settings |= {"training.epochs": epochs, "training.batch_size": BATCH}
    settings |= (
        {"model.kind": "mlp", "model.widths": widths}
        if widths
        else {"model.factory": "own:factory"}
    )
    trials, x, y = (
        min(count, 16),
        torch.randn(ROWS + HELD_OUT, features),
        torch.randn(ROWS + HELD_OUT),
    )
    ours = _cohort(
        settings,
        trials,
        count // trials,
        1e-3,
        functions={} if widths else {"model.factory": factory},
    )
    return [
        ours,
        *(partial(way, factory, x, y, count, epochs) for way in (module_loop, plain_vmap)),
    ]


def networks() -> None:
    ours, loop = race(*_network(20, (64, 64), partial(_dense, 20, 64, 64), 64, 10)[:2], repeats=3)
    compared("64 MLPs, 20-64-64-1, batch 32, AdamW", ours, "a loop with fused AdamW", loop)
    for name, (features, widths, factory, count, epochs) in {
        "16 tiny MLPs, 8-8-1": (8, (8,), partial(_dense, 8, 8), 16, 20),
        "16 own modules with layer norm, 64-64-1": (64, None, _normed, 16, 20),
        "16 MLPs, 64-256-256-1": (64, (256, 256), partial(_dense, 64, 256, 256), 16, 5),
        "4 wide MLPs, 64-1024-1024-1": (64, (1024, 1024), partial(_dense, 64, 1024, 1024), 4, 5),
        "8 own convolutional networks": (64, None, _convolutional, 8, 5),
    }.items():
        ours, loop, vmap = race(*_network(features, widths, factory, count, epochs), repeats=9)
        peer, theirs = min([("the loop", loop), ("`vmap`", vmap)], key=lambda pair: pair[1].wall)
        compared(name, ours, peer, theirs)
