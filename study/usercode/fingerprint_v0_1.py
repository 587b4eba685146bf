"""The fingerprint that regstudy 0.1.0 stored. It leaves out tensors and arrays.

It serves only to check the code of studies from that release, so its output must never change.
"""

import functools
from collections.abc import Iterator, Sized
from types import FunctionType, ModuleType
from typing import Any

from study.usercode.fingerprint import source
from study.usercode.packages import home, outside_standard_folders
from study.usercode.reach import global_names, names, reached


def fingerprint_v0_1(value: Any) -> Iterator[str]:
    for part in reached(value, _parts):
        if isinstance(part, str | int | float | None):
            yield repr(part)
        elif isinstance(part, type | FunctionType):
            yield source(part) if outside_standard_folders(home(part)) else part.__qualname__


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
    if not outside_standard_folders(home(value)):
        return []
    if isinstance(value, type):
        own = [v for k, v in vars(value).items() if isinstance(v, FunctionType) or k[0] != "_"]
        return [*value.__bases__, *own]
    used = [value.__globals__[name] for name in global_names(value)]
    modules = [vars(m) for m in used if isinstance(m, ModuleType) and outside_standard_folders(m)]
    used += [module[name] for module in modules for name in names(value) if name in module]
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return [*used, *cells, *(value.__defaults__ or ())]
