"""Whether a study's model could be logged, and how to load it from where the store is now."""

import json
import pickle
import shutil
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import mlflow
from mlflow import MlflowException
from sqlalchemy.exc import OperationalError
from urllib3.exceptions import HTTPError

from study.errors import StudyError, first_line
from study.process_state import isolated
from study.records import Record
from study.tracking import model
from study.tracking.client import client_for
from study.tracking.locations import folder_to_read, mlflow_finds
from study.tracking.store import Store
from study.tracking.trials import Parent


def try_logging(parent: Parent, model_id: str, servable: model.Servable) -> str:
    """Returns the reason why the model could not be logged, or else an empty string."""
    try:
        model.write_model(parent, model_id, servable)
    except Exception as error:
        if _is_outage(error):  # the study stops, and a resume logs the model
            raise
        client_for(parent.uri).finalize_logged_model(model_id, "FAILED")
        kind = "" if isinstance(error, StudyError) else f"{type(error).__name__}: "
        return kind + first_line(error)
    return ""


def _is_outage(error: BaseException | None) -> bool:
    """MLflow wraps the error of a lost connection in the same class as any other."""
    return error is not None and (
        isinstance(error, OperationalError | HTTPError | ConnectionError)
        or _is_outage(error.__cause__ or error.__context__)
    )


def _location(record: Record, store: Store) -> str:
    """Empty if the study has no model, or if the model has since been deleted."""
    if not record.model_uri:
        return ""
    try:
        found = store.client.get_logged_model(record.model_uri.removeprefix("models:/"))
    except MlflowException as error:
        if error.error_code != "RESOURCE_DOES_NOT_EXIST":
            raise
        return ""
    return str(found.artifact_location)


def located(record: Record, store: Store) -> Record:
    """The record, with what the report needs for a line that loads the model from any folder."""
    if not store.is_database:
        return record.model_copy(update={"tracking_uri": str(store)})
    location = _location(record, store)
    folder = folder_to_read(store.file, location)
    return record.model_copy(update={"model_files": folder.as_uri() if folder else location})


def loadable_uri(record: Record, store: Store) -> str:
    """The model's `models:/` URI if MLflow can follow it from here, or else that of its files."""
    location = _location(record, store) if store.is_database else ""
    if (folder := folder_to_read(store.file, location)) is None:
        return record.model_uri
    if unquote(str(folder)) != str(folder) and folder.exists():
        # MLflow's loader reads the `%41` in a folder's name as `A`, so it is given a copy.
        copy = Path(tempfile.mkdtemp(prefix="regstudy-")) / "model"
        return shutil.copytree(folder, copy).as_uri()
    # Beside an old file store in mlruns/, MLflow takes that for its default, and not mlflow.db.
    same_store = not mlflow.get_tracking_uri().startswith("file:")
    return record.model_uri if same_store and mlflow_finds(folder, location) else folder.as_uri()


def load_module(record: Record) -> Any:
    """The logged model's `torch.nn.Module`. A linear model is stored as its weights alone."""
    if not record.model_uri:
        raise StudyError(f"This study has no model. {record.model_error}".strip())
    with isolated(), tempfile.TemporaryDirectory() as folder:
        uri, server = record.model_files or record.model_uri, record.tracking_uri or None
        saved = Path(mlflow.artifacts.download_artifacts(uri, dst_path=folder, tracking_uri=server))
        for network in saved.rglob("network.pkl"):
            return pickle.loads(network.read_bytes())
        fit = json.loads(next(saved.rglob("fit.json")).read_text("utf-8"))
    import torch

    matrix = torch.tensor(fit["weights"], dtype=getattr(torch, fit["dtype"]))
    layer = torch.nn.Linear(matrix.shape[1] - 1, len(matrix), device="meta")
    layer.load_state_dict({"weight": matrix[:, :-1], "bias": matrix[:, -1]}, assign=True)
    return layer.eval()
