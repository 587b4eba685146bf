"""The functions that the user gave a study."""

import pickle
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from study.digests import digest
from study.usercode.fingerprint import fingerprint
from study.usercode.loading import pickled

Function = Callable[..., Any]


@dataclass(frozen=True)
class UserCode:
    factory: Function
    loss: Function | None

    def __reduce__(self) -> tuple[Any, ...]:
        """For a worker, which cannot import the user's files."""
        return _unpickled, (pickled((self.factory, self.loss)),)

    @property
    def digest(self) -> str:
        return digest(fingerprint((self.factory, self.loss)))


def _unpickled(functions: bytes) -> UserCode:
    return UserCode(*pickle.loads(functions))
