"""Brings a file, a bundled data set, a DataFrame, arrays or a torch Dataset to one `Table`."""

from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from study.config.data import TableData
from study.config.experiment import Experiment, changed
from study.data.tables.table import Table, load_table
from study.errors import BadInput
from study.records.description import Description

TARGET = "target"
MAX_TENSOR_BYTES = 4 * 2**30
FEWEST_ROWS = 10
_COLUMN_SETTINGS = ("drop", "categorical", "numeric", "missing", "group", "time")


def rows_for(experiment: Experiment, data: Any, validation: Any, test: Any) -> Table:
    settings = experiment.data
    assert isinstance(settings, TableData)
    custom = experiment.model.kind == "custom"
    if settings.bundled and data is None:
        data = _bundled(settings.bundled, images=custom)
        settings = (
            changed(settings, task="classification") if settings.bundled == "digits" else settings
        )
    if data is None and settings.path is None:
        raise BadInput(
            "There are no rows to study. Name a file with --data, or from Python pass data=. "
            "The store holds no rows, so a stored study needs them again."
        )
    parts = [data, validation, test]
    if data is not None and not isinstance(data, pd.DataFrame):
        parts = [part if part is None else _pair(part) for part in parts]
        if custom and not isinstance(parts[0][0], pd.DataFrame):
            return _tensors(parts, settings, own_loss=experiment.model.loss is not None)
        name = settings.target or _target_name(parts[0])
        settings = changed(settings, target=name)
        parts = [part if part is None else _frame(part[0], part[1], name) for part in parts]
    elif any(part is not None and not isinstance(part, pd.DataFrame) for part in parts):
        raise BadInput("With a table, validation= and test= are DataFrames or file names.")
    return load_table(settings, parts[0], parts[1], parts[2], experiment.model.kind == "linear")


def _bundled(name: str, images: bool) -> tuple[Any, Any]:
    from sklearn import datasets

    if name == "diabetes":
        return datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)  # type: ignore[no-any-return]
    digits = datasets.load_digits(as_frame=not images)
    return (digits.images[:, None] / 16 if images else digits.data), digits.target


def _array(values: Any) -> Any:
    """Tensors and lists become arrays. pandas objects keep their names."""
    if isinstance(values, pd.DataFrame | pd.Series):
        return values
    if hasattr(values, "toarray"):
        raise BadInput("Sparse matrices are not supported. Pass x.toarray().")
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError) as error:
        raise BadInput(f"The rows do not form an array; all need one shape. {error}") from None


def _pair(data: Any) -> tuple[Any, Any]:
    """(inputs, targets), from such a pair or from a Dataset of (input, target) items."""
    if isinstance(data, tuple | list) and len(data) == 2:
        x, y = _array(data[0]), _array(data[1])
    elif hasattr(data, "batch_sampler"):
        raise BadInput("Pass the DataLoader's dataset: batches follow training.batch_size.")
    elif isinstance(data, np.ndarray | Mapping) or not (
        isinstance(data, Iterable) or hasattr(data, "__len__")
    ):
        raise BadInput("data= takes a file name, a DataFrame, a pair (x, y) or a torch Dataset.")
    else:
        x, y = _collected(data)
    if not x.ndim or not y.ndim or len(x) != len(y):
        raise BadInput(f"The inputs have shape {x.shape} and the targets {y.shape}: rows differ.")
    return x, y


def _collected(dataset: Any) -> tuple[Any, Any]:
    """A Dataset is read once, so that every trial sees the same rows."""
    streams = isinstance(dataset, Iterable)
    items = iter(dataset) if streams else (dataset[at] for at in range(len(dataset)))
    rows = list(islice(items, 1))
    if not rows or not isinstance(rows[0], tuple | list) or len(rows[0]) != 2:
        raise BadInput("Each item of a Dataset must be a pair (input, target).")
    most = MAX_TENSOR_BYTES // max(sum(_array(part).nbytes for part in rows[0]), 256)
    if streams or len(dataset) <= most:
        rows += islice(items, most)
    if len(rows) > most or (not streams and len(dataset) > most):
        raise BadInput(
            f"The Dataset is past the limit of {MAX_TENSOR_BYTES >> 30} GB. Pass a Subset."
        )
    x, y = (_array([_array(part) for part in column]) for column in zip(*rows, strict=True))
    return x, y


