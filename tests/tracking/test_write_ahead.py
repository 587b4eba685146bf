"""A store has a write-ahead log only while a study runs, and only if regstudy made it."""

import shutil
import sqlite3
from contextlib import closing

import pytest

import study
from study.tracking import connections, write_ahead
from study.tracking.journal import Journal
from tests.studies import TINY

FULL = 2  # SQLite's default: each commit waits for the disk


def asked(file, query):
    with closing(sqlite3.connect(file)) as database:
        return database.execute(query).fetchone()


def modes_during_a_study(monkeypatch):
    modes, drain = [], Journal.drain

    def watched(journal):
        (engine,) = connections._engines
        with engine.connect() as mlflows:
            waits = mlflows.exec_driver_sql("PRAGMA synchronous").scalar() == FULL
        modes.append((asked("mlflow.db", "PRAGMA journal_mode")[0], waits))
        drain(journal)

    monkeypatch.setattr(Journal, "drain", watched)
    study.train(strength=3, lr=0.003, set=TINY, workers=1, quiet=True)
    return modes


@pytest.mark.parametrize(
    ("is_ours", "is_local", "mode"),
    [(True, True, "wal"), (False, True, "delete"), (True, False, "delete")],
)
def test_the_log_is_gone_when_the_study_ends(here, monkeypatch, is_ours, is_local, mode):
    kinds = {mount.fstype for mount in write_ahead.psutil.disk_partitions(all=True)}
    monkeypatch.setattr(write_ahead, "_LOCAL_FILE_SYSTEMS", kinds if is_local else set())
    if not is_ours:
        asked("mlflow.db", "PRAGMA application_id = 0")
    assert modes_during_a_study(monkeypatch) == [(mode, mode != "wal")]
    assert [file.name for file in here.glob("mlflow.db*")] == ["mlflow.db"]
    assert asked("mlflow.db", "PRAGMA journal_mode") == ("delete",)


def test_the_database_alone_holds_the_study_even_if_a_reader_keeps_the_log_open(here):
    asked("mlflow.db", "PRAGMA journal_mode = WAL")
    with closing(sqlite3.connect("mlflow.db")) as reader:
        reader.execute("SELECT count(*) FROM runs").fetchall()
        study.train(strength=3, lr=0.003, set=TINY, workers=1, quiet=True)
        assert (here / "mlflow.db-wal").exists()
        shutil.copyfile("mlflow.db", "copy.db")
    assert asked("copy.db", "SELECT count(*) FROM runs WHERE status = 'FINISHED'") == (2,)
    study.load()
    assert asked("mlflow.db", "PRAGMA journal_mode") == ("delete",)
