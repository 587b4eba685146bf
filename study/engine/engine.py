"""Takes requests to train, and returns their outcomes, whatever runs them."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass

from study.engine.executors import Pool
from study.engine.requests import Request, cut
from study.engine.resources import Resources
from study.training.outcome import Outcome, joined


def _fit_all(resources: Resources, requests: Sequence[Request]) -> list[Outcome]:
    from study.engine.fitting import fit_all  # only the process that trains imports torch

    return fit_all(resources, requests)


@dataclass(frozen=True)
class Engine:
    pool: Pool
    advance: Callable[[int], None] = lambda work: None

    def submit(self, requests: Sequence[Request]) -> Callable[[], list[Outcome]]:
        """Starts the work. The function returned waits for it."""
        grids = [cut(request) for request in requests]
        tasks: dict[object, list[Request]] = defaultdict(list)
        for piece in (piece for grid in grids for row in grid for piece in row):
            shares = piece.experiment.training.exact
            tasks[(piece.experiment.model_dump_json(), piece.draws) if shares else id(piece)] += [
                piece
            ]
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

    def train(self, requests: Sequence[Request]) -> list[Outcome]:
        return self.submit(requests)()

    def _start(self, pieces: list[Request]) -> Future[list[Outcome]]:
        future = self.pool.call(_fit_all, pieces)
        future.add_done_callback(lambda _: self.advance(sum(piece.work for piece in pieces)))
        return future
