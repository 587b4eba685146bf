"""Small studies for tests."""

import os
import subprocess
import sys
from pathlib import Path

from mlflow import MlflowClient

from study.api.keywords import split_keywords
from study.config.loading import load
from study.engine.engine import Engine
from study.engine.executors import Inline, Pool
from study.engine.resources import Supplied, gather
from study.run.pipeline import run_untracked
from study.run.resolve import resolve

ROOT = Path(__file__).parents[1]
# docs/development.md says where to get these files.
SHARED = Path(os.environ.get("REGSTUDY_PUBLIC_DATA") or ROOT.parent / "shared" / "data")
SHARED = SHARED.expanduser().resolve()

SMALL = {"search.trials": 16, "search.replicates": 4, "confirm.replicates": 30}
# Too small to mean anything: for tests of the machinery.
TINY = {
    "search.trials": 8,
    "search.round_size": 4,
    "search.replicates": 2,
    "confirm.replicates": 4,
    "training.epochs": 5,
}
# Ranges that are set never extend themselves, so the number of trials is the one asked for.
BOUNDED = TINY | {"search.ranges": {"lr": (0.001, 0.03), "lambda": (0.01, 10)}}
MINIATURE = {
    "weight_decay": SMALL,
    "textbook": SMALL,
    "noisy": SMALL,
    "sparse": SMALL | {"training.epochs": 200},
    "more_data": SMALL | {"vary.values": "50,100,150,300"},
    "network": SMALL | {"search.replicates": 2, "confirm.replicates": 10, "training.epochs": 30},
    "diabetes": {"search.trials": 16, "confirm.replicates": 10},
    "digits": {"search.trials": 4, "confirm.replicates": 2, "training.epochs": 2},
    "grokking": {"search.trials": 1, "confirm.replicates": 1, "training.epochs": 5},
    "cocktail": {
        "search.trials": 2,
        "search.ranges.lr": 0.01,
        "confirm.replicates": 2,
        "training.epochs": 2,
        "model.widths": "16",
    },
}


def _given(name, settings, keywords):
    given, objects, _ = split_keywords({"set": settings or {}, **keywords})
    experiment = load(name, given)
    return experiment, gather(experiment, Supplied(**objects))


def prepared(name=None, settings=None, **keywords):
    """(resolved experiment, resources, engine)"""
    experiment, resources = _given(name, settings, keywords)
    return resolve(experiment, resources), resources, Engine(Pool(Inline(), resources))


def unstored(name=None, settings=None, **keywords):
    """A study's record, without the store and the report, which cost most of a small one's time."""
    return run_untracked(*_given(name, settings, keywords))


def flags(settings):
    return [part for key, value in settings.items() for part in ("--set", f"{key}={value}")]


def command(*arguments):
    return [sys.executable, "-m", "study", *map(str, arguments)]


def environment(**more):
    """With this Python first on the path, as in an activated environment."""
    return (
        os.environ
        | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
        | more
    )


def cli(*arguments, cwd=None, **more):
    return subprocess.run(
        command(*arguments), cwd=cwd, env=environment(**more), capture_output=True, text=True
    )


def client(folder):
    return MlflowClient(f"sqlite:///{folder}/mlflow.db")


def all_runs(store):
    experiments = [experiment.experiment_id for experiment in store.search_experiments()]
    return store.search_runs(experiments, max_results=50_000)
