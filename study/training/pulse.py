"""How far a task has come, told to the progress bar through a small file.

A file reaches the study from any process on its machine. On another machine the folder does not
exist, and the bar goes by finished tasks alone.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")
_PAUSE = 0.25  # seconds between writes


class Reading(NamedTuple):
    start: float  # by `time.time`
    seconds: float  # from the start to this reading
    share: float  # of the task that was done by then
    computing: float = 0  # the seconds of CPU time in a finished task


@dataclass
class Pulse:
    file: Path
    epochs: int  # of a fit in this task

    def __post_init__(self) -> None:
        self._last = Reading(0, 0, 0)

    def run(self, function: Callable[..., T], /, *arguments: Any) -> T:
        self._write(Reading(time.time(), 0, 0))
        token, before = _current.set(self), time.process_time()
        try:
            return function(*arguments)
        finally:
            _current.reset(token)
            start = self._last.start
            self._write(Reading(start, time.time() - start, 1, time.process_time() - before))

    def beat(self, epoch: float) -> None:
        start, before, share, _ = self._last
        if (seconds := time.time() - start) > before + _PAUSE:
            self._write(Reading(start, seconds, max(share, min(epoch / self.epochs, 1))))

    def _write(self, reading: Reading) -> None:
        self._last = reading
        with suppress(OSError), self.file.open("a") as file:
            print(*reading, file=file)

    def read(self) -> Reading | None:
        """The last whole line. None if the task has not started, or runs on another machine."""
        with suppress(OSError, IndexError, ValueError, TypeError), self.file.open("rb") as file:
            file.seek(max(0, self.file.stat().st_size - 256))
            return Reading(*map(float, file.read().split(b"\n")[-2].split()))
        return None


_current: ContextVar[Pulse | None] = ContextVar("pulse", default=None)


def reached(epoch: float) -> None:
    """Training calls this with the number of epochs that are done, which may be a fraction."""
    if pulse := _current.get():
        pulse.beat(epoch)


def following(batches: Iterable[T], epoch: int, count: int) -> Iterator[T]:
    """The `count` batches of an epoch, with a beat after each. Epochs count from 1."""
    for done, batch in enumerate(batches, 1):
        yield batch
        reached(epoch - 1 + done / count)
