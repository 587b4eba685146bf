"""The user's own training: the examples against plain torch, a whole study, and large data."""

import json
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader, Dataset

from experiments.benchmarks.measuring import (
    ROOT,
    STUDY,
    Cost,
    command_cost,
    compared,
    confirmed_losses,
    planned,
    prepared,
    race,
    row,
)
from experiments.examples import characters, fashion
from study.data.replicate import Draw
from study.run.pipeline import run_untracked

SEEDS = 3


def _groups(decayed: Iterable[nn.Parameter], net: nn.Module, decay: float) -> list[dict]:
    weights = list(decayed)
    others = [p for p in net.parameters() if not any(p is w for w in weights)]
    return [{"params": weights, "weight_decay": decay}, {"params": others, "weight_decay": 0}]


def _matrices(net: nn.Module) -> list[nn.Parameter]:
    return [p for name, p in net.named_parameters() if p.ndim > 1 and name != "position"]


def _trained(
    net: nn.Module, loss: Callable, optimizer, schedule, train: DataLoader, test: DataLoader, epochs
) -> float:
    """The test loss after a loop that uses nothing of regstudy's."""
    for _ in range(epochs):
        net.train()
        for batch in train:
            optimizer.zero_grad()
            loss(batch).backward()
            optimizer.step()
            if schedule:
                schedule.step()
    with torch.no_grad():
        net.eval()
        return loss(next(iter(test))).item()


def plain_fashion(train: Dataset, test: Dataset, setting: dict, epochs: int) -> float:
    net, loader = fashion.network(), DataLoader(train, 64, shuffle=True)
    groups = _groups(_matrices(net), net, setting.get("lambda", 0))
    optimizer = torch.optim.SGD(groups, setting["lr"], momentum=0.9, nesterov=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, setting["lr"], epochs * len(loader))

    def loss(batch: list) -> torch.Tensor:
        return cross_entropy(net(batch[0]), batch[1])

    return _trained(net, loss, optimizer, schedule, loader, DataLoader(test, len(test)), epochs)


def plain_minilm(train: Dataset, test: Dataset, setting: dict, epochs: int) -> float:
    from experiments.examples import minilm

    net, pad = minilm.network(), minilm.data().collate_fn
    groups = _groups(_matrices(net), net, setting.get("lambda", 0))
    loaders = (
        DataLoader(train, 32, shuffle=True, collate_fn=pad),
        DataLoader(test, len(test), collate_fn=pad),
    )
    optimizer = torch.optim.AdamW(groups, setting["lr"])
    return _trained(net, lambda batch: net(**batch).loss, optimizer, None, *loaders, epochs)


def plain_characters(train: Dataset, test: Dataset, setting: dict, epochs: int) -> float:
    net, loader = characters.Transformer(setting.get("drop", 0)), DataLoader(train, 32, True)
    groups = _groups(_matrices(net), net, setting.get("lambda", 0))
    optimizer = torch.optim.AdamW(groups, setting["lr"])
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, epochs * len(loader))

    def loss(batch: list) -> torch.Tensor:
        return cross_entropy(net(batch[0]).mT, batch[1])

    return _trained(net, loss, optimizer, schedule, loader, DataLoader(test, len(test)), epochs)


def confirmation_rows(experiment, resources) -> list[Dataset]:
    rows = resources.replicate(experiment, Draw("confirm"))
    return [
        list(zip(torch.tensor(x), torch.tensor(y), strict=True))
        if isinstance(x, np.ndarray)
        else x.subset()
        for x, y in ((rows.x, rows.y), (rows.x_held, rows.y_held))
    ]


def examples() -> None:
    """Each arm's confirmed test loss, and that of a plain loop at its setting with other seeds."""
    for name, plain in (
        ("fashion", plain_fashion),
        ("minilm", plain_minilm),
        ("characters", plain_characters),
    ):
        experiment, resources = prepared(ROOT / "experiments" / "examples" / f"{name}.yaml", {})
        parts = confirmation_rows(experiment, resources)
        for arm, result in run_untracked(experiment, resources).main.arms.items():
            score, losses = result.score, []
            for seed in range(SEEDS):
                torch.manual_seed(seed)
                losses.append(plain(*parts, score.params, experiment.training.epochs))
            theirs = f"{statistics.mean(losses):.3f} ({min(losses):.3f} to {max(losses):.3f})"
            row(
                f"`{name}`, `{arm}` at {score.params}",
                f"{score.test_loss.mean:.3f}",
                "plain torch",
                theirs,
            )


