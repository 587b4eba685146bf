"""Starts a study's workers."""

from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack

import loky

from study.config.options import Options
from study.config.resolved import ResolvedExperiment
from study.engine.cluster import cluster_pool
from study.engine.executors import Pool, local_pool
from study.engine.fitters import fitter_for
from study.engine.memory import available_memory
from study.engine.resources import Resources
from study.errors import BadInput
from study.training.models import model_for

WORKER_BYTES = 2**29  # of the libraries that a worker imports


def _load_writer() -> None:
    import study.tracking.trials  # noqa: F401


def default_workers(experiment: ResolvedExperiment, resources: Resources) -> int:
    """As many workers as the cores, the memory and the amount of work allow."""
    training = experiment.training
    cores = max(1, loky.cpu_count() // training.threads)
    if training.device != "cpu":
        return 1
    if model_for(experiment).has_coefficients and not resources.source.cells:  # one cohort per arm
        return min(cores, max(2, len(experiment.arms))) if experiment.search.control else 1
    each = WORKER_BYTES + 64 * resources.source.cells
    return int(max(1, min(cores, 16, available_memory() // each)))


def start_workers(
    stack: ExitStack,
    experiment: ResolvedExperiment,
    resources: Resources,
    options: Options,
    note: Callable[[str], None],
) -> tuple[Pool, Executor]:
    """Starts the workers that fit, and those that write and draw. Local workers do both."""
    workers = options.workers or default_workers(experiment, resources)
    if (workers > 1 or options.scheduler) and (problem := resources.source.why_unsendable()):
        if options.workers or options.scheduler:
            raise BadInput(f"{problem} Open its files in __getitem__, or use one local worker.")
        note(f"{problem} So the study runs in this process alone.")
        workers = 1
    if options.scheduler is None:
        imports = _load_writer, fitter_for(experiment).load
        pool = stack.enter_context(local_pool(workers, resources, imports))
        return pool, pool.executor
    fitters = stack.enter_context(cluster_pool(options.scheduler, resources, note))
    writers = options.workers or min(2, loky.cpu_count())
    return fitters, stack.enter_context(local_pool(writers, None, [_load_writer])).executor
