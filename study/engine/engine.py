"""Takes requests to fit, and returns their outcomes, whatever runs them."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from study.engine.executors import Inline, Pool
from study.engine.fitters import fitter_for
from study.engine.meter import Meter, Task, work_of
from study.engine.requests import Request
from study.engine.resources import Resources
from study.training.outcome import Outcome, joined
from study.usercode.failures import while_fitting


def _fit(resources: Resources, requests: Sequence[Request], task: Task) -> list[Outcome]:
    with while_fitting():
        fit = fitter_for(requests[0].experiment).load()  # its imports are not timed
        return task.timed(fit)(resources, requests)


class Engine:
    def __init__(self, pool: Pool, meter: Meter | None = None, at_once: int | None = None) -> None:
        """`meter` is told of all work. `at_once` limits the tasks that hold memory."""
        self.pool, self.meter = pool, meter or Meter()
        self._places = threading.Semaphore(at_once or 2**31)

    def submit(self, requests: Sequence[Request]) -> Callable[[], list[Outcome]]:
        """Starts the work. The function returned waits for it.

        Without workers, the work is done in that function, so call it only once. What the caller
        does in the meantime, such as sending trials to be written, then never waits for the work.
        """
        if isinstance(self.pool.executor, Inline):
            return lambda: self._submitted(requests)()
        return self._submitted(requests)

    def _submitted(self, requests: Sequence[Request]) -> Callable[[], list[Outcome]]:
        grids = [fitter_for(request.experiment).cut(request) for request in requests]
        tasks: dict[object, list[Request]] = defaultdict(list)
        for piece in (piece for grid in grids for row in grid for piece in row):
            shares = fitter_for(piece.experiment).converges
            key = (piece.experiment.model_dump_json(), piece.draws) if shares else id(piece)
            tasks[key].append(piece)
        announced = [(pieces, self._announce(pieces)) for pieces in tasks.values()]
        futures = [self._start(pieces, task) for pieces, task in announced]

        def wait() -> list[Outcome]:
            outcomes = {
                id(piece): outcome
                for pieces, future in zip(tasks.values(), futures, strict=True)
                for piece, outcome in zip(pieces, future.result(), strict=True)
            }
            return [
                joined([joined([outcomes[id(piece)] for piece in row], 1) for row in grid], 0)
                for grid in grids
            ]

        return wait

    def fit(self, requests: Sequence[Request]) -> list[Outcome]:
        return self.submit(requests)()

    def _announce(self, pieces: list[Request]) -> Task:
        first, fitter = pieces[0], fitter_for(pieces[0].experiment)
        settings = sum(len(fitter.trainings(piece)) for piece in pieces)
        stage = "search" if first.draws[0].purpose == "search" else "confirm"
        kind, work = work_of(fitter, stage, settings, len(first.draws))
        return self.meter.task(kind, work, fitter.epochs[-1])

    def _start(self, pieces: list[Request], task: Task) -> Future[list[Outcome]]:
        def finished(_: object) -> None:
            self._places.release()
            self.meter.finish(task)

        self._places.acquire()
        future = self.pool.call(_fit, pieces, task)
        future.add_done_callback(finished)
        return future
