"""Pickles a trained network for the store, without any data that its code merely refers to."""

from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, contextmanager, suppress
from copy import deepcopy
from functools import partial
from types import ModuleType
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.parameter import is_lazy

from study.errors import StudyError
from study.usercode.batches import Arguments, called, logits, mapped
from study.usercode.packages import is_users
from study.usercode.portable import portable
from study.usercode.reach import closure_variables, functions_behind, global_names, names

Setter = Callable[[Any], None]


def exported(module: nn.Module, x: Arguments) -> bytes:
    """The module in evaluation mode, pickled so that it loads on a CPU without the user's files.

    The module and its arguments `x` may be on any device. The module and torch's random state are
    left as they were. Raises StudyError, with the cause, if the module cannot be saved.
    """
    try:
        if any(map(is_lazy, module.parameters())):  # a lazy module's first call cannot be undone
            module = deepcopy(module)
        with preserved(module), torch.no_grad(), _without_rows(module.eval(), x):
            # A layer may keep its last input, which would then be saved. So the module is last
            # called on made-up values.
            try:
                _outputs(module, x, torch.zeros_like)
            except Exception:  # zeros may be invalid, for example as the lengths of sequences
                _outputs(module, x, torch.ones_like)
            return portable(module)
    except Exception as error:
        raise StudyError(f"The model cannot be saved: {type(error).__name__}: {error}") from error


def try_export(module: nn.Module, x: Arguments) -> tuple[bytes | None, str]:
    """The exported module and an empty string, or None and the reason why the export failed."""
    try:
        return exported(module, x), ""
    except StudyError as error:
        return None, str(error)


def _outputs(
    module: nn.Module, x: Arguments, copy: Callable[[Tensor], Tensor] = torch.clone
) -> Any:
    """The module's outputs for a copy of the batch, always from the same random state."""
    x = mapped(lambda part: copy(part) if isinstance(part, Tensor) else part, x)
    devices = {p.device for p in module.parameters() if p.device.type != "cpu"}
    with torch.random.fork_rng(devices, device_type=next((d.type for d in devices), "cpu")):
        return logits(called(module, x))


@contextmanager
def preserved(module: nn.Module) -> Iterator[None]:
    """Undoes what calls do to a module's mode, attributes, parameters and buffers.

    A deep copy would not do, since its hooks and lambdas would still act on the original.
    """
    attributes = [vars(layer) for layer in module.modules()]
    inner = [v for each in attributes for v in each.values() if type(v) in (dict, list)]
    containers: list[Any] = [*attributes, *inner]
    contents = [each.copy() for each in containers]
    tensors = [*module.parameters(), *module.buffers()]
    tensors = [t for t in tensors if not is_lazy(t) and t.layout == torch.strided]
    values = [(tensor.data, tensor.data.to("cpu", copy=True)) for tensor in tensors]
    try:
        yield
    finally:
        for container, content in zip(containers, contents, strict=True):
            container.clear()
            (container.update if isinstance(container, dict) else container.extend)(content)
        for tensor, (memory, value) in zip(tensors, values, strict=True):
            tensor.data = memory if torch.equal(memory.cpu(), value) else memory.copy_(value)


@contextmanager
def _without_rows(module: nn.Module, x: Arguments) -> Iterator[None]:
    """Keeps the user's data out of the pickle.

    A class that says `nn.Linear(X.shape[1], 1)` would take all of X along. So inside this block,
    each such variable is replaced by an empty placeholder of the same size. A variable is kept only
    if the outputs for the batch `x` depend on its content.
    """
    expected = _outputs(module, x)

    def unchanged() -> bool:
        with suppress(Exception):
            outputs = _outputs(module, x)
            torch.testing.assert_close(outputs, expected, rtol=0, atol=0, equal_nan=True)
            return True
        return False

    with ExitStack() as restore:
        for value, put in list(_variables(module)):
            restore.callback(put, value)
            put(_placeholder(value))
            if not unchanged():
                put(value)
        yield


def _variables(module: nn.Module) -> Iterator[tuple[Any, Setter]]:
    """Each variable that would be pickled with the module's code and may hold data."""
    layers = list(module.modules())
    functions = functions_behind(
        [*map(type, layers), *(v for layer in layers for v in vars(layer).values() if callable(v))]
    )
    variables: list[tuple[Any, Setter]] = []
    for function in functions:
        scope, cells = function.__globals__, closure_variables(function)
        variables += [(scope[n], partial(scope.__setitem__, n)) for n in global_names(function)]
        variables += [(value, partial(setattr, cell, "cell_contents")) for value, cell in cells]
    named, opened = {name for function in functions for name in names(function)}, set()
    for value, put in variables:  # the loop appends to this list
        if not (callable(value) or isinstance(value, str | int | float | ModuleType | None)):
            yield value, put
        elif isinstance(value, ModuleType) and value not in opened and is_users(value):
            # An imported file of the user's is pickled whole, including the variables that the
            # model never uses.
            opened.add(value)
            for name, member in vars(value).items():
                if name in named:
                    variables.append((member, partial(setattr, value, name)))
                elif not name.startswith("__"):
                    yield member, partial(setattr, value, name)


def _placeholder(value: Any) -> Any:
    """A stand-in with the value's size but none of its content."""
    if isinstance(shape := getattr(value, "shape", None), tuple):
        return torch.zeros(()).expand(shape)
    return range(len(value)) if isinstance(value, Sized) else None
