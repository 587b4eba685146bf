"""Small studies for tests."""

import os
import subprocess
import sys
from pathlib import Path

from mlflow import MlflowClient

from study.api import _gathered, _loaded
from study.comparison import compare
from study.config.loading import cases
from study.config.sweeps import lead_case, varied_values
from study.engine.executors import Inline, Pool
from study.engine.lab import Lab
from study.keywords import sort_out
from study.planning import plan
from study.provenance import provenance
from study.records import Record
from study.resolving import resolve
from study.search import rounds
from study.search.rounds import Search

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared" / "data"

SMALL = {"search.trials": 16, "search.replicates": 4, "confirm.replicates": 30}
# Too small to mean anything: for tests of the machinery.
TINY = {
    "search.trials": 8,
    "search.round_size": 4,
    "search.replicates": 2,
    "confirm.replicates": 4,
    "training.epochs": 5,
}
MINIATURE = {
    "weight_decay": SMALL,
    "textbook": SMALL,
    "noisy": SMALL,
    "sparse": SMALL | {"training.epochs": 200},
    "more_data": SMALL | {"vary.values": "50,100,150,300"},
    "network": SMALL | {"search.replicates": 2, "confirm.replicates": 10, "training.epochs": 30},
    "diabetes": {"search.trials": 16, "confirm.replicates": 10},
    "digits": {"search.trials": 4, "confirm.replicates": 2, "training.epochs": 2},
}


def prepared(name=None, settings=None, **keywords):
    """(resolved experiment, materials, lab)"""
    given, objects, _ = sort_out({"set": settings or {}, **keywords})
    experiment = _loaded(name, given)
    materials = _gathered(experiment, objects)
    return resolve(experiment, materials), materials, Lab(Pool(Inline(), materials))


def unstored(name=None, settings=None, **keywords):
    """A study's record, without the store and the report, which cost most of a small one's time."""
    experiment, materials, lab = prepared(name, settings, **keywords)
    description = materials.table and materials.table.description
    comparisons = []
    for case, value in zip(cases(experiment), varied_values(experiment), strict=True):
        planned = plan(case, materials)
        searches = {arm: Search(contender) for arm, contender in planned.arms.items()}
        rounds.run(lab, list(searches.values()))
        comparisons.append(compare(lab, planned, searches, value, description)[0])
    return Record(
        experiment=experiment,
        provenance=provenance(experiment, materials),
        description=description,
        run_id="0" * 32,
        model_uri="models:/m-0",
        comparisons=comparisons,
        lead=lead_case(experiment),
    )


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
