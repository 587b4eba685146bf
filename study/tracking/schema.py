"""Refuses a database that MLflow would change merely by opening it."""

from functools import cache
from pathlib import Path

import mlflow
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import Connection, inspect

from study.errors import BadInput


@cache
def _revisions() -> list[str]:
    """Of the installed MLflow's schema, the latest first."""
    scripts = ScriptDirectory(str(Path(mlflow.__file__).parent / "store" / "db_migrations"))
    return [script.revision for script in scripts.walk_revisions()]


def check_schema(connection: Connection, store: str) -> None:
    """MLflow migrates an older schema unasked, and the older MLflow then cannot open the store."""
    revision = MigrationContext.configure(connection).get_current_revision()
    if revision == _revisions()[0]:
        return
    another = "use another store, as with MLFLOW_TRACKING_URI=sqlite:///regstudy.db."
    if revision in _revisions():
        raise BadInput(
            f"The store {store} was made by an older MLflow than this one ({mlflow.__version__}), "
            f"and was left unchanged. Either {another} Or back it up and upgrade it, after which "
            f"the older MLflow cannot open it: mlflow db upgrade '{store}'"
        )
    if revision is not None:
        raise BadInput(
            f"The store {store} belongs to another version of MLflow than this one "
            f"({mlflow.__version__}), and was left unchanged. Install that version, or {another}"
        )
    # A database server may hold other programs' tables too. A SQLite file with any is not ours.
    tables = inspect(connection).get_table_names()
    if "experiments" in tables or (tables and connection.dialect.name == "sqlite"):
        raise BadInput(
            f"The database {store} is not an MLflow store, and was left unchanged. Please {another}"
        )
