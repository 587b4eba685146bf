"""Runs work on a Dask cluster, whose workers may join at any time."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import metadata
from typing import Any

from study.digests import NUMERICAL_LIBRARIES, code_digest
from study.engine.executors import Pool
from study.engine.resources import Resources
from study.errors import BadInput, StudyError

CONNECT_SECONDS = 10


@cache
def _installation() -> dict[str, str]:
    """A library's build may differ, as torch's does between a CPU and a GPU."""
    versions = {name: metadata.version(name).partition("+")[0] for name in NUMERICAL_LIBRARIES}
    return {"regstudy": code_digest(), **versions}


def _check(expected: dict[str, str]) -> None:
    if differing := [name for name in expected if _installation().get(name) != expected[name]]:
        raise BadInput(
            f"A worker of the cluster has another version of {', '.join(differing)} than this "
            "machine, so its results would differ. Install the same versions on all workers."
        )


def _same(resources: Resources) -> Resources:
    return resources


@contextmanager
def cluster_pool(address: str, resources: Resources, note: Callable[[str], None]) -> Iterator[Pool]:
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
        if not client.nthreads():
            note(f"The scheduler at {address} has no workers yet. Waiting for the first one.")
            client.wait_for_workers(1)
        # These workers are checked before a run is made. Each task checks its own worker again.
        check = partial(_check, _installation())
        for failure in filter(None, client.run(check, on_error="return").values()):
            other = BadInput("The cluster's workers need this same version of regstudy installed.")
            raise failure if isinstance(failure, BadInput) else other
        # As a task's result, unlike scattered data, it outlives the workers that hold it.
        with warnings.catch_warnings(action="ignore"):  # of a large graph
            handle = client.submit(partial(_same, resources), pure=False)
        yield Pool(client.get_executor(pure=False), handle, check)
