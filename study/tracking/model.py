"""Logs the winner as an MLflow model. No row of the user's goes with it, not even an example."""

import json
import shutil
import tempfile
import warnings
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import ColSpec, ParamSchema, ParamSpec, Schema, TensorSpec
from mlflow.types.schema import AnyType

from study.config.data import SyntheticData
from study.config.experiment import Experiment
from study.data.tables import encoding
from study.data.tables.table import Table
from study.regularizers.base import Setting
from study.tracking.client import client_for
from study.tracking.parent import StudyRun
from study.tracking.trials import Parent
from study.training.outcome import Fitted


@dataclass(frozen=True)
class Servable:
    detail: Fitted
    classes: tuple[Any, ...]
    shape: tuple[int, ...]  # of one input, where there is no encoder
    given_dtype: str  # of the user's arrays
    dtype: str  # of the inputs that a network takes
    raw: bool  # the user's own loss does not say what the outputs mean


def servable(detail: Fitted, experiment: Experiment, table: Table | None) -> Servable:
    data, dtype = experiment.data, str(experiment.training.dtype)
    if table is None:
        assert isinstance(data, SyntheticData)
        return Servable(detail, (), (data.features,), "float64", dtype, raw=False)
    given = np.dtype(float) if detail.encoder else table.features.dtype
    dtype = dtype if given.kind == "f" else given.name
    loss = experiment.model.loss
    raw = loss is not None and not (table.classes and "withlogits" in loss.lower().replace("_", ""))
    return Servable(detail, table.classes, table.features.shape[1:], given.name, dtype, raw)


def reserve(run: StudyRun, trials: int, arm: str, setting: Setting) -> tuple[str, bool]:
    """The id of the study's model, and whether an earlier attempt has already logged it whole."""
    experiment_id, key = run.run.info.experiment_id, f"{run.id}-{trials}"
    condition = f"tags.regstudy_model = '{key}'"
    if found := run.client.search_logged_models([experiment_id], condition):
        return found[0].model_id, found[0].status == "READY"
    params = {"arm": arm} | {name: repr(value) for name, value in setting.items()}
    tags = {"regstudy_model": key}
    return run.client.create_logged_model(
        experiment_id, "model", run.id, tags, params
    ).model_id, False


def _signature(model: Servable) -> ModelSignature:
    encoder, classes = model.detail.encoder, model.classes
    if encoder is None:
        inputs = Schema([TensorSpec(np.dtype(model.given_dtype), (-1, *model.shape))])
    else:
        # Raw rows have whole numbers, `?` or None in columns of doubles, which MLflow refuses
        # unless a column may hold anything. The encoder checks them.
        inputs = Schema([ColSpec(AnyType(), name) for name in encoder.columns])
    labels = np.array(classes).dtype if classes else np.dtype(float)
    outputs = Schema([TensorSpec(np.dtype(str) if labels.kind == "U" else labels, (-1,))])
    params = ParamSchema([ParamSpec("probabilities", "boolean", False)]) if classes else None
    return ModelSignature(inputs, None if model.raw else outputs, params)  # type: ignore[arg-type]


def write_model(parent: Parent, model_id: str, model: Servable) -> None:
    detail, client = model.detail, client_for(parent.uri)
    needs = ["mlflow", "numpy", "pandas", *(["torch", "cloudpickle"] if detail.module else [])]
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        fit, saved = Path(temporary) / "fit", Path(temporary) / "model"
        fit.mkdir()
        state = {
            "encoder": detail.encoder and detail.encoder.to_json(),
            "weights": None if detail.weights is None else detail.weights.tolist(),
            "y_shift": detail.y_shift,
            "y_scale": detail.y_scale,
            **{key: getattr(model, key) for key in ("classes", "shape", "dtype", "raw")},
        }
        (fit / "fit.json").write_text(json.dumps(state), "utf-8")
        shutil.copy(encoding.__file__, fit)
        if detail.module:
            (fit / "network.pkl").write_bytes(detail.module)
        mlflow.pyfunc.save_model(
            saved,
            python_model=str(Path(__file__).with_name("serving.py")),
            artifacts={"fit": str(fit)},
            signature=_signature(model),
            mlflow_model=Model(run_id=parent.run_id, model_id=model_id),
            pip_requirements=[
                f"{name}=={metadata.version(name).partition('+')[0]}" for name in needs
            ],
        )
        client.log_model_artifacts(model_id, str(saved))
    outputs = client.get_run(parent.run_id).outputs
    if not any(
        output.model_id == model_id for output in (outputs.model_outputs if outputs else ())
    ):
        client.log_outputs(parent.run_id, [LoggedModelOutput(model_id, 0)])
    client.finalize_logged_model(model_id, "READY")
