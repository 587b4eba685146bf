"""Watching other processes, so that none is left behind when one is killed."""

import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

_SHELLS = {"sh", "bash", "dash", "zsh", "cmd.exe"}


def has_ended(process: psutil.Process) -> bool:
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def when_ended(process: psutil.Process, action: Callable[[], object]) -> None:
    def watch() -> None:
        while not has_ended(process):
            time.sleep(0.2)
        action()

    threading.Thread(target=watch, daemon=True).start()


def launcher() -> psutil.Process | None:
    """The `mlflow run` that started this process through a shell, unless it has died."""
    for process in psutil.Process().parents():
        if process.name() not in _SHELLS:
            # An orphan is adopted by an init process, which is no Python.
            with suppress(psutil.Error):
                return process if "python" in Path(process.exe()).name.lower() else None
    return None
