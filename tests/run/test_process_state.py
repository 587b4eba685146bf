"""A study leaves the caller's process as it found it."""

import logging
import os
import random
import warnings

import matplotlib
import mlflow
import numpy as np
import psutil
import pytest
import torch

import study
from study import interrupts
from tests.studies import TINY, all_runs, client

ONE_SETTING = {"strength": 3, "lr": 0.003, "set": TINY, "quiet": True}


def state():
    return {
        "random": random.getstate(),
        "numpy": str(np.random.get_state()),
        "torch": (torch.get_rng_state().tolist(), torch.get_num_threads()),
        "matplotlib": dict(dict.items(matplotlib.rcParams)),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "logging": [logging.getLogger(name).level for name in ("alembic", "mlflow", "optuna")],
        "store": (mlflow.is_tracking_uri_set(), mlflow.active_run(), os.getcwd()),  # noqa: PTH109
        "files": {file.path for file in psutil.Process().open_files() if file.path.endswith(".db")},
    }


def test_the_callers_state_and_settings_are_untouched_and_unused(here, monkeypatch):
    import optuna  # noqa: F401  (importing it sets the level of its own logger)

    monkeypatch.delenv("MLFLOW_DISABLE_TELEMETRY")
    monkeypatch.setattr(logging.getLogger("alembic"), "level", logging.WARNING)
    with matplotlib.rc_context({"text.usetex": True, "figure.facecolor": "red"}):
        before = state()
        study.train(workers=1, **ONE_SETTING | {"set": TINY | {"training.epochs": 7}})
        assert state() == before


def test_metrics_are_not_attached_to_the_callers_active_model(here):
    store = client(here)
    mine = store.create_logged_model("0", "mine").model_id
    with mlflow.set_active_model(model_id=mine):
        study.train(workers=1, **ONE_SETTING)
        assert mlflow.get_active_model_id() == mine
    assert not store.get_logged_model(mine).metrics
    assert all(run.data.metrics for run in all_runs(store))


def test_an_interruption_waits_for_the_end_of_a_call_to_the_database(monkeypatch):
    monkeypatch.setattr(interrupts, "_last_interruption", -float("inf"))
    reached = []
    with pytest.raises(KeyboardInterrupt), interrupts.postponed():
        interrupts._interrupt()
        reached.append("the end")
    assert reached == ["the end"]
