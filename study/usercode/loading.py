"""The user's model factory and loss: loading them, and pickling them for workers and the store."""

import importlib
import importlib.util
import io
import site
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from study.errors import BadInput, suggestion

FROM_PYTHON = "python:"  # stands in an experiment for a callable that was passed in
_LIBRARIES = tuple(
    str(Path(folder).resolve())
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
)


def label(function: Callable[..., Any]) -> str:
    return FROM_PYTHON + getattr(function, "__name__", type(function).__name__)


def load(key: str, reference: str) -> Callable[..., Any]:
    """`file.py:name` or `package.module:name`."""
    place, colon, name = reference.rpartition(":")
    if reference.startswith(FROM_PYTHON):
        raise BadInput(
            f"{key} was the Python callable '{name}', which the store does not hold. Pass it "
            f"again from Python, or name it with --set {key}=FILE.py:{name}."
        )
    if not colon or not place or place.endswith(":") or "/" in name or "\\" in name:
        raise BadInput(
            f"{key} is '{reference}', but must name a function, as in my_models.py:build."
        )
    if place.endswith(".py") and not Path(place).is_file():
        raise BadInput(f"{key}: there is no file {place}.")
    try:
        module = (
            _from_file(Path(place)) if place.endswith(".py") else importlib.import_module(place)
        )
    except Exception as error:
        raise BadInput(f"{key}: importing {place} raised {error!r}.") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        names = [n for n, value in vars(module).items() if callable(value)]
        raise BadInput(f"{key}: {place} has no function '{name}'. {suggestion(name, names)}")
    return function


def _from_file(path: Path) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"regstudy_user_{path.stem}", path)
    assert spec is not None and spec.loader is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.parent))  # it may import the files beside it
    try:
        spec.loader.exec_module(module)
    finally:
        sys.path.remove(str(path.parent))
    return module


def is_users(module: ModuleType | None) -> bool:
    """Neither the standard library nor an installed package."""
    if module is None or module.__name__.startswith(("__main__", "regstudy_user_")):
        return True
    file = getattr(module, "__file__", None)
    return isinstance(file, str) and not str(Path(file).resolve()).startswith(_LIBRARIES)


class _ByValue(cloudpickle.Pickler):  # type: ignore[misc]
    """Has cloudpickle copy the user's own modules, which a worker or a server cannot import."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.copied: set[ModuleType] = set()

    def reducer_override(self, value: Any) -> Any:
        module = home(value)
        registered = (
            module is None or module.__name__ in cloudpickle.list_registry_pickle_by_value()
        )
        if module is not None and not registered and is_users(module):
            cloudpickle.register_pickle_by_value(module)
            self.copied.add(module)
        return super().reducer_override(value)


def home(value: Any) -> ModuleType | None:
    if isinstance(value, ModuleType):
        return sys.modules.get(value.__name__)
    return sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else None


def pickled(value: Any) -> bytes:
    pickler = _ByValue(file := io.BytesIO())
    try:
        pickler.dump(value)
    finally:
        for module in pickler.copied:
            cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()