def _target_name(pair: tuple[Any, Any]) -> str:
    name = getattr(pair[1], "name", None)
    return TARGET if name is None else str(name)


def _frame(x: Any, y: Any, target: str) -> pd.DataFrame:
    if not isinstance(x, pd.DataFrame):
        flat = np.asarray(x).reshape(len(x), -1)
        x = pd.DataFrame(flat, columns=[f"x{at}" for at in range(flat.shape[1])])
    if np.size(y) != len(y):
        raise BadInput("Several targets a row need a custom model with its own loss, on arrays.")
    if target in x.columns:
        raise BadInput(
            f"The inputs have a column '{target}', the target's name. Drop or rename it."
        )
    if isinstance(y, pd.Series | pd.DataFrame) and y.isna().any(axis=None):
        y = y.astype(object)  # NumPy would turn integers into floats, which merge the large ones
    column = pd.DataFrame({target: np.asarray(y).reshape(-1)})
    return pd.concat([x.reset_index(drop=True), column], axis=1)


def _tensors(parts: list[Any], settings: TableData, own_loss: bool) -> Table:
    """Inputs of any shape, which reach the user's model untouched."""
    for key in (*_COLUMN_SETTINGS, "validation", "test"):
        if getattr(settings, key):
            raise BadInput(
                f"data.{key} is for tables, and these rows are arrays. Pass a DataFrame."
            )
    given = {code: part for code, part in enumerate(parts) if part is not None}
    if len({(x.shape[1:], y.shape[1:]) for x, y in given.values()}) > 1:
        raise BadInput("The validation or test rows differ in shape from the training rows.")
    if sum(np.asarray(x).nbytes for x, _ in given.values()) > MAX_TENSOR_BYTES:
        raise BadInput(f"The inputs are past the limit of {MAX_TENSOR_BYTES >> 30} GB.")
    x, y = (np.concatenate([np.asarray(part[at]) for part in given.values()]) for at in (0, 1))
    if x.dtype.kind not in "biuf":
        raise BadInput(f"A custom model takes numbers, and the inputs are of type {x.dtype}.")
    if not np.isfinite(x).all() or pd.isna(y).any() or (y.dtype.kind == "f" and np.isinf(y).any()):
        raise BadInput("The arrays hold missing or infinite values. Fill or remove them.")
    if len(parts[0][0]) < FEWEST_ROWS:
        raise BadInput(f"Too few rows: there are {len(parts[0][0])}, and {FEWEST_ROWS} are needed.")
    y, classes = _targets(y, settings, own_loss)
    description = Description(
        task="classification" if classes else "regression",
        target=settings.target or TARGET,
        classes=[str(label) for label in classes],
        rows_used=len(x),
        notes=[f"Each input is an array of shape {x.shape[1:]} and type {x.dtype}."],
    )
    part = np.repeat(list(given), [len(pair[0]) for pair in given.values()])
    return Table(x, y, classes, None, None, part, (), (), ".", description, labels=classes)


def _targets(
    y: np.ndarray, settings: TableData, own_loss: bool
) -> tuple[np.ndarray, tuple[Any, ...]]:
    """As in torch, whole numbers (and text) are classes, and floats are not."""
    if (y == y.flat[0]).all():
        raise BadInput("The target is constant, so there is nothing to learn.")
    task = settings.task or ("regression" if y.dtype.kind == "f" else "classification")
    if own_loss and y.dtype.kind in "biuf" and (task == "regression" or y.ndim > 1):
        return y, ()
    if y.size != len(y):
        raise BadInput("Several targets a row need your own loss (model.loss, or loss= in Python).")
    if task == "regression":
        if y.dtype.kind not in "biuf":
            raise BadInput("data.task is regression, but the targets are text.")
        return y.reshape(-1).astype(float), ()
    labels, codes = np.unique(y.reshape(-1), return_inverse=True)
    if own_loss and y.dtype.kind in "iuf" and not np.array_equal(labels, np.arange(len(labels))):
        return y, ()  # the user's loss expects the user's own numbers
    if len(labels) > len(y) // 2:
        raise BadInput(
            f"The targets are whole numbers or text, so they are taken as classes, but there are "
            f"{len(labels)} in {len(y)} rows. For quantities, set data.task=regression."
        )
    return codes.astype(np.int64), tuple(labels.tolist())
