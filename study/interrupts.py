"""How the command line takes Ctrl-C and its kin. This is imported first, so it has to be light."""

import math
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_TIDYING_SECONDS = 30
_last_interruption = -math.inf


class _Interruption(KeyboardInterrupt):
    """If a plain one passes through `exec`, Python ignores the exit status that is set later."""


def exit_quietly_during_imports() -> None:
    """Covers the time until `stop_on_signals`. A program that imports `study` is left alone."""
    words = sys.orig_argv[1:3]  # not sys.argv, which a worker takes over from the study
    is_script = bool(words) and Path(words[0]).name in ("study", "study.exe")
    if is_script or words == ["-m", "study"]:
        signal.signal(signal.SIGINT, _exit)


def _exit(*_: object) -> None:
    os.write(2, b"Interrupted.\n")
    os._exit(1)


def stop_on_signals() -> None:
    signal.signal(signal.SIGINT, _interrupt)
    signal.signal(signal.SIGTERM, _interrupt)
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # no `nohup`
        signal.signal(signal.SIGHUP, _interrupt)
    sys.unraisablehook = _interrupt_again


def _interrupt(*_: object) -> None:
    # Under `mlflow run` a Ctrl-C is followed by SIGTERM, while the study is tidying up.
    global _last_interruption
    if not was_interrupted():
        _last_interruption = time.monotonic()
        raise _Interruption


def _interrupt_again(ignored: "sys.UnraisableHookArgs") -> None:
    """Python prints and drops an exception that is raised in a finalizer, as imports have many."""
    global _last_interruption
    if ignored.exc_type is _Interruption:
        _last_interruption = -math.inf
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(ignored)


def was_interrupted() -> bool:
    """A library that is interrupted while it is imported may raise any other error instead."""
    return time.monotonic() - _last_interruption < _TIDYING_SECONDS


@contextmanager
def shielding_new_processes() -> Iterator[None]:
    """Processes that start in here never see Ctrl-C, even while they are still importing."""
    if sys.platform == "win32":
        yield
        return
    from multiprocessing import resource_tracker

    resource_tracker.ensure_running()  # starting it later would lift the mask
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
