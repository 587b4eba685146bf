"""A pickle that loads on any machine, followed by one line that names the packages it needs."""

import dis
import importlib.util
import sys
from types import BuiltinFunctionType, FunctionType
from typing import Any

import torch
from torch import Tensor

from study.usercode.packages import distribution, home
from study.usercode.pickling import Pickler
from study.usercode.reach import codes


class _Portable(Pickler):
    def __init__(self) -> None:
        super().__init__()
        self.imports: set[str] = set()  # the modules that loading or running the pickle imports

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, torch.device):
            return torch.device, ("cpu",)
        if type(value) is Tensor:  # a Parameter is pickled through one of these
            return _own_memory(value).__reduce_ex__(self.proto)
        reduced = super().reducer_override(value)
        self.imports.update(_imports(value, is_copied=reduced is not NotImplemented))
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) > 2:
            # cloudpickle gives an id to each class that it copies. Loading the copy in the same
            # process would then overwrite the methods of the user's class. So the id is removed.
            make, (*arguments, _, extra), *state = reduced
            return make, (*arguments, None, extra), *state
        return reduced


def _own_memory(tensor: Tensor) -> Tensor:
    """The tensor on the CPU. A view is copied, so that the larger tensor behind it is not saved."""
    is_part = tensor.layout == torch.strided and tensor.untyped_storage().nbytes() > tensor.nbytes
    return tensor.detach().to("cpu", copy=is_part)


def _imports(value: Any, is_copied: bool) -> list[str]:
    """The modules that one pickled value needs.

    A value that is pickled by reference needs the module that defines it. A function that is
    pickled by value needs the modules that its body imports.
    """
    if is_copied and isinstance(value, FunctionType):
        steps = (step for code in codes(value.__code__) for step in dis.get_instructions(code))
        return [step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval]
    if isinstance(value, BuiltinFunctionType):
        return [value.__module__ or "builtins"]
    return [module.__name__] if not is_copied and (module := home(value)) else []


def _file(name: str) -> str | None:
    """The file of the module with this name, which may not have been imported yet."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None)
    spec = importlib.util.find_spec(name.partition(".")[0])
    return spec.origin if spec else None


def portable(value: Any) -> bytes:
    """The pickle and its line of packages. `pickle.loads` ignores that line."""
    pickler = _Portable()
    saved = pickler.dumps(value)
    packages = filter(None, map(distribution, filter(None, map(_file, pickler.imports))))
    pins = sorted(f"{package.name}=={package.version}" for package in set(packages))
    return saved + b"\n" + " ".join(pins).encode()
