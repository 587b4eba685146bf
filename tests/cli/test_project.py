"""`mlflow run`, and installing outside the checkout."""

import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import yaml

from study.cli import commands
from tests.faults import SETTINGS, assert_whole, files, rounds_stored, started, strike
from tests.servers import wait_for
from tests.studies import ROOT, TINY, all_runs, client, environment

MLFLOW_RUN = [
    sys.executable,
    "-m",
    "mlflow",
    "run",
    "--env-manager=local",
    "--experiment-name=mine",
]


def mlflow_run(project, *arguments):
    command = [*MLFLOW_RUN, str(project), *arguments]
    return subprocess.run(command, env=environment(), capture_output=True, text=True)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repository")
    for name in ("study", "experiments"):
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("MLproject", "python_env.yaml", "requirements.txt", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, folder)
    for step in (
        "init -q",
        "add -A",
        "-c user.name=test -c user.email=test@localhost commit -qm all",
    ):
        subprocess.run(["git", *step.split()], cwd=folder, check=True)
    return folder, subprocess.check_output(
        ["git", "rev-parse", "HEAD"], cwd=folder, text=True
    ).strip()


def test_each_entry_point_has_its_commands_options():
    for name, entry in yaml.safe_load((ROOT / "MLproject").read_text())["entry_points"].items():
        command = commands.cli.commands["run" if name == "main" else name]
        options = {option.opts[0].removeprefix("--").replace("-", "_") for option in command.params}
        assert set(entry["parameters"]) == options
        assert all(f"--{option} {{{option}}}" in entry["command"] for option in options)


def test_from_a_git_url_paths_are_the_callers(here, repository):
    rows = pd.DataFrame(
        np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "sale price"]
    )
    rows.to_csv("my rows.csv", index=False)
    settings = " ".join(f"{key}={value}" for key, value in TINY.items())
    given = [
        "data=my rows.csv",
        "target=sale price",
        "out=my out",
        "seed=03",
        "workers=1",
        f"set={settings}",
    ]
    done = mlflow_run(f"file://{repository[0]}", *(f"-P{text}" for text in given))
    assert done.returncode == 0, done.stderr
    run_id = json.loads((here / "my out/summary.json").read_text())["run_id"]
    (parent,) = [run for run in all_runs(client(here)) if "arm" not in run.data.tags]
    assert (parent.info.run_id, parent.info.status) == (run_id, "FINISHED")
    assert parent.data.tags["git_commit"] == repository[1]
    assert parent.info.artifact_uri.removeprefix("file://").startswith(str(here))
    assert mlflow_run(ROOT, "-e", "report", "-Pout=again").returncode == 0
    assert files(here / "again") == files(here / "my out")


def test_bad_input_leaves_nothing_running(here):
    done = mlflow_run(ROOT, "-e", "train", "-Plambda=-1e-3", "-Plr=0.003")
    assert "cannot be negative" in done.stderr and "Traceback" not in done.stderr
    assert [run.info.status for run in all_runs(client(here))] == ["FAILED"]


def test_killing_only_the_outer_process_stops_the_study_and_it_resumes(here, uninterrupted):
    settings = " ".join(SETTINGS[1::2])
    with started(here, str(ROOT), f"-Pset={settings}", program=MLFLOW_RUN) as process:
        wait_for(lambda: rounds_stored(here) >= 2)
        output = strike(process, "kill")
    (parent,) = [run for run in all_runs(client(here)) if "arm" not in run.data.tags]
    assert parent.info.status == "KILLED"
    assert f"study resume {parent.info.run_id}" in output
    done = mlflow_run(ROOT, "-e", "resume", "-Pout=out", "-Pworkers=1")
    assert done.returncode == 0, done.stderr
    assert files(here / "out") == uninterrupted[0]
    assert_whole(client(here), parent.info.run_id)


def test_installed_from_a_git_url_it_has_the_shipped_experiments(here, repository):
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", "site"]
    subprocess.run([*install, f"git+file://{repository[0]}"], check=True, capture_output=True)
    command = [
        sys.executable,
        "site/bin/study",
        "train",
        "digits",
        "--lr",
        "0.01",
        "--workers",
        "1",
    ]
    command += ["--set", "training.epochs=2", "--set", "confirm.replicates=1"]
    done = subprocess.run(
        command, env=os.environ | {"PYTHONPATH": str(here / "site")}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    (parent,) = [run for run in all_runs(client(here)) if "arm" not in run.data.tags]
    assert (
        parent.data.params["model.factory"]
        == f"{here}/site/study/experiments/digits_model.py:build"
    )
    assert parent.data.tags["git_commit"] == repository[1]
