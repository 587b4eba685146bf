"""Short hashes that tell whether rows or code have changed."""

import hashlib
from collections.abc import Iterable

import numpy as np


def digest(parts: Iterable[str | np.ndarray]) -> str:
    """Covers every value. MLflow's own digest of an array covers only the first 10,000."""
    result = hashlib.sha256()
    for part in parts:
        if isinstance(part, np.ndarray):
            result.update(f"{part.dtype.kind}{part.shape}".encode())
            result.update(np.ascontiguousarray(part).data)
        else:
            result.update(part.encode() + b"\0")
    return result.hexdigest()[:32]
