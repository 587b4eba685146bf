import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import study
from tests.faults import started
from tests.servers import free_port, wait_for
from tests.studies import TINY, all_runs, cli, client, flags


def test_a_run_shows_its_table_verdict_report_and_ui_and_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    done = cli("run", *flags(TINY), "--out", "my out", "--tag", "a=b=c", cwd=tmp_path)
    assert done.returncode == 0
    assert [line for line in done.stderr.splitlines() if not line.startswith("Studying")] == []
    lines = [line.strip() for line in done.stdout.splitlines() if line.strip()]
    assert [line.split()[0] for line in lines[2:4]] == ["none", "l2"]
    assert lines[-2:] == [f"Report: {tmp_path}/my out/report.html", "Browse: study ui"]
    assert lines[4].startswith("Use ") and max(map(len, lines[4:-3])) < 100
    assert " ".join(lines[4:-3]) == study.load(out=tmp_path / "again").verdict
    assert client(tmp_path).get_run(lines[-3].split()[1]).data.tags["a"] == "b=c"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run --set training.epoch=3", "Did you mean 'training.epochs'?"),
        ("run wieght_decay", "Did you mean 'weight_decay'?"),
        ("run --set search.ranges.lambda=5,1", "empty"),
        ("run --data absent.csv --target y", "absent.csv"),
        ("run --workers 0", "--workers"),
        ("run --tag a$=1", "cannot be stored"),
        ("run --tag a//b=1", "cannot be stored"),
        pytest.param(f"run --run-name {'x' * 251}", "stores only 250", id="long run name"),
        pytest.param(f"run --experiment-name {'x' * 257}", "only 256", id="long experiment name"),
        ("run --out /proc/report", "/proc/report is meant for the report"),
        ("run --out mlflow.db", "not a folder"),
        ("run --set model.factory=absent.py:build", "no file"),
        ("run --set training.device=cuda:99", "no such GPU"),
        ("train --lambda -1 --lr 0.003", "cannot be negative"),
        ("train --lambda 3", "needs --lr"),
        ("report 0123", "holds no run '0123'"),
        ("resume", "holds no study of yours"),
    ],
)
def test_bad_input_gets_one_message_and_status_2(here, arguments, message):
    done = cli(*arguments.split())
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1), done.stderr
    assert message in done.stderr
    assert not all_runs(client(here))


@pytest.mark.parametrize(
    ("variable", "value", "status", "message"),
    [
        (
            "MLFLOW_TRACKING_URI",
            "postgresql+psycopg2://me:s3c/r3t@127.0.0.1:{port}/db",
            1,
            "cannot be reached",
        ),
        ("MLFLOW_TRACKING_URI", "mysql://me:s3c r3t@127.0.0.1:{port}/db", 2, "needs the package"),
        ("MLFLOW_TRACKING_URI", "sqlite:///:memory:", 2, "would lose the study"),
        ("MLFLOW_EXPERIMENT_ID", "99", 2, "not in the store"),
    ],
)
def test_a_store_that_cannot_be_used_is_named_without_its_password(
    here, variable, value, status, message
):
    done = cli("run", "--workers", 1, **{variable: value.format(port=free_port())})
    assert (done.returncode, done.stderr.count("\n")) == (status, 1), done.stderr
    assert message in done.stderr and "r3t" not in done.stderr


@pytest.mark.parametrize("damage", ["another version", "not a database"])
def test_a_store_that_mlflow_cannot_open_is_left_as_it_is(here, damage):
    path = here / "mlflow.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = 'f00df00df00d'")
    if damage == "not a database":
        path.write_text("some other file" * 100)
    before, done = path.read_bytes(), cli("run", "--workers", 1)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert damage in done.stderr
    assert path.read_bytes() == before


@pytest.mark.parametrize("arguments", [["--help"], ["run", "--set", "search.arms=l3"]])
def test_help_and_bad_settings_import_neither_torch_nor_mlflow(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "study", *arguments]
    imported = {
        line.split()[-1]
        for line in subprocess.run(command, capture_output=True, text=True).stderr.splitlines()
    }
    assert "study.cli.commands" in imported
    assert not imported & {"torch", "mlflow", "pandas", "optuna", "matplotlib"}


@pytest.mark.skipif(sys.platform != "linux", reason="it watches which libraries are loaded")
@pytest.mark.parametrize("moment", ["first imports", "workers starting"])
def test_an_early_ctrl_c_prints_no_traceback(here, moment):
    def is_importing(process):
        return any("pydantic_core" in loaded.path for loaded in process.memory_maps())

    def has_come():
        if moment == "first imports":
            return is_importing(process)
        children = process.children()
        return any("popen_loky" in " ".join(p.cmdline()) and is_importing(p) for p in children)

    with started(here, "run", "--workers", 2) as process:
        wait_for(has_come)
        for each in [*process.children(), process]:  # a terminal sends it to all of them
            each.send_signal(signal.SIGINT)
        assert process.communicate(timeout=60)[0] == "Interrupted.\n"
    assert process.returncode == 1
