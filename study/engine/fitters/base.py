"""A fitter takes requests and returns their outcomes.

Floating-point results change with a cohort's shape. So that shape follows from the experiment
alone, never from the workers, free memory or timing.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import itemgetter
from typing import ClassVar

from study.config.resolved import ResolvedExperiment
from study.engine.requests import Request, Size, even_chunks
from study.engine.resources import Resources
from study.records import Design
from study.regularizers.base import Ends, Regularizer, Setting
from study.training.geometry import Geometry
from study.training.outcome import Outcome

Fit = Callable[[Resources, Sequence[Request]], list[Outcome]]

# The most parameters in a cohort, over all its members. They take about a megabyte, which stays in
# a core's cache from step to step.
COHORT_PARAMETERS = 2**18
COHORT_CELLS = 2**22  # input values of all replicates
COHORT_REPLICATES = 128
MOST_SHARED = 4  # trials in one training. Each weight average needs a copy of the weights.


@dataclass(frozen=True)
class Fitter(ABC):
    experiment: ResolvedExperiment

    # It solves to convergence. So it has no learning rate and no curves, and requests for the
    # same replicates share their work.
    converges: ClassVar[bool] = False
    # How many copies of its parameters a member holds at most, counted generously.
    copies: ClassVar[int]

    @staticmethod
    @abstractmethod
    def load() -> Fit:
        """Imports the code that fits. Only the processes that fit need it."""

    @property
    @abstractmethod
    def epochs(self) -> list[int]:
        """The epochs after which a model is scored."""

    @property
    @abstractmethod
    def work(self) -> int:
        """A rough measure of one fit, for the progress bar."""

    @property
    @abstractmethod
    def description(self) -> str:
        """A phrase for the report."""

    @abstractmethod
    def steps(self, rows: int) -> int: ...

    @abstractmethod
    def rates(self, geometry: Geometry | None, rows: int) -> Ends | None:
        """The default range of the learning rate, if there is one."""

    @abstractmethod
    def cohort_shape(self, size: Size, trials: int) -> tuple[int, int]:
        """The most trials and replicates that one cohort holds."""

    @abstractmethod
    def torch_lines(self, design: Design, regularizer: Regularizer, setting: Setting) -> str:
        """Code that repeats the fit."""

    def shares_training(self, regularizer: Regularizer) -> bool:
        """Whether one training can score this arm's strengths at one learning rate."""
        return False

    def trainings(self, request: Request) -> list[tuple[Setting, ...]]:
        """The request's settings, with the neighbours that can share a training grouped."""
        can_share = (
            request.wanted == "losses" and not request.pruner and "lr" in request.settings[0]
        )
        if not (can_share and self.shares_training(self.experiment.regularizer(request.arm))):
            return [(setting,) for setting in request.settings]
        groups = (list(group) for _, group in groupby(request.settings, itemgetter("lr")))
        return [chunk for group in groups for chunk in even_chunks(group, MOST_SHARED)]

    def cut(self, request: Request) -> list[list[Request]]:
        """Cuts the request into pieces that can run on any worker: [trials][replicates].

        With pruning, a piece has all of a trial's replicates, since the first one decides whether
        the others stop.
        """
        trials, replicates = self.cohort_shape(request.size, len(request.settings))
        draws = [request.draws] if request.pruner else even_chunks(request.draws, replicates)
        if len(groups := self.trainings(request)) == len(request.settings):
            groups = even_chunks(request.settings, trials)
        return [[replace(request, settings=own, draws=part) for part in draws] for own in groups]


def filled(members: int, size: Size, trials: int, room: int = 1) -> tuple[int, int]:
    """The shape of a cohort with at most `members` models.

    It takes as many trials as fit, and then as many replicates as still fit.
    """
    trials = min(trials, members)
    by_data = max(1, room * COHORT_CELLS // max(size.cells, 1))
    return trials, min(members // trials, by_data, COHORT_REPLICATES)
