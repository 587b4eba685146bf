"""An arm as it is searched: how it is fitted, and what may be tuned."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw
from study.engine.fitters import fitter_for
from study.engine.fitters.base import Fitter
from study.engine.requests import Request, Size, Wanted
from study.records.measure import Measure
from study.regularizers.base import Ends, Regularizer, Setting
from study.search.ranges import Space
from study.tasks.metrics import Metric


@dataclass(frozen=True)
class Arm:
    """An arm with its search space.

    A reference, such as exact ridge, is an `Arm` too. Its `experiment` often differs from the
    study's.
    """

    experiment: ResolvedExperiment
    size: Size
    name: str
    space: Space  # where its search starts
    measure: Measure
    metrics: tuple[Metric, ...]  # what each trial is scored by, besides its loss
    steps: int = 0  # of gradient descent, in one fit of the search
    # How far each range may extend itself. A range that the user set is not among them.
    limits: Mapping[str, Ends] = field(default_factory=dict)
    validation_rows: int = 1  # in all replicates of the search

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
