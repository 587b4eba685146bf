"""The process-wide state that a study needs, and putting the caller's back afterwards."""

import gc
import logging
import os
import random
import sys
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager

# MLflow logs a database error with its traceback, and then raises it too.
QUIET_LOGGERS = {"alembic": logging.ERROR, "mlflow.store.db.utils": logging.CRITICAL}
# Imports and MLflow's writes make many objects and little garbage. With Python's default threshold,
# collecting takes over a second of a study's start.
GC_THRESHOLD = 50_000
_MLFLOW_DEFAULTS = {
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    # A server that goes away is waited for about a minute, where MLflow waits for four.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "5",
}


def _set_variables(values: Mapping[str, str | None]) -> None:
    for name, value in values.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


@contextmanager
def variables(values: Mapping[str, str | None]) -> Iterator[None]:
    """Sets environment variables for a while. None removes one."""
    before = {name: os.environ.get(name) for name in values}
    _set_variables(values)
    try:
        yield
    finally:
        _set_variables(before)


@contextmanager
def isolated() -> Iterator[None]:
    """Sets the process-wide state for a study, and restores the caller's afterwards.

    It surrounds each entry point. MLflow is imported inside it, and workers inherit its state.
    """
    with ExitStack() as stack:
        environment = dict(os.environ)
        stack.callback(lambda: _set_variables(dict.fromkeys(os.environ) | environment))
        _set_variables(_MLFLOW_DEFAULTS | environment | {"MLFLOW_DISABLE_TELEMETRY": "true"})
        stack.callback(gc.set_threshold, *gc.get_threshold())
        gc.set_threshold(GC_THRESHOLD)
        stack.enter_context(warnings.catch_warnings())
        quieted = [logging.getLogger(name) for name in QUIET_LOGGERS]
        for logger in (*logging.root.manager.loggerDict.values(), *quieted):
            if isinstance(logger, logging.Logger):
                stack.callback(_reset_level, logger, logger.level)
        stack.callback(random.setstate, random.getstate())
        # A library that the caller has not imported has no state of the caller's.
        if numpy := sys.modules.get("numpy"):
            stack.callback(numpy.random.set_state, numpy.random.get_state(legacy=False))
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
        if matplotlib := sys.modules.get("matplotlib"):
            stack.enter_context(matplotlib.rc_context())
        stack.callback(_close_connections)
        yield


def _reset_level(logger: logging.Logger, level: int) -> None:
    if logger.level != level:  # setting a level visits every logger
        logger.setLevel(level)


def _close_connections() -> None:
    if connections := sys.modules.get("study.tracking.connections"):
        connections.close_all()
