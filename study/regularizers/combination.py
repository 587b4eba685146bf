"""Several regularizers at once, as in the arm `l2+dropout`."""

from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import reduce
from itertools import combinations
from typing import Any

from study.errors import BadInput
from study.regularizers.base import Regularizer

PLUS = "+"
_OF_SINGLE_ARMS = ("label", "exact", "equivalent", "implied", "parts", "lines")


def _summed(first: Callable[..., Any], second: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: first(*arguments) + second(*arguments)


def _chained(first: Callable[..., Any], second: Callable[..., Any]) -> Callable[..., Any]:
    return lambda value, *others: second(first(value, *others), *others)


def _joined(name: str, first: Any, second: Any) -> Any:
    """Two parts' values of one field."""
    if isinstance(first, bool):
        return first or second
    if isinstance(first, tuple):
        return first + second
    return (_chained if name in ("project", "batch") else _summed)(first, second)


def combined(parts: Mapping[str, Regularizer]) -> Regularizer:
    """Terms of the loss are added up, and changes of the weights or the batch apply in turn."""
    for (first, one), (second, other) in combinations(parts.items(), 2):
        for name in one.neutral.keys() & other.neutral.keys():
            raise BadInput(
                f"The arms '{first}' and '{second}' cannot be combined, because both have a "
                f"strength called '{name}'."
            )
    values: dict[str, Any] = {}
    for name in (field.name for field in fields(Regularizer) if field.name not in _OF_SINGLE_ARMS):
        if given := [value for part in parts.values() if (value := getattr(part, name))]:
            values[name] = reduce(lambda a, b: _joined(name, a, b), given)
    label = " plus ".join(part.label for part in parts.values())
    if len(parts) > 2:  # that would fill a line
        label = " + ".join(parts).replace("_", " ")
    return Regularizer(label, parts=tuple(parts), **values)
