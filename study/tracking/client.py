"""An MLflow client that is quiet, rides out a server's restart, and explains a refusal."""

import logging
import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, cast

import mlflow
from mlflow import MlflowClient, MlflowException
from mlflow.exceptions import RestException
from sqlalchemy.exc import SQLAlchemyError

from study.errors import BadInput, first_line, without_credentials
from study.interrupts import postponed
from study.process_state import QUIET_LOGGERS, variables
from study.tracking.locations import sqlite_file
from study.tracking.sqlite_client import SqliteClient


class Refused(BadInput):
    """The store cannot be used with these credentials, or without another package."""


# What a store that is full, locked or out of reach raises.
STORE_ERRORS = (MlflowException, SQLAlchemyError, OSError, Refused)
_CUT_OFF, _CUT_OFF_RETRIES = ("Connection broken", "Connection aborted"), 3
# By the module that MLflow fails to import.
_PACKAGES = {
    "botocore": "boto3",
    "google": "google-cloud-storage",
    "azure": "azure-storage-blob (azure-storage-file-datalake for abfss) with azure-identity",
    "MySQLdb": "mysqlclient",
    "psycopg2": "psycopg2-binary",
}


def missing_package(error: ImportError, uri: str) -> Refused:
    module = (error.name or first_line(error)).partition(".")[0]
    return Refused(
        f"The store {without_credentials(uri)} needs the package "
        f"{_PACKAGES.get(module, module)}. Install it."
    )


def _denies_access(error: Exception) -> bool:
    if isinstance(error, RestException) and "error_code" not in error.json:
        return True  # a gateway's own JSON, of which MLflow does not keep the HTTP status
    if isinstance(error, MlflowException):
        return error.get_http_status_code() in (401, 403)
    return getattr(getattr(error, "response", None), "status_code", None) in (401, 403)


def _without_active_model(call: Callable[[], Any]) -> Any:
    """MLflow attaches metrics to the active model, which is the caller's.

    It is kept for each thread, and a new thread takes it from the environment.
    """
    names = [name for name in os.environ if name.endswith("MLFLOW_ACTIVE_MODEL_ID")]
    with variables(dict.fromkeys(names)), ThreadPoolExecutor(1) as thread:
        return thread.submit(call).result()


class _Guarded:
    def __init__(self, client: MlflowClient, uri: str) -> None:
        self._client, self._uri = client, uri

    def __getattr__(self, name: str) -> Any:
        return partial(self._call, name)

    def _call(self, name: str, /, *arguments: Any, **keywords: Any) -> Any:
        call: Callable[[], Any] = partial(getattr(self._client, name), *arguments, **keywords)
        if name == "log_batch" and mlflow.get_active_model_id():
            call = partial(_without_active_model, call)
        try:
            # A call that is cut off can leave SQLite locked, and then the run cannot be ended.
            with postponed() if isinstance(self._client, SqliteClient) else nullcontext():
                return _retried(call)
        except ImportError as error:
            raise missing_package(error, self._uri) from None
        except STORE_ERRORS as error:
            if not _denies_access(error):
                raise
            raise Refused(
                f"The tracking server {without_credentials(self._uri)} denied access. Check "
                "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN, "
                f"and your permissions there. It said: {first_line(error)}"
            ) from None


def _retried(call: Callable[[], Any]) -> Any:
    """MLflow retries a request that finds no server, but not every one that is cut off."""
    for _ in range(_CUT_OFF_RETRIES):
        try:
            return call()
        except STORE_ERRORS as error:
            if not any(words in str(error) for words in _CUT_OFF):
                raise
    return call()


def impatient() -> AbstractContextManager[None]:
    """Gives up on a server within about ten seconds."""
    return variables({"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "4"})


def client_for(uri: str) -> MlflowClient:
    for name, level in QUIET_LOGGERS.items():
        logging.getLogger(name).setLevel(level)
    database = sqlite_file(uri)
    client = SqliteClient(uri, database) if database else MlflowClient(uri)
    return cast(MlflowClient, _Guarded(client, uri))
