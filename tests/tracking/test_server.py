"""A team's set-up: `mlflow server` with PostgreSQL and proxied artifacts."""

import json
import socket
import subprocess
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import sqlalchemy
from mlflow import MlflowClient

import study
from study.tracking.client import client_for
from tests.browser import new_page, tour
from tests.faults import SETTINGS, assert_whole, files, rounds_stored, started
from tests.servers import free_port, kill_tree, postgres, tracking_server, wait_for
from tests.stores import older_schema, run_load_line
from tests.studies import TINY, cli, command, environment


@pytest.fixture(scope="module")
def database():
    with postgres() as uri:
        yield uri


def test_a_study_rides_out_an_outage_and_resumes_after_a_lost_server(
    database, tmp_path, uninterrupted
):
    port, artifacts, caller = free_port(), tmp_path / "server", tmp_path / "caller"
    for folder in (artifacts, caller):
        folder.mkdir()
    uri = {"MLFLOW_TRACKING_URI": f"http://me:s3cr3t@127.0.0.1:{port}"}
    with (
        tracking_server(database, artifacts, port) as server,
        started(caller, "run", *SETTINGS, **uri, MLFLOW_HTTP_REQUEST_MAX_RETRIES="1") as process,
    ):
        wait_for(lambda: rounds_stored(artifacts) >= 3)
        kill_tree(server)
        output = process.communicate(timeout=120)[0]
    assert process.returncode == 1
    assert "study resume" in output and "Traceback" not in output

    with ExitStack() as stack:
        server = stack.enter_context(tracking_server(database, artifacts, port))
        before = rounds_stored(artifacts)
        process = stack.enter_context(started(caller, "resume", "--out", "out", **uri))
        wait_for(lambda: rounds_stored(artifacts) > before)
        kill_tree(server)
        stack.enter_context(tracking_server(database, artifacts, port))
        output += process.communicate(timeout=200)[0]
        assert process.returncode == 0, output
        assert files(caller / "out") == uninterrupted[0]

        store, parent = (
            MlflowClient(f"http://127.0.0.1:{port}"),
            next(artifacts.rglob("study.json")).parents[1].name,
        )
        with pytest.MonkeyPatch.context() as patch:  # MLflow finds proxied artifacts through it
            patch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
            assert_whole(store, parent)
        link = cli("ui", cwd=caller, **uri).stdout
        assert link.startswith(f"http://127.0.0.1:{port}/#/experiments/") and parent in link
        with new_page() as page:
            summary = json.loads((caller / "out/summary.json").read_text())
            tour(page, link.strip(), "weight_decay", summary)
        rebuilt = cli("report", "--out", "again", cwd=caller, **uri)
        assert files(caller / "again") == uninterrupted[0]
        run_load_line(caller / "again", tmp_path / "elsewhere")
        again = cli("reproduce", parent, cwd=caller, **uri)
        assert "bit for bit" in again.stdout, again.stderr
        said = output + link + rebuilt.stdout + again.stdout + str(store.get_run(parent).data.tags)
    assert "s3cr3t" not in said
    assert not any(b"s3cr3t" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
    assert not (caller / "mlruns").exists()


def test_an_answer_that_is_cut_off_is_asked_for_again():
    whole = b'{"experiment": {"experiment_id": "7", "name": "mine"}}'
    bodies = [whole[:9], whole]

    class Dying(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.send_header("Content-Length", str(len(whole)))
            self.end_headers()
            self.wfile.write(bodies.pop(0))

    with HTTPServer(("127.0.0.1", 0), Dying) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            assert (
                client_for(f"http://127.0.0.1:{server.server_port}").get_experiment("7").name
                == "mine"
            )
        finally:
            server.shutdown()


@pytest.mark.parametrize("silent", [False, True])
def test_an_unreachable_server_is_reported_without_its_password(tmp_path, silent):
    with socket.create_server(("127.0.0.1", 0)) as listener:  # accepts, and never answers
        port = listener.getsockname()[1] if silent else free_port()
        uri = f"http://me:s3cr3t@127.0.0.1:{port}"
        # MLflow's own retries would take minutes.
        done = subprocess.run(
            command("run"),
            cwd=tmp_path,
            env=environment(MLFLOW_TRACKING_URI=uri),
            capture_output=True,
            text=True,
            timeout=45,
        )
    assert done.returncode == 1
    assert done.stderr.startswith(
        f"Error: The tracking server http://127.0.0.1:{port} cannot be reached"
    )
    assert "s3cr3t" not in done.stderr


@pytest.mark.parametrize("status", [401, 403])
@pytest.mark.parametrize("body", ["<p>No.</p>", json.dumps({"detail": "No."})])
def test_a_server_that_denies_access_is_bad_input(here, monkeypatch, status, body):
    class Denying(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

    with HTTPServer(("127.0.0.1", 0), Denying) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        monkeypatch.setenv(
            "MLFLOW_TRACKING_URI", f"http://me:s3cr3t@127.0.0.1:{server.server_port}"
        )
        try:
            with pytest.raises(study.BadInput, match=r"denied access.*TRACKING_TOKEN") as refusal:
                study.run(set=TINY, workers=1, quiet=True)
        finally:
            server.shutdown()
    assert "s3cr3t" not in str(refusal.value)


def new_database(server, name):
    engine = sqlalchemy.create_engine(server, isolation_level="AUTOCOMMIT")
    with engine.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    engine.dispose()
    return f"{server.rpartition('/')[0]}/{name}"


def test_an_older_database_server_is_not_migrated(database, here, monkeypatch):
    older_schema(uri := new_database(database, "older"))
    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    before = set(sqlalchemy.inspect(engine).get_table_names())
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    with pytest.raises(study.BadInput, match="older MLflow") as refusal:
        study.load()
    assert set(sqlalchemy.inspect(engine).get_table_names()) == before
    assert "s3cr3t" not in str(refusal.value)


def test_a_direct_database_says_where_its_files_go(database, here, monkeypatch, capsys):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", new_database(database, "direct"))
    result = study.train(strength=3, lr=0.003, set=TINY, quiet=True)
    assert f"this study's are in {here}/mlruns/" in capsys.readouterr().err
    assert "s3cr3t" not in result.report.read_text()
