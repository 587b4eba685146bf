"""Short hashes that tell whether rows or code have changed."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

PACKAGE = Path(__file__).parent
NUMERICAL_LIBRARIES = ("torch", "numpy", "scipy", "scikit-learn", "pandas")


def digest(parts: Iterable[str | np.ndarray]) -> str:
    """A hash of every value. MLflow's own digest of an array covers only the first 10,000."""
    result = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            result.update(f"{part.dtype.kind}{part.shape}".encode())
            result.update(np.ascontiguousarray(part).data)
        else:
            result.update(part.encode() + b"\0")
    return result.hexdigest()[:32]


@cache
def code_digest() -> str:
    """A hash of regstudy's own source code."""
    files = sorted(p for p in PACKAGE.rglob("*.py") if PACKAGE / "experiments" not in p.parents)
    return digest(path.read_text("utf-8") for path in files)
