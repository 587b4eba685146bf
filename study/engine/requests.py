"""Requests to train, and how they are cut into cohorts.

Floating-point results change with a cohort's shape, so the cut follows from the experiment alone,
never from the workers, free memory or timing.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np

from study.config.experiment import Experiment
from study.data.replicate import Draw
from study.regularizers import Setting

T = TypeVar("T")
Depth = Literal["none", "weights", "all"]  # how much `Fitted` to return

# A reference that is solved like an exact arm: the training mean, or the class prior.
MEAN_PREDICTOR = "mean_predictor"

# Parameters of all members: about a megabyte, which stays in a core's cache from step to step.
COHORT_PARAMETERS = 2**18
COHORT_CELLS = 2**22  # input values of all replicates
COHORT_REPLICATES = 128
GPU_FACTOR = 64


@dataclass(frozen=True)
class Size:
    parameters: int  # of one member
    cells: int  # input values in one replicate


@dataclass(frozen=True)
class Request:
    """Train each setting on each replicate."""

    experiment: Experiment
    size: Size
    arm: str
    settings: tuple[Setting, ...]
    draws: tuple[Draw, ...]
    detail: Depth = "none"
    # Makes the loop's `Watch` for a number of trials.
    pruner: Callable[[int], Callable[[int, np.ndarray], np.ndarray]] | None = None

    @property
    def work(self) -> int:
        """A rough measure, for the progress bar."""
        return len(self.settings) * len(self.draws) * member_work(self.experiment)


def member_work(experiment: Experiment) -> int:
    return 1 if experiment.training.exact else 10 * experiment.training.epochs


def even_chunks(items: Sequence[T], most: int) -> list[tuple[T, ...]]:
    count = -(-len(items) // max(most, 1))
    bounds = [len(items) * index // count for index in range(count + 1)]
    return [tuple(items[bounds[index] : bounds[index + 1]]) for index in range(count)]


def cohort_shape(experiment: Experiment, size: Size, trials: int) -> tuple[int, int]:
    """The most trials and replicates that one cohort holds."""
    training = experiment.training
    room = 1 if training.device == "cpu" else GPU_FACTOR
    members = max(1, room * COHORT_PARAMETERS // size.parameters)
    if training.exact:  # one decomposition, or one path, serves all strengths
        members = max(members, 64)
    elif not training.stacked:
        return 1, 1
    trials = min(trials, members)
    if experiment.model.kind == "custom" or (training.exact and experiment.data.kind == "table"):
        return trials, 1
    by_data = max(1, room * COHORT_CELLS // size.cells)
    return trials, min(members // trials, by_data, COHORT_REPLICATES)


def cut(request: Request) -> list[list[Request]]:
    """The request in pieces that can run anywhere: [trials][replicates].

    With pruning a piece has all the replicates, since the first of them decides for the rest.
    """
    trials, replicates = cohort_shape(request.experiment, request.size, len(request.settings))
    draws = [request.draws] if request.pruner else even_chunks(request.draws, replicates)
    return [
        [replace(request, settings=settings, draws=part) for part in draws]
        for settings in even_chunks(request.settings, trials)
    ]
