"""Walks everything that the user's code refers to: functions, classes, objects and constants."""

import dis
import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from types import CellType, CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from study.usercode.packages import home, is_users

# Where a torch module keeps its tensors and layers.
_MODULE_CONTENT = ("_parameters", "_buffers", "_modules")
_MOST_ITEMS = 200


def is_array(value: Any) -> bool:
    """Whether the value is a tensor, or an array or scalar of NumPy or pandas."""
    return hasattr(type(value), "__array__")


def codes(code: CodeType) -> list[CodeType]:
    """The code object, and the code objects of all functions that are nested in it."""
    return [code, *(inner for c in code.co_consts if inspect.iscode(c) for inner in codes(c))]


def names(function: FunctionType) -> list[str]:
    """The global variables and the attributes that a function names."""
    return [name for code in codes(function.__code__) for name in code.co_names]


def global_names(function: FunctionType) -> list[str]:
    return [name for name in names(function) if name in function.__globals__]


def closure_variables(function: FunctionType) -> Iterator[tuple[Any, CellType]]:
    """The value and the cell of each variable that the function takes from an enclosing one."""
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the cell is empty if the variable was never assigned
            yield cell.cell_contents, cell


def _parts(value: Any) -> list[Any]:
    """The objects that this value refers to directly."""
    # A module, a logger and the environment are not followed, because they lead to the state of
    # the whole process.
    if is_array(value) or isinstance(value, ModuleType | logging.Logger) or value is os.environ:
        return []
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, Mapping):
        return [*value, *value.values()]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if not isinstance(value, type | FunctionType):
        return [type(value), *_attributes(value)]
    if not is_users(home(value)):
        return []
    if isinstance(value, FunctionType):
        return _variables(value)
    own = [v for k, v in vars(value).items() if isinstance(v, FunctionType) or k[:2] != "__"]
    return [*value.__bases__, *own]


def _variables(function: FunctionType) -> list[Any]:
    used = [function.__globals__[name] for name in global_names(function)]
    modules = []
    # The loop appends to `used`, so that `package.module.name` is followed to its end.
    for module in used:
        if isinstance(module, ModuleType) and module not in modules and is_users(module):
            modules.append(module)
            used += [vars(module)[name] for name in names(function) if name in vars(module)]
    enclosed = [value for value, _ in closure_variables(function)]
    return [*used, *enclosed, function.__defaults__, function.__kwdefaults__]


def _attributes(instance: Any) -> list[Any]:
    """The attributes that decide what the object computes, except those that calls overwrite."""
    own = is_users(home(type(instance)))
    skipped = {"training", *(_overwritten(type(instance)) if own else ())}
    return [
        value
        for name, value in getattr(instance, "__dict__", {}).items()
        if name not in skipped
        and not str(name).endswith(("_hooks", "_with_kwargs", "_always_called"))
        and (own or not str(name).startswith("_") or name in (*_MODULE_CONTENT, "__wrapped__"))
    ]


def _overwritten(kind: type) -> set[str]:
    """The attributes that a call overwrites, as `self.last = x` does.

    An attribute that the same line also reads, as in `self.w = self.w.to(x)`, is not among them.
    """
    methods = filter(inspect.isfunction, (getattr(kind, n, None) for n in ("forward", "__call__")))
    steps = [step for method in methods for step in dis.get_instructions(method)]
    stored, read = (
        {(s.argval, s.positions and s.positions.lineno) for s in steps if s.opname == operation}
        for operation in ("STORE_ATTR", "LOAD_ATTR")
    )
    return {name for name, _ in stored - read}


def reached(value: Any, parts: Callable[[Any], list[Any]] = _parts) -> Iterator[Any]:
    """The value and everything that it refers to, depth first. Each object is visited once."""
    seen: dict[int, Any] = {}
    pending = [value]
    while pending:
        value = pending.pop()
        if isinstance(value, str | int | float | None):
            yield value
        elif id(value) not in seen:
            seen[id(value)] = value
            yield value
            pending += reversed(parts(value))


def held_by(value: Any) -> Iterator[Any]:
    """Like `reached`, but it does not open long lists, such as the items of a Dataset."""

    def parts(each: Any) -> list[Any]:
        is_long = isinstance(each, list | tuple | Mapping) and len(each) > _MOST_ITEMS
        return [] if is_long else _parts(each)

    return reached(value, parts)


def functions_behind(value: Any) -> list[FunctionType]:
    """The user's own functions that the value refers to, directly or indirectly."""
    return [p for p in reached(value) if isinstance(p, FunctionType) and is_users(home(p))]
