"""The fingerprint of the user's code, by which a resume tells whether the code has changed.

It is the same in every process. Stored studies hold its checksum, so its output must not change.
"""

import inspect
from collections.abc import Iterator
from enum import Enum
from types import BuiltinFunctionType, FunctionType
from typing import Any

import numpy as np

from study.usercode.packages import home, is_users
from study.usercode.reach import codes, is_array, reached

_CONSTANT = str | bytes | int | float | complex | range | slice | Enum | None


def fingerprint(value: Any) -> Iterator[str | np.ndarray]:
    """The source of a function, and all the code, constants, arrays and tensors that it uses."""
    yield "with values"  # so that it never equals a fingerprint of 0.1.0
    for part in reached(value):
        if isinstance(part, _CONSTANT):
            yield repr(part)
        elif isinstance(part, type | FunctionType) and is_users(home(part)):
            yield source(part)
        elif isinstance(part, type | FunctionType | BuiltinFunctionType):
            yield part.__qualname__
        elif isinstance(part, set | frozenset):
            yield from sorted(repr(item) for item in part if isinstance(item, _CONSTANT))
        elif is_array(part):
            yield _content(part)


def _content(array: Any) -> str | np.ndarray:
    if hasattr(array, "detach"):
        from torch.nn.parameter import is_lazy

        if is_lazy(array) or array.is_meta:
            return "no values yet"
        tensor = array.dequantize() if array.is_quantized else array.detach().to_dense()
        # The fingerprint must stay the same when a module moves to another device or a wider type.
        array = (tensor.cpu().double() if tensor.is_floating_point() else tensor).numpy(force=True)
    values = np.asarray(array)
    if values.dtype.kind in "biufc":
        return values
    return repr([cell for cell in values.ravel().tolist() if isinstance(cell, _CONSTANT)])


def source(value: type | FunctionType) -> str:
    if isinstance(value, type):
        return value.__name__
    try:
        # For a lambda, `getsource` returns the whole line around it, so its bytecode is used.
        if value.__name__ != "<lambda>":
            return inspect.cleandoc(inspect.getsource(value))
    except OSError:  # a function that was typed at a prompt has no source file
        pass
    return repr(
        [
            (code.co_code, code.co_names, [c for c in code.co_consts if not inspect.iscode(c)])
            for code in codes(value.__code__)
        ]
    )
