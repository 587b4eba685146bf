"""Fixes the state of the process that results depend on, and puts it back afterwards."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
from threadpoolctl import ThreadpoolController

from study.config.experiment import TrainingSettings

# Thread counts and generators belong to the process, and a Dask worker may have threads.
_ONE_AT_A_TIME = threading.Lock()
_thread_pools = cache(ThreadpoolController)


@contextmanager
def repeatable_numpy(training: TrainingSettings) -> Iterator[None]:
    with (
        _ONE_AT_A_TIME,
        _thread_pools().limit(limits=training.threads, user_api="blas"),
        np.errstate(all="ignore"),
    ):
        yield
