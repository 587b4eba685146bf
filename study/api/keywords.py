"""Python's keywords, sorted into settings, objects and options."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from study.config import loading
from study.config.defaults import merged
from study.config.options import Options, input_files
from study.errors import BadInput, suggestion


class Keywords(TypedDict, total=False):
    """What `run`, `train`, `resume` and `reproduce` take. None means not given."""

    data: Any  # a file, a DataFrame, a pair (x, y), a Dataset, or the `data` section as a mapping
    validation: Any
    test: Any
    target: str | None
    model: Callable[..., Any] | str | Mapping[str, Any] | None  # a factory, a kind or the section
    loss: Callable[..., Any] | str | None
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
    "arms": "search.arms",
    "trials": "search.trials",
    "seed": "seed",
}
_OBJECTS = ("data", "validation", "test", "model", "loss")


def split_keywords(keywords: Keywords) -> tuple[dict[str, Any], dict[str, Any], Options]:
    """The keywords as settings, as objects that no setting can hold, and as options."""
    for key in keywords.keys() - Keywords.__annotations__.keys():
        raise BadInput(f"There is no keyword '{key}'. {suggestion(key, Keywords.__annotations__)}")
    values: dict[str, Any] = {key: value for key, value in keywords.items() if value is not None}
    objects = {
        key: values.pop(key)
        for key in _OBJECTS
        if not isinstance(values.get(key, ""), str | Path | Mapping)
    }
    how = {key: values.pop(key) for key in Options.__dataclass_fields__ if key in values}
    settings = merged(*_layers(values, objects))
    return settings, objects, Options.of(**how, inputs=input_files(settings))


def _layers(values: Mapping[str, Any], objects: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for key, value in values.items():
        if key == "set":
            yield from (loading.nested(*item) for item in value.items())
        elif key == "model" and isinstance(value, str) and ":" not in value:
            yield {"model": {"kind": value}}
        else:
            is_section = isinstance(value, Mapping) or key not in _SETTINGS
            yield loading.nested(key if is_section else _SETTINGS[key], value)
    if "data" in objects:
        yield {"data": {"kind": "table", "path": None}}
    for key in objects.keys() & ("model", "loss"):
        from study.usercode.loading import label

        is_built = key == "model" and hasattr(type(objects[key]), "state_dict")
        if is_built or not callable(objects[key]):
            raise BadInput(f"{key}= takes a function. For a model, one that builds a new module.")
        yield loading.nested(_SETTINGS[key], label(objects[key]))
        yield {"model": {"kind": "custom"}} if key == "model" else {}
