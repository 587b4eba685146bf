"""Where work runs: in this process, in local processes, or on a Dask cluster."""

import gc
import importlib
import os
import signal
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, Future
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import loky
import psutil

from study.config.experiment import Experiment
from study.engine.resources import Resources
from study.errors import BadInput, StudyError
from study.interrupts import shielding_new_processes
from study.processes import when_ended
from study.run.options import Options
from study.run.provenance import code_digest

T = TypeVar("T")

CONNECT_SECONDS = 10
_SINGLE_THREADED = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
_installed: list[Resources] = []  # in a local worker: the study's, sent once


@dataclass(frozen=True)
class Pool:
    """An executor, and what stands for the study's resources in the calls sent to it."""

    executor: Executor
    handle: Any

    def call(self, function: Callable[..., T], *arguments: Any) -> Future[T]:
        """Runs `function(resources, *arguments)`."""
        # Dask searches plain arguments for tasks of its own, but leaves a partial alone.
        return self.executor.submit(partial(_with_resources, function, arguments), self.handle)


def _with_resources(function: Callable[..., T], arguments: tuple[Any, ...], handle: Any) -> T:
    return function(_installed[0] if handle is None else handle, *arguments)


class Inline(Executor):
    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(fn(*args, **kwargs))
        return future


def _start_worker(study_pid: int, resources: Resources | None) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the study's to handle
    when_ended(psutil.Process(study_pid), lambda: os._exit(1))
    gc.set_threshold(50_000)  # imports and MLflow's writes make many objects, and little garbage
    importlib.import_module("study.tracking.trials")
    if resources is not None:
        _installed.append(resources)
        importlib.import_module("study.engine.fitting")


@contextmanager
def local_pool(workers: int, resources: Resources | None) -> Iterator[Pool]:
    """Without resources the workers only write and draw, and never import torch."""
    if workers == 1:
        yield Pool(Inline(), resources)
        return
    # loky renews a worker whose memory has grown, and says so.
    warnings.filterwarnings("ignore", "A worker was restarted")
    executor = loky.ProcessPoolExecutor(
        workers, initializer=_start_worker, initargs=(os.getpid(), resources), env=_SINGLE_THREADED
    )
    try:
        with shielding_new_processes():
            executor.submit(int)  # the workers start, and import, while the store is being opened
        yield Pool(executor, None)
    finally:
        executor.shutdown(kill_workers=True)


def _same(resources: Resources) -> Resources:
    return resources


@contextmanager
def cluster_pool(address: str, resources: Resources) -> Iterator[Pool]:
    try:
        from distributed import Client
    except ImportError:
        raise BadInput(
            "--scheduler needs Dask: install regstudy with the extra [cluster]."
        ) from None
    try:
        client: Any = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except ValueError as error:
        raise BadInput(f"'{address}' is not the address of a Dask scheduler: {error}") from None
    except OSError:
        raise StudyError(f"No Dask scheduler answers at {address}.") from None
    with client:
        if set(client.run(code_digest, on_error="return").values()) - {code_digest()}:
            raise BadInput("The cluster's workers need this same version of regstudy installed.")
        # As a task's result, unlike scattered data, it outlives the workers that hold it.
        with warnings.catch_warnings(action="ignore"):  # of a large graph
            handle = client.submit(partial(_same, resources), pure=False)
        yield Pool(client.get_executor(pure=False), handle)


def default_workers(experiment: Experiment, resources: Resources) -> int:
    """As many as there are cores, memory and work for. Each costs about 400 MB."""
    search, training = experiment.search, experiment.training
    cores = max(1, loky.cpu_count() // training.threads)
    if training.device != "cpu":
        return 1
    if experiment.model.kind == "linear" and resources.table is None:  # one cohort an arm
        return min(cores, max(2, len(experiment.arms))) if search.control else 1
    rows = 0 if resources.table is None else 8 * resources.table.features.size
    return int(max(1, min(cores, 16, psutil.virtual_memory().available // (2**29 + 8 * rows))))


def start(
    stack: ExitStack, experiment: Experiment, resources: Resources, options: Options
) -> tuple[Pool, Executor]:
    """Who trains, and who writes and draws. Local workers do both."""
    if options.scheduler is None:
        workers = options.workers or default_workers(experiment, resources)
        pool = stack.enter_context(local_pool(workers, resources))
        return pool, pool.executor
    trainers = stack.enter_context(cluster_pool(options.scheduler, resources))
    writers = options.workers or min(2, loky.cpu_count())
    return trainers, stack.enter_context(local_pool(writers, None)).executor
