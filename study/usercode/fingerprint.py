"""What a function of the user's reaches: other functions, classes and constants."""

import functools
import inspect
from collections.abc import Iterator, Sized
from types import CodeType, FunctionType, ModuleType
from typing import Any

from study.usercode.loading import home, is_users


def _reached(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """The value, and all of the user's that it uses."""
    if isinstance(value, str | int | float | None):
        yield value
    elif id(value) not in seen:
        seen[id(value)] = value
        yield value
        for part in _parts(value):
            yield from _reached(part, seen)


def fingerprint(value: Any) -> Iterator[str]:
    """The source of a function, and of the user's functions, classes and constants that it uses."""
    for part in _reached(value, {}):
        if isinstance(part, str | int | float | None):
            yield repr(part)
        elif isinstance(part, type | FunctionType):
            yield _source(part) if is_users(home(part)) else part.__qualname__


def functions_behind(value: Any) -> list[FunctionType]:
    return [p for p in _reached(value, {}) if isinstance(p, FunctionType) and is_users(home(p))]


def _names(function: FunctionType) -> list[str]:
    return [name for code in _codes(function.__code__) for name in code.co_names]


def global_names(function: FunctionType) -> list[str]:
    return [name for name in _names(function) if name in function.__globals__]


def _source(value: type | FunctionType) -> str:
    if isinstance(value, type):
        return value.__name__
    try:
        # A lambda's "source" is the whole line that it stands in.
        if value.__name__ != "<lambda>":
            return inspect.cleandoc(inspect.getsource(value))
    except OSError:  # typed at a prompt
        pass
    return repr(
        [
            (code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)])
            for code in _codes(value.__code__)
        ]
    )


def _codes(code: CodeType) -> list[CodeType]:
    return [code, *(inner for c in code.co_consts if inspect.iscode(c) for inner in _codes(c))]


def _parts(value: Any) -> list[Any]:
    if isinstance(value, list | tuple):
        return list(value)
    if isinstance(value, dict):
        return [*value, *value.values()]
    if isinstance(value, functools.partial):
        return [value.func, value.args, value.keywords]
    if isinstance(value, ModuleType):
        return []
    if not callable(value) and isinstance(value, Sized):  # rows, which have a digest of their own
        return []
    if not isinstance(value, type | FunctionType):  # an instance, such as a loss module
        fields = getattr(value, "__dict__", {})
        return [type(value), *(v for k, v in fields.items() if k[0] != "_" and k != "training")]
    if not is_users(home(value)):
        return []
    if isinstance(value, type):
        own = [v for k, v in vars(value).items() if isinstance(v, FunctionType) or k[0] != "_"]
        return [*value.__bases__, *own]
    used = [value.__globals__[name] for name in global_names(value)]
    modules = [vars(m) for m in used if isinstance(m, ModuleType) and is_users(m)]
    used += [module[name] for module in modules for name in _names(value) if name in module]
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return [*used, *cells, *(value.__defaults__ or ())]
