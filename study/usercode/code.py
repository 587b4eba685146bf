"""The functions that the user gave a study."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from study.digests import digest
from study.usercode.fingerprint import fingerprint
from study.usercode.fingerprint_v0_1 import fingerprint_v0_1

Function = Callable[..., Any]


@dataclass(frozen=True)
class UserCode:
    factory: Function
    loss: Function | None

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker, which cannot import the user's files."""
        from study.usercode.pickling import pickled  # it imports torch

        return _unpickled, (pickled((self.factory, self.loss)),)

    @cached_property
    def digest(self) -> str:
        return digest(fingerprint((self.factory, self.loss)))

    def matches(self, stored: str | None) -> bool:
        """Whether this is the code of a stored study, which may be from regstudy 0.1.0."""
        return stored in (self.digest, digest(fingerprint_v0_1((self.factory, self.loss))))


def _unpickled(functions: bytes) -> UserCode:
    return UserCode(*pickle.loads(functions))
