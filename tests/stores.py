"""Stores as users have them, and the report's way of loading a model from one."""

import re
import subprocess
import sys
from pathlib import Path

import mlflow
import sqlalchemy
from alembic import command
from alembic.config import Config
from mlflow.store.tracking.dbmodels.initial_models import Base

from tests.studies import environment

MLFLOW_3_1_4 = "bda7b8c39065"  # the last revision of its schema


def older_schema(uri):
    """Creates the tables as MLflow 3.1.4 does: the initial ones, and then its migrations."""
    config = Config()
    config.set_main_option("script_location", f"{Path(mlflow.__file__).parent}/store/db_migrations")
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    Base.metadata.create_all(engine)
    with engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, MLFLOW_3_1_4)


def old_file_store(folder):
    """What MLflow 2 left in a folder. Beside it, MLflow does not default to mlflow.db."""
    (folder / "mlruns/0").mkdir(parents=True)
    (folder / "mlruns/0/meta.yaml").write_text("experiment_id: '0'\nname: Default\n")


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def load_code(report):
    return re.search(r"```python\n([^`]*load_model[^`]*)```", (report / "report.md").read_text())[1]


def run_load_line(report, folder):
    """Loads a model of the default experiment in a new process, in an unrelated folder."""
    old_file_store(folder)
    check = "assert len(model.predict(numpy.ones((2, 200)))) == 2"
    script = [sys.executable, "-c", f"import mlflow, numpy\n{load_code(report)}{check}"]
    done = subprocess.run(script, cwd=folder, env=environment(), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
