"""Real servers on 127.0.0.1, each ended by its own process id."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.request import urlopen

import psutil
import pytest

from tests.studies import environment


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return value


def answers(url):
    with suppress(OSError), urlopen(url, timeout=2):
        return True
    return False


def listens(port):
    with suppress(OSError), socket.create_connection(("127.0.0.1", port), 1):
        return True
    return False


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        for each in [*process.children(recursive=True), process]:
            with suppress(psutil.NoSuchProcess):
                each.kill()
    process.wait()


@contextmanager
def background(command, cwd=None, env=None, **options):
    options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL} | options
    with psutil.Popen(
        list(map(str, command)), cwd=cwd, env=env or environment(), **options
    ) as process:
        try:
            yield process
        finally:
            kill_tree(process)


@contextmanager
def postgres():
    programs = sorted(Path("/usr/lib/postgresql").glob("*/bin"))
    if not programs:
        pytest.skip("PostgreSQL is not installed")
    user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
    with tempfile.TemporaryDirectory() as folder:
        if user:
            shutil.chown(folder, user)
        port, data = free_port(), f"{folder}/data"
        setup = [
            programs[-1] / "initdb",
            "-D",
            data,
            "-U",
            "study",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "-N",
        ]
        subprocess.run(setup, user=user, cwd=folder, check=True, capture_output=True)
        where = ["-h", "127.0.0.1", "-p", str(port)]
        with background(
            [programs[-1] / "postgres", "-D", data, "-k", "", "-F", *where], folder, user=user
        ) as server:
            wait_for(
                lambda: not subprocess.run([programs[-1] / "pg_isready", "-q", *where]).returncode
            )
            yield f"postgresql+psycopg2://study:s3cr3t@127.0.0.1:{port}/postgres"
            server.terminate()
            with suppress(psutil.TimeoutExpired):
                server.wait(3)


@contextmanager
def tracking_server(database, folder, port):
    """With proxied artifacts."""
    command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", port]
    command += ["--workers", 1, "--backend-store-uri", database, "--artifacts-destination", folder]
    with background(
        command, folder, environment(MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")
    ) as server:
        wait_for(lambda: answers(f"http://127.0.0.1:{port}/health"))
        yield server
