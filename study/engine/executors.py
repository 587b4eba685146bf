"""Where work runs: in this process, or in local processes."""

import gc
import multiprocessing
import os
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import loky
import psutil

from study.engine.resources import Resources
from study.interrupts import shielding_new_processes
from study.processes import when_ended

T = TypeVar("T")

_SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
_installed: list[Resources | None] = []  # in a local worker: the study's, sent once


@dataclass(frozen=True)
class Pool:
    """An executor, and what stands for the study's resources in the calls sent to it."""

    executor: Executor
    handle: Any
    check: Callable[[], None] | None = None  # runs in the worker, before each call

    def call(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Runs `function(resources, *arguments)`."""
        # Dask searches plain arguments for tasks of its own, but leaves a partial alone.
        return self.executor.submit(partial(_called, self.check, function, arguments), self.handle)


def _called(
    check: Callable[[], None] | None,
    function: Callable[..., T],
    arguments: tuple[Any, ...],
    handle: Any,
) -> T:
    if check:
        check()
    return function(_installed[0] if handle is None else handle, *arguments)


class Inline(Executor):
    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def _start_worker(
    study_pid: int, resources: Resources | None, imports: Sequence[Callable[[], object]]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the study's to handle
    when_ended(psutil.Process(study_pid), lambda: os._exit(1))
    gc.set_threshold(50_000)  # imports and MLflow's writes make many objects, and little garbage
    # A DataLoader's workers cannot start by loky's method, so the platform's is put back.
    multiprocessing.set_start_method(None, force=True)
    _installed.append(resources)
    for load in imports:
        load()


@contextmanager
def local_pool(
    workers: int, resources: Resources | None, imports: Sequence[Callable[[], object]] = ()
) -> Iterator[Pool]:
    """Each worker calls the `imports` at once, while this process opens the store."""
    if workers == 1:
        yield Pool(Inline(), resources)
        return
    executor = loky.ProcessPoolExecutor(
        workers,
        initializer=_start_worker,
        initargs=(os.getpid(), resources, imports),
        env=_SINGLE_THREADED,
    )
    try:
        with warnings.catch_warnings():
            # loky renews a worker whose memory has grown, and says so.
            warnings.filterwarnings("ignore", "A worker was restarted")
            with shielding_new_processes():
                executor.submit(int)  # starts the workers
            yield Pool(executor, None)
    finally:
        executor.shutdown(kill_workers=True)
