import os
from functools import cache
from pathlib import Path

import pytest

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests already fill the cores
for name in ("MLFLOW_TRACKING_URI", "MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MAKELEVEL"):
    os.environ.pop(name, None)

from tests.studies import MINIATURE, unstored  # noqa: E402


@pytest.fixture(scope="session")
def miniature():
    """`miniature("sparse", seed=1)`: the shared record of a shipped experiment, run small."""

    @cache
    def record(name, settings):
        return unstored(name, MINIATURE.get(name, {}) | dict(settings))

    return lambda name, **settings: record(name, tuple(settings.items()))


@pytest.fixture(scope="session")
def _empty_store(tmp_path_factory):
    from study.tracking.store import _create_sqlite

    _create_sqlite(path := tmp_path_factory.mktemp("template") / "mlflow.db")
    return path.read_bytes()


@pytest.fixture
def here(tmp_path, monkeypatch, _empty_store) -> Path:
    """A working folder with an empty store of its own, which saves each test the migrations."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mlflow.db").write_bytes(_empty_store)
    return tmp_path


@pytest.fixture(scope="session")
def uninterrupted(tmp_path_factory):
    """The report's files of the study that the fault tests run, and how long it takes."""
    from tests import faults

    return faults.uninterrupted(tmp_path_factory.mktemp("uninterrupted"))
