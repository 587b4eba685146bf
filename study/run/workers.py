"""Starts a study's workers."""

import os
from collections.abc import Callable
from concurrent.futures import Executor
from contextlib import ExitStack

import loky

from study.config.options import Options
from study.config.resolved import ResolvedExperiment
from study.config.sweeps import sweep_values
from study.engine.cluster import cluster_pool
from study.engine.executors import Inline, Pool, local_pool
from study.engine.fitters import fitter_for
from study.engine.memory import available_memory
from study.engine.resources import Resources
from study.errors import BadInput
from study.training.models import model_for

WORKER_BYTES = 2**29  # of the libraries that a worker imports
QUICK_COLUMNS, QUICK_CELLS = 25, 50_000
QUICK_TRIALS = 400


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


def _is_quick_to_fit(experiment: ResolvedExperiment, resources: Resources) -> bool:
    """Whether all fits take less time than workers would take to import the solvers.

    That holds for ridge and the lasso on a small table.
    """
    table, arms = resources.source.table, map(experiment.regularizer, experiment.arms)
    if table is None or table.classes or experiment.vary or not experiment.training.exact:
        return False
    if not all(arm.is_l2 or arm.is_l1 or not arm.strengths for arm in arms):
        return False
    kinds = table.features.dtypes
    width = sum(len(kind.categories) if kind == "category" else 1 for kind in kinds)
    return width <= QUICK_COLUMNS and width * len(table.target) <= QUICK_CELLS


def _is_quick_to_write(experiment: ResolvedExperiment) -> bool:
    """Whether this process can write all trials while the workers fit.

    Then the workers need not import MLflow. That holds on a SQLite store, unless there are very
    many trials, or they are stacked fits of a built-in model, which take less time than their runs.
    """
    trials = experiment.search.trials * len(experiment.arms) * len(sweep_values(experiment))
    is_local = os.environ.get("MLFLOW_TRACKING_URI", "sqlite:").startswith("sqlite:")
    is_slow_to_fit = experiment.training.exact or not model_for(experiment).built_in
    return is_local and is_slow_to_fit and trials <= QUICK_TRIALS


def start_workers(
    stack: ExitStack,
    experiment: ResolvedExperiment,
    resources: Resources,
    options: Options,
    note: Callable[[str], None],
) -> tuple[Pool, Executor]:
    """Starts the workers. Returns what fits the models, and what writes to the store."""
    workers = options.workers or default_workers(experiment, resources)
    if (workers > 1 or options.scheduler) and (problem := resources.source.why_unsendable()):
        if options.workers or options.scheduler:
            raise BadInput(f"{problem} Open its files in __getitem__, or use one local worker.")
        note(f"{problem} So the study runs in this process alone.")
        workers = 1
    here = Pool(Inline(), resources)

    def writers(count: int) -> Executor:
        return stack.enter_context(local_pool(count, None, [_load_writer])).executor

    if options.scheduler:
        fitters = stack.enter_context(cluster_pool(options.scheduler, resources, note))
        count = options.workers or min(2, loky.cpu_count())
        return fitters, writers(count) if count > 1 else here.executor
    if workers == 1:
        return here, here.executor
    if not options.workers and _is_quick_to_fit(experiment, resources):
        return here, writers(1)
    load_fitter = fitter_for(experiment).load
    if _is_quick_to_write(experiment):
        return stack.enter_context(local_pool(workers, resources, [load_fitter])), here.executor
    pool = stack.enter_context(local_pool(workers, resources, [_load_writer, load_fitter]))
    return pool, pool.executor
