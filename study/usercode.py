"""The user's model factory and loss: loading them, sending them to workers, and their digest."""

import functools
import importlib
import importlib.util
import inspect
import io
import site
import sys
import sysconfig
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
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
        str(Path(__file__).parent),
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


def _is_users(module: ModuleType | None) -> bool:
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
        home = _home(value)
        registered = home is None or home.__name__ in cloudpickle.list_registry_pickle_by_value()
        if home is not None and not registered and _is_users(home):
            cloudpickle.register_pickle_by_value(home)
            self.copied.add(home)
        return super().reducer_override(value)


def _home(value: Any) -> ModuleType | None:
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


def fingerprint(value: Any, seen: set[int] | None = None) -> Iterator[str]:
    """The source of a function, and of the user's functions, classes and constants that it uses."""
    seen = set() if seen is None else seen
    if isinstance(value, str | int | float | None):
        yield repr(value)
    elif id(value) not in seen:
        seen.add(id(value))
        if isinstance(value, type | FunctionType):
            yield _source(value) if _is_users(_home(value)) else value.__qualname__
        for part in _parts(value):
            yield from fingerprint(part, seen)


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
    if not isinstance(value, type | FunctionType):  # an instance, such as a loss module
        fields = getattr(value, "__dict__", {})
        return [type(value), *(v for k, v in fields.items() if k[0] != "_" and k != "training")]
    if not _is_users(_home(value)):
        return []
    if isinstance(value, type):
        own = [v for k, v in vars(value).items() if isinstance(v, FunctionType) or k[0] != "_"]
        return [*value.__bases__, *own]
    names = [name for code in _codes(value.__code__) for name in code.co_names]
    used = [value.__globals__[name] for name in names if name in value.__globals__]
    modules = [vars(m) for m in used if isinstance(m, ModuleType) and _is_users(m)]
    used += [module[name] for module in modules for name in names if name in module]
    cells = [cell.cell_contents for cell in value.__closure__ or ()]
    return [*used, *cells, *(value.__defaults__ or ())]
