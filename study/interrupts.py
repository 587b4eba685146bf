"""How the command line handles Ctrl-C and similar signals.

This module is imported first, so it must import nothing slow.
"""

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
_postponed: list[KeyboardInterrupt] | None = None  # while interruptions have to wait


class _Interruption(KeyboardInterrupt):
    """A subclass, because a plain KeyboardInterrupt can cost the command its exit status.

    If a plain one passes through `exec`, Python ignores the exit status that is set later.
    """


def exit_quietly_during_imports() -> None:
    """Handles Ctrl-C until `stop_on_signals` takes over.

    It does nothing in a program that merely imports `study`.
    """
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
        if _postponed is None:
            raise _Interruption
        _postponed.append(_Interruption())


@contextmanager
def postponed() -> Iterator[None]:
    """An interruption that arrives in this block is raised at its end."""
    global _last_interruption, _postponed
    if _postponed is not None or threading.current_thread() is not threading.main_thread():
        yield
        return
    waiting: list[KeyboardInterrupt] = []
    _postponed = waiting
    try:
        yield
    finally:
        _postponed = None
        if waiting:
            _last_interruption = time.monotonic()
            raise waiting[0]


def _interrupt_again(ignored: "sys.UnraisableHookArgs") -> None:
    """Raises an interruption again if Python dropped it.

    Python prints and drops an exception that is raised in a finalizer, and imports run many
    finalizers.
    """
    global _last_interruption
    if ignored.exc_type is _Interruption:
        _last_interruption = -math.inf
        threading.Timer(0.05, signal.raise_signal, [signal.SIGINT]).start()
    else:
        sys.__unraisablehook__(ignored)


def was_interrupted() -> bool:
    """Whether a signal has arrived.

    A library that is interrupted during its import may raise some other error in place of the
    interruption.
    """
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
