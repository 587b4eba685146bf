"""Large inputs, and each shipped experiment, through the command line."""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd

from experiments.benchmarks.measuring import STUDY, command_cost, peak_gigabytes, row
from study.config.loading import shipped


def experiments() -> None:
    row("`study --help`", command_cost(*STUDY, "--help"))
    row("A bad setting", command_cost(*STUDY, "run", "--set", "epoch=1", status=2))
    row("`study train`", command_cost(*STUDY, "train", "--lambda", 3, "--lr", 0.003))
    for name in shipped():
        row(f"`study run {name}`", command_cost(*STUDY, "run", name))


def tables() -> None:
    for rows, columns in ((25_000, 100), (100_000, 100), (70, 4000)):
        rng = np.random.default_rng(rows)
        x = rng.normal(size=(rows, columns)) + 0.5 * rng.normal(size=(rows, 1))
        frame = pd.DataFrame(x).add_prefix("x").assign(y=x[:, :5].sum(1) + rng.normal(size=rows))
        with tempfile.TemporaryDirectory() as folder:
            frame.to_csv(path := Path(folder) / "rows.csv", index=False, float_format="%.6g")
            command = (*STUDY, "run", "--data", path, "--target", "y")
            cost = f"{command_cost(*command)}, {peak_gigabytes(*command):.2f} GB"
        row(f"A CSV of {rows:,} × {columns:,}", cost)


def many_trials() -> None:
    with tempfile.TemporaryDirectory() as folder:
        row("Two arms × 5,000 trials", command_cost(*STUDY, "run", "--trials", 5000, folder=folder))
        row("`study report` on them", command_cost(*STUDY, "report", folder=folder))
        with closing(sqlite3.connect(f"{folder}/mlflow.db")) as store:
            ends = [
                end
                for (end,) in store.execute(
                    "SELECT end_time FROM runs WHERE name LIKE 'l2 #%' ORDER BY 1"
                )
            ]
        (trials,) = Path(folder).glob("reports/*/trials.csv")
        assert len(pd.read_csv(trials)) == 2 * len(ends) >= 10_000
    early, late = ends[600] - ends[100], ends[-1] - ends[-501]
    row(
        "Their last 500 an arm",
        f"{late / 1000:.3g} s",
        "trials 100–600",
        f"{early / 1000:.3g} s",
        f"{early / late:.3g}×",
    )
