"""Runs work on a Dask cluster, whose workers may join at any time."""

import random
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import metadata
from types import SimpleNamespace
from typing import Any

from study.digests import NUMERICAL_LIBRARIES, code_digest
from study.engine.executors import Pool
from study.engine.resources import Resources
from study.errors import BadInput, StudyError

CONNECT_SECONDS = 10
_DASKS_MODULES = ("dask.", "distributed.", "tornado.")


@cache
def _installation() -> dict[str, str]:
    """The versions that must agree between machines.

    A library's build may differ, as torch's does between a CPU and a GPU.
    """
    versions = {name: metadata.version(name).partition("+")[0] for name in NUMERICAL_LIBRARIES}
    return {"regstudy": code_digest(), **versions}


@cache
def _free_the_global_generator() -> None:
    """Gives a Dask worker's other threads a random generator of their own.

    They draw from `random`, as for the jitter of a heartbeat. That would change the draws of the
    user's code from run to run.
    """
    own = random.Random()
    stand_in = SimpleNamespace(
        **{k: getattr(own, k, v) for k, v in vars(random).items() if k[0] != "_"}
    )
    for name, module in list(sys.modules.items()):
        for key, value in list(vars(module).items()) if name.startswith(_DASKS_MODULES) else ():
            if value is random:
                setattr(module, key, stand_in)
            elif value is vars(random).get(key) and key in random.__all__:
                setattr(module, key, getattr(stand_in, key))


def _check(expected: dict[str, str]) -> None:
    """Runs on a worker, before each task."""
    _free_the_global_generator()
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
        # The resources are sent as a task's result. Unlike scattered data, Dask can restore that if
        # the workers that hold it are lost.
        with warnings.catch_warnings(action="ignore"):  # of a large graph
            handle = client.submit(partial(_same, resources), pure=False)
        yield Pool(client.get_executor(pure=False), handle, check)
