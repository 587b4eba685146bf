"""Whole nested studies of exact linear models, against `nested_peer.py`."""

import json
import pickle
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.measuring import (
    STUDY,
    command_cost,
    compared,
    confirmed_losses,
    planned,
    row,
)
from study.data.replicate import Draw, draws
from study.data.splits import Splits
from study.search.guided import proposer_for

PEER = [sys.executable, Path(__file__).with_name("nested_peer.py")]
PATIENCE = 240  # seconds; the peer is then stopped, once it has also taken twice as long


def _categories(rows: int, columns: int, levels: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    codes = rng.integers(levels, size=(rows, columns))
    logits = rng.normal(size=(5, levels))[np.arange(5), codes[:, :5]].sum(1)
    frame = pd.DataFrame(codes).add_prefix("x").map("level {}".format)
    return frame.assign(y=np.where(logits + rng.logistic(size=rows) > 0, "yes", "no"))


def _numbers(rows: int, columns: int, classes: int = 0, shared: float = 0.5) -> pd.DataFrame:
    """Any two columns have the correlation shared²/(1 + shared²)."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + shared * rng.normal(size=(rows, 1))
    frame = pd.DataFrame(x).add_prefix("x")
    if not classes:
        return frame.assign(y=x[:, :10].sum(1) + 2 * rng.normal(size=rows))
    labels = np.argmax(2 * x[:, :classes] + rng.gumbel(size=(rows, classes)), axis=1)
    return frame.assign(y=[f"class {label}" for label in labels])


# The table, and the sparse arm that is studied beside `none` and `l2`.
CASES = {
    "categories": (partial(_categories, 3000, 30, 50), "l1"),
    "elastic_net": (partial(_numbers, 300, 500, shared=1), "elastic_net"),
    "wide_classes": (partial(_numbers, 100, 5000, 10), "l1"),
    "tall_classes": (partial(_numbers, 2000, 50, 10), "l1"),
    "regression": (partial(_numbers, 2000, 2000), "l1"),
}


def _folds(file: Path, arms: list[str]) -> Iterator[tuple]:
    """The study's own folds, with the settings that it tries before any range is extended."""
    plan, engine = planned(None, {"data.path": str(file), "data.target": "y", "search.arms": arms})
    splits, search = (
        Splits(engine.pool.handle.source.table, plan.experiment),
        plan.experiment.search,
    )
    for outer, place in zip((None, *plan.outer_folds), plan.places, strict=True):
        searched = [splits.rows(draw) for draw in draws("search", search.replicates, outer)]
        tested = splits.rows(Draw("final") if outer is None else Draw("confirm", outer))
        tried = {arm: proposer_for(place[arm], outer).settings(search.trials, {}) for arm in arms}
        yield searched, tested, tried


def _shown(losses: dict[str, float]) -> str:
    return ", ".join(f"{loss:.4f}" for loss in losses.values())


def nested(names: Iterable[str] = CASES) -> None:
    for name in names:
        rows, sparse = CASES[name]
        with tempfile.TemporaryDirectory() as folder:
            rows().to_csv(file := Path(folder, "rows.csv"), index=False, float_format="%.6g")
            arms = ["none", "l2", sparse]
            Path(folder, "folds.pkl").write_bytes(pickle.dumps([*_folds(file, arms)]))
            flags = "--data", file, "--target", "y", "--arms", ",".join(arms)
            ours = command_cost(*STUDY, "run", *flags, folder=folder)
            work = f"`{name}`, test losses {_shown(confirmed_losses(folder))}"
            try:
                theirs = command_cost(*PEER, folder=folder, timeout=max(PATIENCE, 2 * ours.wall))
            except subprocess.TimeoutExpired as stop:
                row(work, ours, "scikit-learn", "stopped", f"over {stop.timeout / ours.wall:.2g}×")
                continue
            losses = json.loads(Path(folder, "losses.json").read_text())
            compared(work, ours, f"scikit-learn, {_shown(losses)}", theirs)
