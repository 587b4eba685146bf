"""Splits the keyword arguments of `study.run` into settings, Python objects and options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from study.config import loading
from study.config.defaults import lookup, merged
from study.config.options import Options, input_files
from study.config.references import FROM_PYTHON, code_keys
from study.errors import BadInput, suggestion
from study.usercode.failures import refuse_lightning


class Keywords(TypedDict, total=False):
    """What `run`, `train`, `resume` and `reproduce` take. None means not given."""

    data: Any  # a file, a DataFrame, (x, y), a Dataset, a DataLoader, a factory or settings
    validation: Any
    test: Any
    target: str | None
    model: Callable[..., Any] | str | Mapping[str, Any] | None  # a factory, a kind or settings
    loss: Callable[..., Any] | str | None
    metric: Callable[..., Any] | str | None
    regularizers: Mapping[str, Any] | None
    arms: str | Sequence[str] | None
    trials: int | None
    seed: int | None
    set: Mapping[str, Any] | None  # any setting, by its dotted key or nested
    training: Mapping[str, Any] | None
    search: Mapping[str, Any] | None
    confirm: Mapping[str, Any] | None
    vary: Mapping[str, Any] | None
    out: str | Path | None
    workers: int | None
    scheduler: str | None
    experiment_name: str | None
    run_name: str | None
    tags: Mapping[str, Any] | None
    quiet: bool
    launcher: str | None


_SETTINGS = {
    "data": "data.path",
    "validation": "data.validation",
    "test": "data.test",
    "target": "data.target",
    "model": "model.factory",
    "loss": "model.loss",
    "metric": "search.metric",
    "arms": "search.arms",
    "trials": "search.trials",
    "seed": "seed",
}
_ROWS = ("data", "validation", "test")


def split_keywords(
    keywords: Keywords, base: Mapping[str, Any] | None = None
) -> tuple[dict[str, Any], dict[str, Any], Options]:
    """Splits the keywords into settings, Python objects that no setting can hold, and options.

    The settings override those in `base`.
    """
    for key in keywords.keys() - Keywords.__annotations__.keys():
        raise BadInput(f"There is no keyword '{key}'. {suggestion(key, Keywords.__annotations__)}")
    values: dict[str, Any] = {key: value for key, value in keywords.items() if value is not None}
    objects = {key: values.pop(key) for key in _ROWS if key in values and _is_rows(values[key])}
    how_to_run = {key: values.pop(key) for key in Options.__dataclass_fields__ if key in values}
    settings = merged(base or {}, *_overrides(values))
    if "data" in objects:
        settings = merged(settings, {"data": {"kind": "table", "path": None, "factory": None}})
    given = {key: lookup(settings, key) for key in code_keys(settings)}
    functions = {key: value for key, value in given.items() if not isinstance(value, str | Path)}
    settings = merged(settings, *(loading.nested(k, _label(k, f)) for k, f in functions.items()))
    options = Options.of(**how_to_run, inputs=input_files(settings))
    return settings, objects | {"functions": functions}, options


def _is_rows(value: Any) -> bool:
    """Whether the value holds rows, and is not a file name, a factory or the `data` section."""
    if isinstance(value, Mapping):
        return "train" in value
    return not isinstance(value, str | Path) and not _is_factory(value)


def _is_factory(value: Any) -> bool:
    return isinstance(value, type) or (callable(value) and not hasattr(value, "__getitem__"))


def _overrides(values: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """The nested settings that each keyword stands for."""
    for key, value in values.items():
        if key == "set":
            yield from (loading.nested(*item) for item in value.items())
        elif key == "model" and isinstance(value, str) and ":" not in value:
            yield {"model": {"kind": value}}
        elif key == "data" and _is_factory(value):
            yield {"data": {"kind": "table", "path": None, "factory": value}}
        else:
            is_section = isinstance(value, Mapping) or key not in _SETTINGS
            yield loading.nested(key if is_section else _SETTINGS[key], value)
            if key == "model" and callable(value):
                yield {"model": {"kind": "custom"}}


def _label(key: str, function: Any) -> str:
    """The text that the stored settings hold in place of a Python function."""
    if key == "model.factory" and hasattr(type(function), "state_dict"):
        refuse_lightning(function)
        raise BadInput("model= takes a function that builds a new module, not the module itself.")
    if not callable(function):
        raise BadInput(f"{key} takes a function, or its name as in my_code.py:function.")
    return FROM_PYTHON + getattr(function, "__name__", type(function).__name__)
