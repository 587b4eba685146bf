"""From a YAML file and overrides to a checked `Experiment`."""

import math
import os
import reprlib
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any, ClassVar, get_args

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from study.config.checks import check
from study.config.data import TableData
from study.config.defaults import lookup, merged, with_defaults
from study.config.experiment import Experiment, changed
from study.config.references import DATA_FILES, code_keys, file_keys
from study.errors import BadInput, suggestion

_PACKAGE = Path(__file__).parents[1]
# A wheel carries the experiments inside the package; a checkout has them beside it.
SHIPPED = next(d for d in (_PACKAGE / "experiments", _PACKAGE.parent / "experiments") if d.is_dir())
DEFAULT = "weight_decay"
MAX_FILE_BYTES = 1_000_000


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text, so that pydantic decides their types.

    YAML's own rules would read `no` as false, and `1e-3` as text.
    """

    yaml_implicit_resolvers: ClassVar[dict[Any, Any]] = {  # type: ignore[misc]
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(":null")]
        for start, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_document(self, node: yaml.Node) -> Any:
        # A few hundred bytes of aliases that name aliases can stand for gigabytes.
        if _expanded_size(node, {}) > MAX_FILE_BYTES:
            raise yaml.YAMLError("its aliases repeat too much, or contain themselves")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        mapping = super().construct_mapping(node, deep)
        if len(mapping) < len(node.value):
            keys = [key.value for key, _ in node.value]
            raise yaml.YAMLError(f"the key '{max(keys, key=keys.count)}' stands twice")
        return mapping


def _expanded_size(node: yaml.Node, known: dict[yaml.Node, float]) -> float:
    """The characters that the node holds with each alias written out."""
    if isinstance(node, yaml.ScalarNode):
        return len(node.value) + 1
    if node not in known:
        # An alias inside the node itself will find this, so a cycle counts as infinite.
        known[node] = math.inf
        parts = chain(*node.value) if isinstance(node, yaml.MappingNode) else node.value
        known[node] = 1 + sum(_expanded_size(part, known) for part in parts)
    return known[node]


def _parse(text: str | bytes, origin: str) -> Any:
    try:
        return yaml.load(text, _TextLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise BadInput(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def nested(key: str, value: Any) -> dict[str, Any]:
    """`a.b`, 1 → {"a": {"b": 1}}"""
    head, _, rest = key.partition(".")
    return {head: nested(rest, value) if rest else value}


def flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The values that are set, by their dotted keys."""
    for key, value in values.items():
        if isinstance(value, Mapping) and key != "decay_mask":  # its keys are the user's patterns
            yield from flattened(value, f"{prefix}{key}.")
        elif value not in (None, (), [], {}):
            yield prefix + key, value


def assignment(text: str) -> dict[str, Any]:
    """The settings that `--set KEY=VALUE` stands for."""
    key, equals, value = (part.strip() for part in text.partition("="))
    if not (key and equals):
        raise BadInput(f"--set takes KEY=VALUE, as in training.epochs=50, not '{text}'.")
    structured = value.startswith(("[", "{")) or value == "null"
    return nested(key, _parse(value, f"The value of {key}") if structured else value)


def shipped() -> list[str]:
    return sorted(path.stem for path in SHIPPED.glob("*.yaml"))


def _read(source: str | Path) -> dict[str, Any]:
    path = Path(source).expanduser()
    if not path.is_file():
        # `experiments/noisy.yaml` is how a caller outside the checkout names a shipped file.
        if path.parent.as_posix() not in (".", "experiments") or path.stem not in shipped():
            hint = suggestion(path.stem, shipped())
            raise BadInput(f"'{source}' is neither a file nor a shipped experiment. {hint}")
        path = SHIPPED / f"{path.stem}.yaml"
    if path.stat().st_size > MAX_FILE_BYTES:
        raise BadInput(f"{source} is too large for an experiment. To study a table, use --data.")
    settings = _parse(path.read_bytes(), str(source)) or {}
    if not isinstance(settings, dict):
        raise BadInput(f"{source} does not hold settings. To study a table, use --data.")
    given = {key: value for key, value in settings.items() if value is not None}
    return _anchored(given, path.parent)


