"""Which processes fit, and which write to the store."""

from contextlib import ExitStack

import pytest
from torch import nn

from study.config.options import Options
from study.run.workers import start_workers
from tests.fits import rows
from tests.studies import prepared

OWN = {"data": rows(), "model": lambda: nn.Linear(5, 3)}


@pytest.mark.parametrize(
    ("keywords", "store", "workers_write"),
    [
        (OWN, "sqlite:///mlflow.db", False),
        (OWN | {"trials": 1000}, "sqlite:///mlflow.db", True),
        (OWN, "http://127.0.0.1:5000", True),
        ({}, "sqlite:///mlflow.db", True),
    ],
)
def test_workers_write_only_if_writing_would_hold_the_study_up(
    monkeypatch, keywords, store, workers_write
):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store)
    experiment, resources, _ = prepared(**keywords)
    with ExitStack() as stack:
        fitters, writers = start_workers(stack, experiment, resources, Options(workers=2), print)
        assert (writers is fitters.executor) is workers_write
