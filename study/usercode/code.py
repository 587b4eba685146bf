"""The functions that the user gave a study."""

import pickle
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from study.digests import digest
from study.usercode.fingerprint import fingerprint
from study.usercode.fingerprint_v0_1 import fingerprint_v0_1
from study.usercode.packages import home, is_users
from study.usercode.reach import held_by

Function = Callable[..., Any]


@dataclass(frozen=True)
class UserCode:
    functions: Mapping[str, Function] = field(default_factory=dict)  # by their settings' keys
    # A cache for what this process has built from the functions. It lasts from fit to fit.
    kept: dict[str, Any] = field(default_factory=dict, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the code itself, because a worker cannot import the user's files."""
        if not self.functions:
            return UserCode, ()
        from study.usercode.pickling import pickled  # it imports torch

        return _unpickled, (pickled(self.functions),)

    @cached_property
    def digest(self) -> str | None:
        return digest(fingerprint(sorted(self.functions.items()))) if self.functions else None

    @property
    def classes(self) -> tuple[type, ...]:
        """The user's own classes that the functions use, except those that share a name."""
        own = [each for each in held_by(self.functions) if isinstance(each, type)]
        names = Counter(each.__name__ for each in own)
        return tuple(each for each in own if names[each.__name__] == 1 and is_users(home(each)))

    def matches(self, stored: str | None) -> bool:
        """Whether this is the code of a stored study, which may be from regstudy 0.1.0."""
        pair = self.functions.get("model.factory"), self.functions.get("model.loss")
        with suppress(ValueError):  # 0.1.0 could not study a closure with an unassigned variable
            return stored == self.digest or stored == digest(fingerprint_v0_1(pair))
        return False


def _unpickled(functions: bytes) -> UserCode:
    return UserCode(pickle.loads(functions))
