"""Pickles the user's code and modules for a process that cannot import the user's files."""

import io
import marshal
from types import CodeType, ModuleType
from typing import Any

import cloudpickle
import numpy as np
from torch import nn
from torch.nn.utils import parametrize

from study.usercode.packages import home, is_users


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Pickles the user's own code by value, and installed packages by reference."""

    def __init__(self) -> None:
        self._file = io.BytesIO()
        self._copied: set[ModuleType] = set()
        super().__init__(self._file)

    def dumps(self, value: Any) -> bytes:
        try:
            self.dump(value)
        finally:
            for module in self._copied:
                cloudpickle.unregister_pickle_by_value(module)
        return self._file.getvalue()

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, nn.Module) and parametrize.is_parametrized(value):
            return _reduce_parametrized(value)
        module = home(value)
        registered = (
            module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value()
        )
        if module is not None and not registered and is_users(module):
            cloudpickle.register_pickle_by_value(module)
            self._copied.add(module)
        return super().reducer_override(value)


def _reduce_parametrized(layer: Any) -> tuple[Any, ...]:
    """torch refuses to pickle a parametrized layer, so it is pickled as an equivalent class."""

    def computed(name: str) -> property:
        return property(
            lambda self: self.parametrizations[name](),
            lambda self, value: self.parametrizations[name].right_inverse(value),
        )

    plain: Any = parametrize.type_before_parametrizations(layer)
    tensors = {name: computed(name) for name in layer.parametrizations}
    kind = type(type(layer).__name__, (plain,), tensors)
    return object.__new__, (kind,), plain.__getstate__(layer)


def mapped_file(array: np.ndarray) -> np.memmap | None:
    """The memory-mapped file that the array is a view of, or None.

    A copy-on-write mapping does not count, because its values may differ from the file's.
    """
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array if isinstance(array, np.memmap) and array.filename and array.mode != "c" else None


def _view(file: str, *layout: Any) -> np.ndarray:
    """A view of a mapped file. It is read-only, so that no worker changes the user's file."""
    shape, dtype, offset, strides = layout
    return np.ndarray(shape, dtype, np.memmap(file, np.uint8, "r"), offset, strides)


class _ForWorkers(Pickler):
    """Unlike the pickle of a logged model, this pickle may hold the paths of the user's files."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):  # cloudpickle drops its file's name, which tracebacks need
            return marshal.loads, (marshal.dumps(value),)
        # A memory-mapped array may be larger than memory, so workers map the file themselves.
        if isinstance(value, np.ndarray) and (whole := mapped_file(value)) is not None:
            offset = value.ctypes.data - whole.ctypes.data + whole.offset
            return _view, (str(whole.filename), value.shape, value.dtype, offset, value.strides)
        return super().reducer_override(value)


def pickled(value: Any) -> bytes:
    return _ForWorkers().dumps(value)
