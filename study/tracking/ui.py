"""The MLflow UI on this store, opened at the latest study."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from study.errors import BadInput, StudyError
from study.tracking import links
from study.tracking.store import Store

HOST, FIRST_PORT = "127.0.0.1", 5000


def _announce(
    base: str, store: Store, announce: Callable[[str], None], note: Callable[[str], None]
) -> None:
    """The link to the latest study, and then the link to the list of studies."""
    base = base.rstrip("/")
    if (run := store.latest()) is None:
        announce(f"{base}/{links.experiments()}")
        return
    pages = links.Links(run.info.experiment_id)
    announce(f"{base}/{pages.run(run.info.run_id)}")
    note(
        "That link opens your latest study. If MLflow's Assistant panel opens too, close it to see "
        f"the verdict at the top.\nAll studies are listed at {base}/{pages.studies()}"
    )


def _free_port(wanted: int | None) -> int:
    for port in [wanted] if wanted else range(FIRST_PORT, FIRST_PORT + 100):
        with suppress(OSError), socket.create_server((HOST, port)):
            return port
    raise BadInput(f"Port {wanted or FIRST_PORT} is in use. Choose another with --port.")


def serve(port: int | None, announce: Callable[[str], None], warn: Callable[[str], None]) -> None:
    """Announces the link once it works, and serves until interrupted. A server is only linked."""
    store = Store()
    if store.is_server:
        _announce(str(store), store, announce, warn)
        return
    port = _free_port(port)
    if (run := store.latest()) and (caution := store.caution(run.info.experiment_id)):
        warn(caution)
    base = f"http://{HOST}:{port}"
    # The URI goes in the environment, where other users cannot read a password in it.
    settings = {
        "MLFLOW_BACKEND_STORE_URI": store.uri,
        "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    }
    guard = [sys.executable, "-P", str(Path(__file__).with_name("guard.py"))]
    command = [sys.executable, "-m", "mlflow", "server", "--workers", "1"]
    # Leaving this block closes the guard's input, and so does the death of this process.
    with subprocess.Popen(
        [*guard, *command, "--host", HOST, "--port", str(port)],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # a signal to this process's group must not end the guard first
    ) as server:
        while server.poll() is None and not _answers(base):
            time.sleep(0.2)
        if server.poll() is None:
            _announce(base, store, announce, warn)
        if server.wait():
            raise StudyError(
                f"The MLflow UI stopped. To see why, run: mlflow server --backend-store-uri {store}"
            )


def _answers(base: str) -> bool:
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"{base}/health", timeout=2):
        return True
    return False
