"""Estimates the time that a study still needs, from the time that its tasks have taken.

Each kind of work has its own unit, and its seconds for a unit are measured separately. So a quick
search says nothing false about a slow confirmation, or about writing the report.
"""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import Executor, Future
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from study.engine.fitters.base import Fitter
from study.training.pulse import Pulse

T = TypeVar("T")


class Kind(NamedTuple):
    activity: str  # kinds of one activity share a unit, so one's pace stands in for another's
    stage: str


WRITING = "writing"  # its unit is a second on a typical machine
TRIALS, REPORT = Kind(WRITING, "trials"), Kind(WRITING, "report")
TRIAL_SECONDS, REPORT_SECONDS = 0.05, 5.0
# Seconds for a unit, until it has been measured. The pace of training cannot be guessed.
_GUESSES = {WRITING: 1.0, "solving": 0.001}
_DECOMPOSITION = 8  # costs as much as solving this many settings with it


def work_of(fitter: Fitter, stage: str, settings: int, replicates: int) -> tuple[Kind, float]:
    """`stage` is "search" for fits on the search's replicates, and "confirm" for the rest."""
    if fitter.converges:
        return Kind("solving", stage), (settings + _DECOMPOSITION) * replicates
    return Kind("training", stage), fitter.work * settings * replicates


@dataclass
class _Account:
    planned: float = 0
    submitted: float = 0
    done: float = 0
    seconds: float = 0  # that the work `done` took


@dataclass(eq=False)
class Task:
    kind: Kind
    work: float
    pulse: Pulse | None
    submitted: float

    def timed(self, function: Callable[..., T]) -> Callable[..., T]:
        return partial(self.pulse.run, function) if self.pulse else function


class Meter:
    def __init__(self, planned: Mapping[Kind, float] = {}, folder: Path | None = None) -> None:
        """`folder` is for the pulses of running tasks. Without one, they are not followed."""
        self._accounts = defaultdict(_Account, {k: _Account(work) for k, work in planned.items()})
        self._files = (folder / str(number) for number in itertools.count()) if folder else None
        self._open: set[Task] = set()
        self._lock = threading.Lock()
        self._first_start = float("inf")

    def task(self, kind: Kind, work: float, epochs: int = 1) -> Task:
        """Announces work. Its function must run as `Task.timed`, and `finish` must follow."""
        with self._lock:
            pulse = Pulse(next(self._files), max(epochs, 1)) if self._files else None
            self._accounts[kind].submitted += work
            self._open.add(task := Task(kind, work, pulse, time.time()))
        return task

    def finish(self, task: Task) -> None:
        start, seconds = task.submitted, time.time() - task.submitted
        if task.pulse and (reading := task.pulse.read()):
            start, seconds = reading.start, reading.seconds
        with self._lock:
            self._open.discard(task)
            self._accounts[task.kind].done += task.work
            self._accounts[task.kind].seconds += seconds
            self._first_start = min(self._first_start, start)
        if task.pulse:
            with suppress(OSError):
                task.pulse.file.unlink()

    def submit(
        self, executor: Executor, kind: Kind, work: float, call: Callable[..., T], *arguments: Any
    ) -> Future[T]:
        task = self.task(kind, work)
        future = executor.submit(task.timed(call), *arguments)
        future.add_done_callback(lambda _: self.finish(task))
        return future

    def skip(self, kind: Kind, work: float) -> None:
        """For planned work that an earlier attempt has done."""
        with self._lock:
            self._accounts[kind].planned -= work

    def end_fitting(self) -> None:
        """Fits that were planned, but have not been asked for by now, never will be."""
        with self._lock:
            for kind, account in self._accounts.items():
                account.planned *= kind.activity == WRITING

    def seconds_left(self) -> float | None:
        """None until there is something to go by."""
        with self._lock:
            accounts = {kind: _Account(**vars(own)) for kind, own in self._accounts.items()}
            tasks, first = list(self._open), self._first_start
        now, silent = time.time(), []
        for task in tasks:
            if task.pulse and (reading := task.pulse.read()):
                first = min(first, reading.start)
                if reading.share:
                    accounts[task.kind].done += reading.share * task.work
                    accounts[task.kind].seconds += reading.seconds
                else:
                    silent.append((task, now - reading.start))
        due = {k: max(own.planned, own.submitted) - own.done for k, own in accounts.items()}
        paces = {kind: _pace(kind, accounts) for kind in due if due[kind] > 0}
        fitted = [own.done for kind, own in accounts.items() if kind.activity != WRITING]
        is_starting = not any(fitted) and any(kind.activity != WRITING for kind in paces)
        if is_starting or None in paces.values():
            return None
        left = sum(due[kind] * (pace or 0) for kind, pace in paces.items())
        busy = sum(own.seconds for own in accounts.values())
        for task, seconds in silent:  # the longer one overruns, the longer it may still take
            expected = task.work * (paces.get(task.kind) or 0)
            left += max(expected - seconds, seconds / 4) - expected
            busy += seconds
        # Seconds of work in each second: more with more workers, and less with idle moments.
        speed = busy / (now - first) if busy and now > first else 1
        return max(left, 0) / max(speed, 0.25)


def _pace(kind: Kind, accounts: Mapping[Kind, _Account]) -> float | None:
    """Seconds for a unit: those of this kind, or else those of its activity."""
    alike = [own for other, own in accounts.items() if other.activity == kind.activity]
    for measured in ([accounts[kind]], alike):
        if done := sum(own.done for own in measured):
            return sum(own.seconds for own in measured) / done
    return _GUESSES.get(kind.activity)