def _anchored(settings: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """The same settings with absolute file names, so that a resume finds them from anywhere."""
    absolute = [
        nested(key, os.path.normpath(folder.resolve() / Path(value).expanduser()))
        for key in file_keys(settings)
        if isinstance(value := lookup(settings, key), str | Path) and _names_file(key, str(value))
    ]
    return merged(settings, *absolute)


def _names_file(key: str, value: str) -> bool:
    """Whether the value is a path. Code may also be named as `package.module:function`."""
    return bool(value) and (key in DATA_FILES or ".py:" in value)


def load(source: str | Path | None = None, *overrides: Mapping[str, Any]) -> Experiment:
    """Paths in the file are relative to the file; those in overrides, to the working folder."""
    base = {} if source is None else _read(source)
    given = _anchored(merged(*overrides), Path.cwd())
    if lookup(with_defaults(given), "data.kind") == "table" and not lookup(given, "data.bundled"):
        base = _for_own_rows(base)
    if source is None and not ({"data", "model"} & given.keys() or code_keys(given)):
        base = {"question": _read(DEFAULT)["question"]}
    experiment = _validated(with_defaults(merged(base, given)))
    sweep_points(experiment)
    return experiment


def _for_own_rows(base: dict[str, Any]) -> dict[str, Any]:
    """The settings of an experiment that still apply when the user's rows replace its data."""
    kind = lookup(with_defaults(base), "data.kind")
    if kind == "table" and not lookup(base, "data.bundled"):
        return base
    return {key: value for key, value in base.items() if key not in ("data", "question")}


def overridden(experiment: Experiment, *overrides: Mapping[str, Any]) -> Experiment:
    given = _anchored(merged(*overrides), Path.cwd())
    return _validated(merged(experiment.model_dump(), given))


def sweep_points(experiment: Experiment) -> list[Experiment]:
    """One experiment for each value of the sweep, or the experiment itself."""
    if (vary := experiment.vary) is None:
        return [experiment]
    columns = {vary.setting: vary.values, **vary.along}
    for name, column in (*columns.items(), *vary.published_norms.items()):
        if len(column) != len(vary.values):
            raise BadInput(f"vary: '{name}' needs one entry for each of vary.values.")
    for key, column in columns.items():
        if not _can_vary(key) or any(code_keys(nested(key, value)) for value in column):
            raise BadInput(
                f"vary: '{key}' cannot be varied. Name a setting under model or training, "
                "one of the synthetic data's, data.train_rows, or seed."
            )
    plain = changed(experiment, vary=None)
    result = [
        overridden(plain, *(nested(key, column[index]) for key, column in columns.items()))
        for index in range(len(vary.values))
    ]
    if len({point.model_dump_json() for point in result}) < len(result):
        raise BadInput("vary.values holds the same value twice.")
    return result


def _can_vary(key: str) -> bool:
    """Whether a sweep can vary this setting.

    A table's reading settings cannot vary, because it is read once for the whole sweep.
    """
    section, _, name = key.partition(".")
    if section == "data":
        return name == "train_rows" or name not in TableData.model_fields
    return key == "seed" or (section in ("model", "training") and key != section)


def _validated(settings: Mapping[str, Any]) -> Experiment:
    try:
        experiment = Experiment.model_validate(settings)
    except ValidationError as error:
        raise BadInput(_explained(error.errors()[0])) from None
    check(experiment)
    return experiment


def _keys(section: type[BaseModel], prefix: str = "") -> list[str]:
    keys = []
    for name, field in section.model_fields.items():
        keys.append(prefix + name)
        for kind in get_args(field.annotation) or (field.annotation,):
            if isinstance(kind, type) and issubclass(kind, BaseModel):
                keys += _keys(kind, f"{prefix}{name}.")
    return keys


def _explained(error: ErrorDetails) -> str:
    parts = [str(part) for part in error["loc"] if not isinstance(part, int)]
    kind = parts.pop(1) if parts[0] == "data" and len(parts) > 1 else None
    key = ".".join(parts)
    if error["type"] == "missing":
        return f"{key} is incomplete or missing."
    if error["type"] == "union_tag_invalid":
        return "data.kind must be synthetic or table."
    if error["type"] != "extra_forbidden":
        return (
            f"{key} is {reprlib.repr(error['input'])}: {error['msg'][0].lower()}{error['msg'][1:]}."
        )
    known = _keys(Experiment)
    if key in known:
        hint = " Name a table with --data." if kind == "synthetic" else ""
        return f"{key} does not apply to {kind} data.{hint}"
    value = error["input"]
    while isinstance(value, dict) and len(value) == 1:  # the rest of a mistyped dotted key
        ((name, value),) = value.items()
        key += f".{name}"
    same_name = [name for name in known if name.rpartition(".")[2] == key.rpartition(".")[2]]
    hint = f"Did you mean '{same_name[0]}'?" if len(same_name) == 1 else suggestion(key, known)
    return f"There is no setting '{key}'. {hint}"
