"""Tells the user's own code from installed libraries, wherever those are installed."""

import site
import sys
import sysconfig
from functools import cache
from importlib import metadata
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

FILE_MODULE = "regstudy_user_"  # the prefix of the name of a module that was loaded from FILE.py
_STANDARD_FOLDERS = [
    Path(folder).resolve()
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
        str(Path(__file__).parents[1]),
    )
]


def home(value: Any) -> ModuleType | None:
    """The module that defines a class or a function. A module is its own home."""
    if isinstance(value, ModuleType):
        return sys.modules.get(value.__name__)
    return sys.modules.get(value.__module__) if isinstance(value, type | FunctionType) else None


def is_users(module: ModuleType | None) -> bool:
    """Whether the module is the user's own code.

    The standard library, regstudy and installed packages are not. An editable install lists none
    of its source files, so it counts as the user's code.
    """
    if _is_script(module):
        return True
    assert module is not None
    return outside_standard_folders(module) and not distribution(str(module.__file__))


def is_users_file(file: str) -> bool:
    return not (file.startswith("<frozen") or _is_standard(file) or distribution(file))


def outside_standard_folders(module: ModuleType | None) -> bool:
    """The standard folders are this Python's library, its site-packages, and regstudy's own."""
    file = getattr(module, "__file__", None)
    return _is_script(module) or (isinstance(file, str) and not _is_standard(file))


def distribution(file: str) -> metadata.Distribution | None:
    """The installed package that lists this file as its own."""
    path = Path(file).absolute()
    for folder in filter(Path.is_dir, path.parents):
        line = f"\n{path.relative_to(folder).as_posix()},"
        for package, files in _installed(folder, folder.stat().st_mtime_ns):
            if line in files:
                return package
    return None


def _is_script(module: ModuleType | None) -> bool:
    return module is None or module.__name__.startswith(("__main__", FILE_MODULE))


@cache
def _is_standard(file: str) -> bool:
    return any(map(Path(file).resolve().is_relative_to, _STANDARD_FOLDERS))


@cache
def _installed(folder: Path, modified: int) -> list[tuple[metadata.Distribution, str]]:
    """Each package in a folder, with its list of files.

    `modified` is only part of the cache's key, so that a new installation is noticed. The list is
    read from RECORD, because `Distribution.files` can list the sources of an editable install.
    """
    packages = metadata.distributions(path=[str(folder)])
    return [(package, f"\n{package.read_text('RECORD')}") for package in packages]
