"""A request to fit some settings on some replicates."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, TypeVar

import numpy as np

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw
from study.regularizers.base import Setting

T = TypeVar("T")
# What to return of each fitted model: nothing, the model itself, or its further scores.
Wanted = Literal["losses", "model", "scores"]

# A reference that is solved like an exact arm: the training mean, or the class prior.
MEAN_PREDICTOR = "mean_predictor"


@dataclass(frozen=True)
class Size:
    parameters: int  # of one model
    cells: int  # input values in one replicate


@dataclass(frozen=True)
class Request:
    experiment: ResolvedExperiment
    size: Size
    arm: str
    settings: tuple[Setting, ...]
    draws: tuple[Draw, ...]
    wanted: Wanted = "losses"
    # Makes the loop's `Watch` for a number of trials.
    pruner: Callable[[int], Callable[[int, np.ndarray], np.ndarray]] | None = None


def even_chunks(items: Sequence[T], most: int) -> list[tuple[T, ...]]:
    count = -(-len(items) // max(most, 1))
    bounds = [len(items) * index // count for index in range(count + 1)]
    return [tuple(items[bounds[index] : bounds[index + 1]]) for index in range(count)]
