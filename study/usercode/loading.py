"""Finds the functions that the user's settings name."""

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from study.config.references import FROM_PYTHON
from study.errors import BadInput, suggestion
from study.usercode.packages import FILE_MODULE

Files = dict[Path, ModuleType]  # the user's files that one study has executed


def load(key: str, reference: str, files: Files) -> Callable[..., Any]:
    """Loads the function that the setting `key` names as `file.py:name` or `package.module:name`.

    A study passes the same `files`, at first empty, to every call. Each file is then executed
    once in that study, and again in the next study.
    """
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
        if place.endswith(".py"):
            path = Path(place).parent.resolve() / Path(place).name
            module = files[path] = files.get(path) or _from_file(path)
        else:
            module = importlib.import_module(place)
    except Exception as error:
        raise BadInput(f"{key}: importing {place} raised {error!r}.") from error
    function: Callable[..., Any] | None = getattr(module, name, None)
    if not callable(function):
        names = [n for n, value in vars(module).items() if callable(value)]
        raise BadInput(f"{key}: {place} has no function '{name}'. {suggestion(name, names)}")
    return function


def _from_file(path: Path) -> ModuleType:
    module = ModuleType(FILE_MODULE + path.stem)
    module.__file__, sys.modules[module.__name__] = str(path), module
    sys.path.insert(0, str(path.parent))  # it may import the files beside it
    try:
        # An import could take cached bytecode, which misses an edit made within the same second.
        exec(compile(path.read_bytes(), path, "exec"), vars(module))
    finally:
        sys.path.remove(str(path.parent))
    return module
