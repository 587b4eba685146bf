"""Takes requests to fit, and returns their outcomes, whatever runs them."""

import threading
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future

from study.engine.executors import Pool
from study.engine.fitters import fitter_for
from study.engine.requests import Request
from study.engine.resources import Resources
from study.training.outcome import Outcome, joined
from study.usercode.failures import while_fitting


def _fit(resources: Resources, requests: Sequence[Request]) -> list[Outcome]:
    with while_fitting():
        return fitter_for(requests[0].experiment).load()(resources, requests)


class Engine:
    def __init__(
        self,
        pool: Pool,
        advance: Callable[[int], None] = lambda work: None,
        at_once: int | None = None,
    ) -> None:
        """`advance` is told of finished work. `at_once` limits the tasks that hold memory."""
        self.pool, self.advance = pool, advance
        self._places = threading.Semaphore(at_once or 2**31)

    def submit(self, requests: Sequence[Request]) -> Callable[[], list[Outcome]]:
        """Starts the work. The function returned waits for it."""
        grids = [fitter_for(request.experiment).cut(request) for request in requests]
        tasks: dict[object, list[Request]] = defaultdict(list)
        for piece in (piece for grid in grids for row in grid for piece in row):
            shares = fitter_for(piece.experiment).converges
            key = (piece.experiment.model_dump_json(), piece.draws) if shares else id(piece)
            tasks[key].append(piece)
        futures = [self._start(pieces) for pieces in tasks.values()]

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

    def _start(self, pieces: list[Request]) -> Future[list[Outcome]]:
        def finished(_: object) -> None:
            self._places.release()
            fits = sum(len(piece.settings) * len(piece.draws) for piece in pieces)
            self.advance(fits * fitter_for(pieces[0].experiment).work)

        self._places.acquire()
        future = self.pool.call(_fit, pieces)
        future.add_done_callback(finished)
        return future
