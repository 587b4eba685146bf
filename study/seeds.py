"""Every random stream follows from (seed, purpose, index), never from what ran before it."""

import zlib

import numpy as np


def stream(seed: int, purpose: str, *index: int) -> np.random.Generator:
    key = (zlib.crc32(purpose.encode()), *index)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def derived(seed: int, purpose: str, *index: int) -> int:
    """A seed for a library that keeps its own generator."""
    return int(stream(seed, purpose, *index).integers(2**32))
