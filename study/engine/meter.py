"""Estimates the time that a study still needs, from the time that its tasks have taken.

Each kind of work has its own unit, and its seconds per unit are measured separately. So a quick
search does not distort the estimate for a slow confirmation, or for writing the report.
"""

import itertools
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from study.engine.fitters.base import Fitter
from study.training.pulse import Pulse, Reading

T = TypeVar("T")


class Kind(NamedTuple):
    activity: str  # kinds of one activity share a unit, so one's pace stands in for another's
    stage: str


WRITING = "writing"  # its unit is a second on a typical machine
TRIALS, REPORT = Kind(WRITING, "trials"), Kind(WRITING, "report")
TRIAL_SECONDS, MODEL_SECONDS, REPORT_SECONDS = 0.03, 0.5, 1.0
_SOLVING_SECONDS = 0.001  # for a unit, until it is measured. Training's pace cannot be guessed.
_MOST_CROWDING = 4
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
        self._waited = self._computed = 0.1  # seconds by the clock and of CPU time, in tasks

    def task(self, kind: Kind, work: float, epochs: int = 1) -> Task:
        """Announces work. Its function must run as `Task.timed`, and `finish` must follow."""
        with self._lock:
            pulse = Pulse(next(self._files), max(epochs, 1)) if self._files else None
            self._accounts[kind].submitted += work
            self._open.add(task := Task(kind, work, pulse, time.time()))
        return task

    def finish(self, task: Task) -> None:
        elsewhere = Reading(task.submitted, time.time() - task.submitted, 1)
        start, seconds, _, computing = (task.pulse and task.pulse.read()) or elsewhere
        with self._lock:
            self._waited += seconds * bool(computing)
            self._computed += computing
            self._open.discard(task)
            self._accounts[task.kind].done += task.work
            self._accounts[task.kind].seconds += seconds
            self._first_start = min(self._first_start, start)
        if task.pulse:
            with suppress(OSError):
                task.pulse.file.unlink()

    def skip(self, kind: Kind, work: float) -> None:
        """For planned work that an earlier attempt has done."""
        with self._lock:
            self._accounts[kind].planned -= work

    def end_fitting(self) -> None:
        """Drops the planned fits that have not been requested by now, since they never will be."""
        with self._lock:
            for kind, account in self._accounts.items():
                account.planned *= kind.activity == WRITING

    def seconds_left(self) -> float | None:
        """The estimated time left. None until some work has been measured."""
        with self._lock:
            accounts = {kind: _Account(**vars(own)) for kind, own in self._accounts.items()}
            tasks, first = list(self._open), self._first_start
            crowding = min(max(self._waited / self._computed, 1), _MOST_CROWDING)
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
        paces = {kind: _pace(kind, accounts, crowding) for kind in due if due[kind] > 0}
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


def _pace(kind: Kind, accounts: Mapping[Kind, _Account], crowding: float) -> float | None:
    """Seconds for a unit. `crowding` is how much other programs slow this one down."""
    own = accounts[kind]
    if kind.activity == WRITING:  # the first task is slow, so the guess counts as one unit
        return (own.seconds + crowding) / (own.done + 1)
    alike = [each for other, each in accounts.items() if other.activity == kind.activity]
    for measured in ([own], alike):
        if done := sum(each.done for each in measured):
            return sum(each.seconds for each in measured) / done
    return _SOLVING_SECONDS * crowding if kind.activity == "solving" else None
