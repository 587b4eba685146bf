"""A study of weight decay on a convolutional network, as an expert's Optuna script.

    python cnn_peer.py SEED TRIALS

It has TPE, the median pruner and two processes. It tunes the decay with TRIALS trials and the
control with half as many. It confirms both winners on 5 seeds, and writes their test losses to
`losses.json`. It tracks and draws nothing. regstudy's side takes `data` and `network` from here.
"""

import gzip
import json
import math
import multiprocessing
import statistics
import sys
from functools import cache
from pathlib import Path

import numpy as np
import optuna
import torch
from optuna.storages.journal import JournalFileBackend, JournalStorage
from torch import nn
from torch.nn.functional import cross_entropy

EPOCHS, BATCH, SEEDS = 20, 64, 5
RATES, STRENGTHS = (1e-4, 3e-2), (0.009, 90)  # regstudy's default ranges for this study


@cache
def data() -> dict[str, tuple[torch.Tensor, torch.Tensor]]:
    """Fashion-MNIST, as in `experiments/examples/fashion.py`, but without augmentation."""
    folder = Path("/usr/share/datasets/fashion-mnist")
    images, labels = (
        np.frombuffer(gzip.decompress((folder / f"t10k-{kind}-ubyte.gz").read_bytes()), np.uint8)
        for kind in ("images-idx3", "labels-idx1")
    )
    x, y = torch.tensor(images[16:]).view(-1, 1, 28, 28) / 255, torch.tensor(labels[8:]).long()
    parts = {"train": slice(2_000), "validation": slice(2_000, 3_000), "test": slice(3_000, 5_000)}
    return {name: (x[rows], y[rows]) for name, rows in parts.items()}


def network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, stride=2), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 6 * 6, 10)),
    )


@torch.no_grad()
def _loss(net: nn.Module, part: str) -> float:
    x, y = data()[part]
    return cross_entropy(torch.cat([net(batch) for batch in x.split(250)]), y).item()


def _trained(setting: dict, seed: int, trial: optuna.Trial | None = None) -> nn.Module:
    torch.manual_seed(seed)
    net, (x, y) = network(), data()["train"]
    groups = [
        {"params": [p for p in net.parameters() if p.ndim > 1]},
        {"params": [p for p in net.parameters() if p.ndim == 1], "weight_decay": 0},
    ]
    decay, steps = setting.get("lambda", 0), EPOCHS * math.ceil(len(x) / BATCH)
    optimizer = torch.optim.AdamW(groups, setting["lr"], weight_decay=decay, fused=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    for epoch in range(1, EPOCHS + 1):
        for batch in torch.randperm(len(x)).split(BATCH):
            optimizer.zero_grad()
            cross_entropy(net(x[batch]), y[batch]).backward()
            optimizer.step()
            schedule.step()
        if trial and epoch < EPOCHS:
            trial.report(_loss(net, "validation"), epoch)
            if trial.should_prune():
                raise optuna.TrialPruned
    return net


def _study(arm: str, seed: int = 0) -> optuna.Study:
    storage = JournalStorage(JournalFileBackend(str(Path("optuna.log").resolve())))
    sampler = optuna.samplers.TPESampler(seed=seed)
    return optuna.create_study(
        storage=storage, sampler=sampler, study_name=arm, load_if_exists=True
    )


def _one_trial(arm: str, seed: int, number: int) -> None:
    def objective(trial: optuna.Trial) -> float:
        trial.suggest_float("lr", *RATES, log=True)
        if arm == "l2":
            trial.suggest_float("lambda", *STRENGTHS, log=True)
        return _loss(_trained(trial.params, seed, trial), "validation")

    _study(arm, 100 * seed + number).optimize(objective, 1)


def _confirmed(setting: dict, seed: int) -> float:
    return _loss(_trained(setting, seed), "test")


def main(seed: int, count: int) -> None:
    counts = {"none": count // 2, "l2": count}
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    data()
    studies = {arm: _study(arm) for arm in counts}
    with multiprocessing.get_context("fork").Pool(2) as pool:
        trials = [(arm, seed, number) for arm, own in counts.items() for number in range(own)]
        pool.starmap(_one_trial, trials, chunksize=1)
        fits = [(s.best_params, 1000 + at) for s in studies.values() for at in range(SEEDS)]
        losses = pool.starmap(_confirmed, fits, chunksize=1)
    means = map(statistics.mean, (losses[:SEEDS], losses[SEEDS:]))
    Path("losses.json").write_text(json.dumps(dict(zip(counts, means, strict=True))))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
