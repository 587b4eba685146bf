"""An MLflow client that is quiet, and that rides out a server's restart."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, cast

from mlflow import MlflowClient, MlflowException
from sqlalchemy.exc import SQLAlchemyError

# What a store that is full, locked or out of reach raises.
STORE_ERRORS = (MlflowException, SQLAlchemyError, OSError)
_CUT_OFF_RETRIES = 3


class _Retrying:
    """MLflow retries a request that gets no answer, but not one whose answer is cut off."""

    def __init__(self, client: MlflowClient) -> None:
        self._client = client

    def __getattr__(self, name: str) -> Any:
        method = getattr(self._client, name)

        def call(*arguments: Any, **keywords: Any) -> Any:
            for _ in range(_CUT_OFF_RETRIES):
                try:
                    return method(*arguments, **keywords)
                except STORE_ERRORS as error:
                    if "Connection broken" not in str(error):
                        raise
            return method(*arguments, **keywords)

        return call


@contextmanager
def impatient() -> Iterator[None]:
    """Gives up on a server within about ten seconds."""
    settings = {"MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1", "MLFLOW_HTTP_REQUEST_TIMEOUT": "4"}
    before = {name: os.environ.get(name) for name in settings}
    os.environ.update(settings)
    try:
        yield
    finally:
        for name, value in before.items():
            del os.environ[name]
            os.environ.update({name: value} if value else {})


def client_for(uri: str) -> MlflowClient:
    # MLflow logs a database error with its traceback, and then raises it too.
    logging.getLogger("alembic").setLevel(logging.ERROR)
    logging.getLogger("mlflow.store.db.utils").setLevel(logging.CRITICAL)
    return cast(MlflowClient, _Retrying(MlflowClient(uri)))
