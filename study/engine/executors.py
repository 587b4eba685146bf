"""Where work runs: in this process, or in local processes."""

import gc
import multiprocessing
import os
import pickle
import signal
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import cloudpickle
import loky
import psutil

from study.engine.resources import Resources
from study.interrupts import shielding_new_processes
from study.process_state import GC_THRESHOLD
from study.processes import when_ended

T = TypeVar("T")

_SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
# glibc gives large freed blocks back to the system, and each new array then faults its pages in
# again. That takes a tenth of a solver's time, so a worker keeps up to 128 MB of them.
_KEEPING_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**27)}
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


@dataclass(frozen=True)
class _Parcel:
    """Resources that reach a worker as a list of their bytes, which it unpickles once it has all.

    Unpickling imports libraries. If that began while the bytes were still in the pipe, this process
    would wait for each worker's imports in turn.
    """

    resources: Resources | None

    def __reduce__(self) -> tuple[Any, ...]:
        return list, ([cloudpickle.dumps(self.resources)],)


def _start_worker(
    study_pid: int, parcel: list[bytes], imports: Sequence[Callable[[], object]]
) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the study's to handle
    when_ended(psutil.Process(study_pid), lambda: os._exit(1))
    gc.set_threshold(GC_THRESHOLD)
    # A DataLoader's workers cannot start by loky's start method, so the platform's default is
    # restored.
    multiprocessing.set_start_method(None, force=True)
    _installed.append(pickle.loads(parcel.pop()))
    for load in imports:
        load()


@contextmanager
def local_pool(
    workers: int, resources: Resources | None, imports: Sequence[Callable[[], object]] = ()
) -> Iterator[Pool]:
    """Each worker calls the `imports` at once, while this process opens the store."""
    executor = loky.ProcessPoolExecutor(
        workers,
        initializer=_start_worker,
        initargs=(os.getpid(), _Parcel(resources), imports),
        env=_SINGLE_THREADED | _KEEPING_MEMORY,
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
