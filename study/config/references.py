"""The settings that name a file or a function."""

from collections.abc import Mapping
from typing import Any

from study.config.defaults import lookup

DATA_FILES = ("data.path", "data.validation", "data.test")
_CODE = ("data.factory", "model.factory", "model.loss", "training.loop")
_NAME_OR_CODE = ("training.optimizer", "training.schedule", "search.metric")
FROM_PYTHON = "python:"  # stands in an experiment for a callable that was passed in


def is_code(value: Any) -> bool:
    """Whether the value names the user's code, and not something built in."""
    return callable(value) or ":" in str(value)


def code_keys(settings: Mapping[str, Any]) -> list[str]:
    """The dotted keys at which these nested settings name code, or hold it."""
    own = settings.get("regularizers")
    penalties = [f"regularizers.{name}.penalty" for name in own] if isinstance(own, Mapping) else []
    return [
        *(key for key in (*_CODE, *penalties) if lookup(settings, key) is not None),
        *(key for key in _NAME_OR_CODE if is_code(lookup(settings, key))),
    ]


def file_keys(settings: Mapping[str, Any]) -> list[str]:
    """The keys whose values may be paths, which change when a folder moves."""
    return [*DATA_FILES, *code_keys(settings)]
