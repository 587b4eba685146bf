"""An arm as it is searched: how it is fitted, and what may be tuned."""

from collections.abc import Sequence
from dataclasses import dataclass

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw
from study.engine.fitters import fitter_for
from study.engine.fitters.base import Fitter
from study.engine.requests import Request, Size, Wanted
from study.regularizers.base import Regularizer, Setting
from study.search.ranges import Space


@dataclass(frozen=True)
class Arm:
    """A reference is an arm too, often of another experiment than the study's."""

    experiment: ResolvedExperiment
    size: Size
    name: str
    space: Space
    steps: int = 0  # of gradient descent, in one fit of the search

    @property
    def regularizer(self) -> Regularizer:
        return self.experiment.regularizer(self.name)

    @property
    def fitter(self) -> Fitter:
        return fitter_for(self.experiment)

    def request(
        self, settings: Sequence[Setting], replicates: Sequence[Draw], wanted: Wanted = "losses"
    ) -> Request:
        return Request(
            self.experiment, self.size, self.name, tuple(settings), tuple(replicates), wanted
        )
