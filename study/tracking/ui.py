"""The MLflow UI on this store, opened at the latest study."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.request import ProxyHandler, build_opener

import psutil

from study.errors import BadInput, StudyError
from study.tracking.store import Store

HOST, FIRST_PORT = "127.0.0.1", 5000


def link(base: str, store: Store) -> str:
    """Without the workflow type, MLflow opens its empty page for language-model traces."""
    run = store.latest()
    page = f"experiments/{run.info.experiment_id}/runs/{run.info.run_id}" if run else "experiments"
    return f"{base.rstrip('/')}/#/{page}?workflowType=machine_learning"


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else range(FIRST_PORT, FIRST_PORT + 100):
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise BadInput(f"Port {wanted or FIRST_PORT} is in use. Choose another with --port.")


def serve(port: int | None, announce: Callable[[str], None]) -> None:
    """Announces the link once it works, and serves until interrupted. A server is only linked."""
    store = Store()
    if store.is_server:
        announce(link(str(store), store))
        return
    port = _free_port(port)
    base = f"http://{HOST}:{port}"
    # The URI goes in the environment, where other users cannot read a password in it.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    command = [
        sys.executable,
        "-m",
        "mlflow",
        "server",
        "--host",
        HOST,
        "--port",
        str(port),
        "--workers",
        "1",
    ]
    server = psutil.Popen(
        command, env=os.environ | settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    try:
        while server.poll() is None and not _answers(base):
            time.sleep(0.2)
        if server.poll() is None:
            announce(link(base, store))
        if server.wait():
            raise StudyError(
                f"The MLflow UI stopped. To see why, run: mlflow server --backend-store-uri {store}"
            )
    finally:
        with suppress(psutil.NoSuchProcess):
            for process in [*server.children(recursive=True), server]:
                process.terminate()


def _answers(base: str) -> bool:
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"{base}/health", timeout=2):
        return True
    return False
