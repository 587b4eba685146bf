"""Turns a file, a bundled data set, a DataFrame, arrays, Datasets or a factory into a source."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from study.config.data import TableData
from study.config.experiment import Experiment, changed
from study.data.fixed import FixedSource
from study.data.tables.reading import only_numbers_rows
from study.data.tables.table import load_table
from study.errors import BadInput, suggestion
from study.tasks.tokens import TOKENS
from study.usercode.failures import refused

TARGET = "target"
_PARTS = ("train", "validation", "test")


def source_for(
    experiment: Experiment, given: tuple[Any, Any, Any], factory: Callable[[], Any] | None
) -> FixedSource:
    """`given` holds the objects that the user passed as `data`, `validation` and `test`."""
    settings, custom = experiment.data, experiment.model.kind == "custom"
    assert isinstance(settings, TableData)
    data = _from_factory(factory, experiment.seed) if factory else given[0]
    if settings.bundled and data is None:
        data = _bundled(settings.bundled, images=custom)
        settings = (
            changed(settings, task="classification") if settings.bundled == "digits" else settings
        )
    if data is None and settings.path is None:
        raise BadInput(
            "There are no rows to study. Name a file with --data, or from Python pass data=. "
            "A stored study needs its data again too, because the store holds no rows."
        )
    parts = [_pair(part) for part in _unpacked(data, *given[1:])]
    if parts[0] is not None and not isinstance(parts[0], pd.DataFrame):
        has_names = isinstance(parts[0], tuple) and isinstance(parts[0][0], pd.DataFrame)
        if custom and not has_names:
            from study.data.tensors.choice import tensor_source  # it imports torch

            return tensor_source(parts, changed(experiment, data=settings))
        parts = [_collected(part) for part in parts]
        name = settings.target or _target_name(parts[0])
        settings = changed(settings, target=name)
        parts = [_frame(p[0], p[1], name) if isinstance(p, tuple) else p for p in parts]
    elif any(part is not None and not isinstance(part, pd.DataFrame) for part in parts):
        raise BadInput("With a table, validation= and test= must be DataFrames or file names.")
    if settings.task == TOKENS:
        raise BadInput("data.task: tokens needs your own model, and arrays or a Dataset.")
    is_linear = experiment.model.kind == "linear"
    return FixedSource(load_table(settings, parts[0], parts[1], parts[2], is_linear))


def _from_factory(factory: Callable[[], Any], seed: int) -> Any:
    """Calls the data factory with seeded generators, so that a resume gets the same rows."""
    from study.usercode.randomness import Randomness

    with refused("data.factory failed"), Randomness().seeded(seed % 2**32):
        data = factory()
    if data is None:
        raise BadInput("data.factory returned None. It must return the rows.")
    return data


def _unpacked(data: Any, validation: Any, test: Any) -> list[Any]:
    if not isinstance(data, Mapping):
        return [data, validation, test]
    for key in data.keys() - {*_PARTS}:
        raise BadInput(f"The data has a part called '{key}'. {suggestion(str(key), _PARTS)}")
    if "train" not in data:
        raise BadInput("The data needs a part called 'train'.")
    given = zip(_PARTS, (None, validation, test), strict=True)
    return [data.get(name) if part is None else part for name, part in given]


def _bundled(name: str, images: bool) -> tuple[Any, Any]:
    from sklearn import datasets

    if name == "diabetes":
        return datasets.load_diabetes(return_X_y=True, as_frame=True, scaled=False)  # type: ignore[no-any-return]
    digits = datasets.load_digits(as_frame=not images)
    return (digits.images[:, None] / 16 if images else digits.data), digits.target


def _array(values: Any) -> Any:
    """Tensors and lists become arrays. pandas objects keep their names and their types."""
    if isinstance(values, pd.Categorical):
        return pd.Series(values)
    if isinstance(values, pd.DataFrame | pd.Series):
        return values
    if hasattr(values, "toarray"):
        raise BadInput("Sparse matrices are not supported. Pass x.toarray().")
    try:
        return np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
    except (ValueError, TypeError) as error:
        raise BadInput(
            f"The rows do not form an array. All rows must have the same shape. {error}"
        ) from None


def _pair(data: Any) -> Any:
    """A pair of inputs and targets becomes a tuple of arrays. Anything else stays as it is."""
    if not isinstance(data, tuple | list):
        return data
    if len(data) != 2:
        return list(data)
    x, y = _array(data[0]), _array(data[1])
    if not x.ndim or not y.ndim or len(x) != len(y):
        raise BadInput(
            f"The inputs have shape {x.shape} and the targets {y.shape}. "
            "They must have the same number of rows."
        )
    return x, y


def _collected(data: Any) -> Any:
    """Reads a Dataset into a pair of arrays. A pair or a DataFrame stays as it is."""
    if data is None or isinstance(data, tuple | pd.DataFrame):
        return data
    from study.data.tensors.datasets import Part
    from study.data.tensors.scan import collected

    return collected(Part.of(data))


def _target_name(pair: tuple[Any, Any]) -> str:
    name = getattr(pair[1], "name", None)
    return TARGET if name is None else str(name)


def _frame(x: Any, y: Any, target: str) -> pd.DataFrame:
    indexes = [each.index for each in (x, y) if isinstance(each, pd.Series | pd.DataFrame)]
    if not isinstance(x, pd.DataFrame):
        flat = np.asarray(x).reshape(len(x), -1)
        x = pd.DataFrame(flat, columns=[f"x{at}" for at in range(flat.shape[1])])
    if np.size(y) != len(y):
        raise BadInput(
            "Each row has several targets. That needs a custom model with its own loss, "
            "and the data as arrays."
        )
    if target in x.columns:
        raise BadInput(
            f"The inputs have a column '{target}', which is also the target's name. "
            "Drop or rename that column."
        )
    # A pandas target keeps its type, which can say that its numbers are classes.
    y = y.iloc[:, 0] if isinstance(y, pd.DataFrame) else y
    values = y.reset_index(drop=True) if isinstance(y, pd.Series) else np.asarray(y).reshape(-1)
    # Inputs and targets are paired by position. An index is kept, since it may be the time.
    index = next((each for each in indexes if not only_numbers_rows(each)), pd.RangeIndex(len(x)))
    column = pd.DataFrame({target: values})
    return pd.concat([x.reset_index(drop=True), column], axis=1).set_axis(index)
