"""How much memory a request needs, and how much there is."""

from contextlib import suppress
from pathlib import Path

import psutil

from study.engine.fitters import fitter_for
from study.engine.requests import Request

# A container's limit, under either version of cgroups.
_LIMIT_FILES = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def available_memory() -> int:
    limits = [int(psutil.virtual_memory().available)]
    for name in _LIMIT_FILES:
        with suppress(OSError, ValueError):  # there is no such file, or it says "max"
            limits.append(int(Path(name).read_text()))
    return min(limits)


def task_bytes(request: Request) -> int:
    """What a worker holds for the largest piece of the request: its models, and their rows."""
    fitter, size = fitter_for(request.experiment), request.size
    trials, replicates = fitter.cohort_shape(size, len(request.settings))
    replicates = min(replicates, len(request.draws))
    number = 8 if request.experiment.training.dtype == "float64" else 4
    # With pruning, one task has all the replicates.
    held = len(request.draws) if request.experiment.search.prune else replicates
    rows = size.cells * 8 * (held + 3 * replicates)
    return trials * replicates * size.parameters * number * fitter.copies + rows


def outcome_bytes(request: Request) -> int:
    """The outcome's memory in the main process: three copies of each fit's three curves."""
    points = len(fitter_for(request.experiment).epochs)
    return len(request.settings) * len(request.draws) * points * 3 * 8 * 3
