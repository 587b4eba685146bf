"""Work that other processes do on the side, such as writing to the store."""

from collections import deque
from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from functools import partial
from typing import Any

from study.engine.meter import Kind, Meter, Task

_MOST_WAITING = 64  # jobs; past it, the study waits for them


@dataclass
class Job:
    call: Callable[[], Any]
    task: Task
    future: Future[Any]
    result: Any = None  # of the call, once the backlog is finished


class Backlog:
    def __init__(self, executor: Executor, meter: Meter) -> None:
        self._executor, self._meter, self._waiting = executor, meter, deque[Job]()

    def add(self, kind: Kind, work: float, function: Callable[..., Any], *arguments: Any) -> Job:
        """An earlier job that failed raises here."""
        task = self._meter.task(kind, work)

        def ended(future: Future[Any]) -> None:
            if not future.cancelled():
                self._meter.finish(task)

        future = self._executor.submit(call := partial(task.timed(function), *arguments))
        future.add_done_callback(ended)
        self._waiting.append(job := Job(call, task, future))
        while self._waiting and (
            self._waiting[0].future.done() or len(self._waiting) > _MOST_WAITING
        ):
            self._wait_for_first()
        return job

    def _wait_for_first(self) -> None:
        job = self._waiting.popleft()
        job.result = job.future.result()

    def finish(self) -> None:
        """Waits for all jobs. This process takes those that no other has begun, the last first."""
        while self._waiting and self._waiting[-1].future.cancel():
            job = self._waiting.pop()
            job.result = job.call()
            self._meter.finish(job.task)
        while self._waiting:
            self._wait_for_first()
