"""Pickles a trained network for the store, without the rows that its code happens to name."""

from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, suppress
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn

from study.usercode.fingerprint import functions_behind, global_names
from study.usercode.loading import pickled


def _variables(module: nn.Module) -> Iterator[tuple[Any, Callable[[Any], None]]]:
    """Each global or enclosed variable that the module's code names: its value, and its setter."""
    layers = list(module.modules())
    code = [
        *map(type, layers),
        *(v for layer in layers for v in vars(layer).values() if callable(v)),
    ]
    for function in functions_behind(code):
        for name in global_names(function):
            yield function.__globals__[name], partial(function.__globals__.__setitem__, name)
        for cell in function.__closure__ or ():
            yield cell.cell_contents, partial(setattr, cell, "cell_contents")


def _hollow(value: Any) -> Any:
    """Its size, without its content."""
    if hasattr(value, "shape"):
        return torch.zeros(()).expand(tuple(value.shape))
    return range(len(value)) if isinstance(value, Sized) else None


def exported(module: nn.Module, x: Tensor) -> bytes:
    """A class that says `nn.Linear(X.shape[1], 1)` would take all of X along. So while it is
    pickled, each such variable is hollow, unless the outputs for the batch `x` need its content."""

    def outputs() -> Any:
        torch.manual_seed(0)
        return module(x.clone())

    def unchanged() -> bool:
        with suppress(Exception):
            torch.testing.assert_close(outputs(), expected, rtol=0, atol=0, equal_nan=True)
            return True
        return False

    with ExitStack() as restore:
        expected = outputs()
        for value, put in list(_variables(module)):
            if not (callable(value) or isinstance(value, str | int | float | ModuleType)):
                restore.callback(put, value)
                put(_hollow(value))
                if not unchanged():
                    put(value)
        module(torch.zeros_like(x))  # a layer may keep its last input
        return pickled(module)