def cnn() -> None:
    """A default study against `cnn_peer.py`, whose trials double until it comes within 1%."""
    peer = Path(__file__).with_name("cnn_peer.py")
    settings = {"data.factory": f"{peer}:data", "model.factory": f"{peer}:network"}
    settings |= {"training.batch_size": 64, "training.schedule": "cosine"}
    ours = [*STUDY, "run", *(f"--set={key}={value}" for key, value in settings.items())]

    def measured(*command: object) -> tuple[Cost, dict[str, float]]:
        with tempfile.TemporaryDirectory() as folder:
            cost, file = command_cost(*command, folder=folder), Path(folder, "losses.json")
            return cost, json.loads(file.read_text()) if file.exists() else confirmed_losses(folder)

    for seed in range(3):
        cost, losses = measured(*ours, "--seed", seed)
        for trials in (16, 32, 64, 128, 256):
            theirs, their_losses = measured(sys.executable, peer, seed, trials)
            if all(their_losses[arm] <= 1.01 * loss for arm, loss in losses.items()):
                break
        own, other = (
            ", ".join(f"{x:.3f}" for x in each.values()) for each in (losses, their_losses)
        )
        work = f"A study of a CNN, seed {seed}, test losses {own}"
        compared(work, cost, f"Optuna, {trials} trials, {other}", theirs)


def _loop(data: Dataset, setting: dict, epochs: int, report: Callable[[nn.Module], None]) -> None:
    net = fashion.network()
    optimizer = torch.optim.AdamW(net.parameters(), setting["lr"], weight_decay=setting["lambda"])
    for _ in range(epochs):
        net.train()
        for x, y in DataLoader(data, 64, shuffle=True):
            optimizer.zero_grad()
            cross_entropy(net(x), y).backward()
            optimizer.step()
        report(net)


def overhead() -> None:
    """The peer scores the same rows each epoch, and has them ready as batches of tensors."""
    data, setting, epochs = fashion.data(), {"lr": 1e-3, "lambda": 0.01}, 25
    given = {"training.loop": "own:loop", "training.epochs": epochs, "data.kind": "table"}
    functions = {"training.loop": lambda fit: _loop(fit.data, fit.setting, fit.epochs, fit.report)}
    plan, engine = planned(None, given, data=data, functions=functions)
    request = plan.arms["l2"].request([setting], [Draw("search")])
    rows = engine.pool.handle.replicate(plan.experiment, Draw("search"))

    def alone() -> None:
        parts = [list(DataLoader(x.subset(), 256)) for x in (rows.x, rows.x_held)]

        @torch.no_grad()
        def score(net: nn.Module) -> None:
            net.eval()
            for x, y in (batch for part in parts for batch in part):
                output = net(x)
                cross_entropy(output, y).item(), (output.argmax(1) == y).sum().item()
            sum(p.square().sum() for p in _matrices(net)).sqrt().item()

        _loop(rows.x.subset(), setting, epochs, score)

    ours, theirs = race(lambda: engine.fit([request]), alone, repeats=5)
    compared("One fit of your own loop", ours, "the same loop, scored by hand", theirs)


LARGE = """
import numpy as np
from torch import nn

class Rows:
    def __init__(self):
        self.x = np.load("large.npy", mmap_mode="r")
    def __len__(self):
        return len(self.x)
    def __getitem__(self, at):
        return self.x[at], at % 2

def network():
    return nn.Sequential(nn.AvgPool2d(64), nn.Flatten(), nn.Linear(64, 2))
"""
CAP = 2 * 10**9


def large() -> None:
    """The cap is on each process's own memory. The file's cached pages are the system's."""
    with tempfile.TemporaryDirectory() as folder:
        shape, rng = (4_200, 1, 512, 512), np.random.default_rng(0)
        x = np.lib.format.open_memmap(Path(folder, "large.npy"), "w+", np.float32, shape)
        noise = rng.standard_normal(shape[1:], np.float32)
        for at in range(len(x)):
            x[at] = noise + at % 2 + rng.standard_normal()
        x.flush()
        Path(folder, "large.py").write_text(LARGE)
        settings = {"data.factory": "large.py:Rows", "model.factory": "large.py:network"}
        settings |= {"training.epochs": 1, "training.batch_size": 32, "search.trials": 2}
        settings |= {"search.round_size": 2, "confirm.replicates": 2}
        flags = [f"--set={key}={value}" for key, value in settings.items()]
        cost = command_cost(
            "prlimit", f"--data={CAP}", *STUDY, "run", "--workers=2", *flags, folder=folder
        )
        row(f"A Dataset of {x.nbytes / 1e9:.1f} GB, under a cap of {CAP / 1e9:g} GB", cost)
