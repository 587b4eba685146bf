"""Finds out whether a folder can be written, before any work depends on it."""

import os
import tempfile
from pathlib import Path

from study.errors import BadInput


def check_writable(folder: Path, purpose: str) -> None:
    """Tests the folder by writing to it, since permissions do not reveal a read-only disk.

    It leaves nothing behind.
    """
    folder = Path(os.path.normpath(folder.absolute()))
    nearest = next(path for path in (folder, *folder.parents) if os.path.lexists(path))
    try:
        with tempfile.TemporaryDirectory(prefix=".regstudy-", dir=nearest) as probe:
            (probe / folder.relative_to(nearest)).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BadInput(
            f"{folder} is meant for {purpose}, but it is not a folder that can be written "
            f"({error.strerror}: {nearest})."
        ) from None
