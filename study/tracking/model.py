"""Logs the winner as an MLflow model. No row of the user's goes with it, not even an example."""

import json
import shutil
import tempfile
import warnings
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import Any

import mlflow.pyfunc
import numpy as np
from mlflow.entities import LoggedModelOutput
from mlflow.models import Model, ModelSignature
from mlflow.types import ParamSchema, ParamSpec, Schema, TensorSpec

from study.data.source import Source
from study.data.tables import encoding, units
from study.errors import StudyError
from study.records import Comparison
from study.regularizers.base import Setting
from study.report.wording import listing
from study.tasks.own_loss import takes_logits
from study.tasks.tokens import TOKENS
from study.tracking.client import client_for
from study.tracking.naming import model_name
from study.tracking.parent import StudyRun
from study.tracking.trials import Parent
from study.training.outcome import Fitted

_NAMES_SHOWN = 40


@dataclass(frozen=True)
class Servable:
    fitted: Fitted
    classes: tuple[Any, ...]  # as the user spelled them
    shape: tuple[int, ...] | None  # of one input, where there is no encoder and they are alike
    dtype: str  # of the inputs that a network takes
    raw: bool  # the user's own loss does not say what the outputs mean
    columns: tuple[str, ...] = ()  # all of the table's, in order
    target: str | None = None
    blank_levels: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    column_codes: dict[str, list[str]] = field(default_factory=dict)

    @property
    def input_types(self) -> dict[str, str]:
        """MLflow's type for each column that the model reads. Empty unless it reads a table."""
        encoder = self.fitted.encoder
        columns, levels = (encoder.columns, encoder.levels) if encoder else ([], {})
        return {name: "string" if name in levels else "double" for name in columns}

    @property
    def inputs(self) -> str:
        """What `predict` takes, in words."""
        if types := self.input_types:
            kinds = {"double": "Numbers", "string": "Categories"}
            groups = (
                f"{words} ({kind}): {listing(names, _NAMES_SHOWN)}."
                for kind, words in kinds.items()
                if (names := [name[:60] for name in types if types[name] == kind])
            )
            return " ".join(["A table with these columns.", *groups])
        if not self.fitted.call.get("is_tensor", True):
            return f"One batch of your module's inputs, with fractions as {self.dtype}."
        shape = ", ".join(map(str, ["rows", *(["…"] if self.shape is None else self.shape)]))
        return f"An array or a tensor of {self.dtype}, with the shape ({shape})."


def servable(fitted: Fitted, comparison: Comparison, source: Source) -> Servable:
    experiment, table = comparison.experiment, source.table
    dtype, population = str(experiment.training.dtype), source.population(experiment)
    if table is None:
        assert population is not None
        return Servable(fitted, (), (population.features,), dtype, raw=False)
    is_one_array = fitted.call.get("is_tensor", True) and not fitted.encoder
    given = table.features.dtype if is_one_array else np.dtype(float)
    loss = experiment.model.loss
    raw = loss is not None and not (table.classes and takes_logits(loss))
    raw |= table.description.task == TOKENS
    return Servable(
        fitted,
        table.labels,
        table.features.shape[1:] if getattr(table.features, "is_uniform", True) else None,
        dtype if given.kind == "f" else given.name,
        raw,
        tuple(column.name for column in table.description.columns),
        table.description.target,
        table.blank_levels,
        table.units,
        table.column_codes,
    )


def reserve(run: StudyRun, trials: int, arm: str, setting: Setting) -> tuple[str, bool]:
    """The id of the study's model, and whether an earlier attempt has already logged it whole."""
    experiment_id, key = run.run.info.experiment_id, f"{run.id}-{trials}"
    condition = f"tags.regstudy_model = '{key}'"
    if found := run.client.search_logged_models([experiment_id], condition):
        return found[0].model_id, found[0].status == "READY"
    params = {"arm": arm} | {name: repr(value) for name, value in setting.items()}
    tags = {"regstudy_model": key}
    name = model_name(run.run.info.run_name, arm)
    return run.client.create_logged_model(experiment_id, name, run.id, tags, params).model_id, False


def _signature(model: Servable) -> ModelSignature | None:
    """It names no inputs. MLflow would enforce their names and types before the model sees the
    rows, and so refuse arrays, tensors, and names such as 0 or "age ". The model checks them."""
    labels = np.array(model.classes).dtype if model.classes else np.dtype(float)
    outputs = Schema([TensorSpec(np.dtype(str) if labels.kind == "U" else labels, (-1,))])
    params = ParamSchema([ParamSpec("probabilities", "boolean", False)]) if model.classes else None
    if model.raw and params is None:
        return None
    return ModelSignature(None, None if model.raw else outputs, params)  # type: ignore[arg-type]


def _requirements(network: bytes | None) -> list[str]:
    """Names and versions only, so that no index or URL of the caller's is stored."""
    names = ["mlflow", "numpy", "pandas", *(["torch", "cloudpickle"] if network else [])]
    versions = {name: metadata.version(name) for name in names}
    if network:  # an exported network ends in a line of the packages that it needs
        versions |= dict(pin.split("==") for pin in network.rpartition(b"\n")[2].decode().split())
    return [f"{name}=={version.partition('+')[0]}" for name, version in versions.items()]


def write_model(parent: Parent, model_id: str, model: Servable) -> None:
    fitted, client = model.fitted, client_for(parent.uri)
    if fitted.unsaved:
        raise StudyError(fitted.unsaved)
    inputs = (
        {"columns": fitted.encoder.columns}
        if fitted.encoder
        else {"shape": model.shape and [*model.shape]}
    )
    with tempfile.TemporaryDirectory() as temporary, warnings.catch_warnings(action="ignore"):
        fit, saved = Path(temporary) / "fit", Path(temporary) / "model"
        fit.mkdir()
        state = {
            "encoder": fitted.encoder and fitted.encoder.to_json(),
            "weights": None if fitted.weights is None else fitted.weights.tolist(),
            "call": fitted.call,
            "y_shift": fitted.y_shift,
            "y_scale": fitted.y_scale,
            **{key: value for key, value in vars(model).items() if key != "fitted"},
        }
        (fit / "fit.json").write_text(json.dumps(state, default=str), "utf-8")
        shutil.copy(encoding.__file__, fit)
        shutil.copy(units.__file__, fit)
        if fitted.module:
            (fit / "network.pkl").write_bytes(fitted.module)
        mlflow.pyfunc.save_model(
            saved,
            # A copy, since MLflow records the script's path.
            python_model=shutil.copy(Path(__file__).with_name("serving.py"), temporary),
            artifacts={"fit": str(fit)},
            signature=_signature(model),
            mlflow_model=Model(run_id=parent.run_id, model_id=model_id),
            metadata={"inputs": inputs, "input_types": model.input_types or model.dtype},
            pip_requirements=_requirements(fitted.module),
            # Without a project folder, MLflow uploads the caller's pyproject.toml and uv.lock.
            uv_project_path=temporary,
        )
        client.log_model_artifacts(model_id, str(saved))
    outputs = client.get_run(parent.run_id).outputs
    if not any(
        output.model_id == model_id for output in (outputs.model_outputs if outputs else ())
    ):
        client.log_outputs(parent.run_id, [LoggedModelOutput(model_id, 0)])
    client.finalize_logged_model(model_id, "READY")
