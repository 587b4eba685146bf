"""Seeds every generator that the user's code may draw from, and restores each one afterwards."""

import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch

from study.usercode.reach import held_by

_KINDS = (torch.Generator, np.random.Generator, np.random.RandomState, random.Random)


def _state(generator: Any) -> Any:
    if isinstance(generator, np.random.Generator):
        return generator.bit_generator.state
    return generator.getstate() if hasattr(generator, "getstate") else generator.get_state()


def _restore(generator: Any, state: Any) -> None:
    if isinstance(generator, np.random.Generator):
        generator.bit_generator.state = state
    else:
        (generator.setstate if hasattr(generator, "setstate") else generator.set_state)(state)


def _seed(generator: Any, seed: int) -> None:
    if isinstance(generator, np.random.Generator):
        _restore(generator, type(generator.bit_generator)(seed).state)
    else:
        (generator.manual_seed if isinstance(generator, torch.Generator) else generator.seed)(seed)


class Randomness:
    """The global generators of torch, NumPy and `random`, and those that the `holders` keep."""

    def __init__(self, *holders: Any) -> None:
        own = [each for each in held_by(holders) if isinstance(each, _KINDS)]
        self._own: list[Any] = [each for each in own if not isinstance(each, random.SystemRandom)]

    @contextmanager
    def seeded(self, seed: int, device: torch.device | str = "cpu") -> Iterator[Callable[[], None]]:
        """Seeds the generators inside a block. It yields a function that seeds them again.

        The global generators get `seed` itself, so that the user can repeat their draws.
        """
        device = torch.device(device)
        shared: list[Any] = [torch.default_generator, np.random, random]
        generators = [*self._own, *shared]
        states = [_state(generator) for generator in generators]
        is_cpu = device.type == "cpu"

        def reseed() -> None:
            for at, generator in enumerate(self._own, 1):
                _seed(generator, (seed + at) % 2**32)
            for generator in shared:
                _seed(generator, seed)
            if not is_cpu:
                torch.manual_seed(seed)

        try:
            with torch.random.fork_rng([device], enabled=not is_cpu, device_type=device.type):
                reseed()
                yield reseed
        finally:
            for generator, state in zip(generators, states, strict=True):
                _restore(generator, state)
