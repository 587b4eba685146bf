"""One replicate: the rows that a model trains on, and those it is scored on."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

import numpy as np

from study import seeds
from study.tasks.base import Task
from study.tasks.metrics import Metric

if TYPE_CHECKING:
    from study.data.tables.encoding import Encoder

Purpose = Literal["search", "confirm", "final"]


class Draw(NamedTuple):
    """Identifies a replicate. `outer` is the outer fold inside which a nested search runs."""

    purpose: Purpose
    number: int = 0
    outer: int | None = None
    # A value above 0 keeps the rows, and changes the starting weights, row order and dropout.
    again: int = 0

    def seed(self, study_seed: int) -> int:
        outer = () if self.outer is None else (self.outer,)
        return seeds.derived(study_seed, self.purpose, self.number, *outer)


def draws(purpose: Purpose, count: int, outer: int | None = None) -> tuple[Draw, ...]:
    return tuple(Draw(purpose, number, outer) for number in range(count))


@dataclass(frozen=True)
class Replicate:
    """The data of one fit.

    The held-out rows are validation rows in a search, and test rows in a confirmation.
    """

    x: np.ndarray  # a fitter that trains one module at a time may get `LiveRows` instead
    y: np.ndarray
    x_held: np.ndarray
    y_held: np.ndarray
    seed: int  # decides the starting weights, the row order and dropout
    task: Task
    unpenalized: tuple[int, ...] = ()  # columns that no penalty touches
    encoder: Encoder | None = None
    # The model learns (target − y_shift)/y_scale.
    y_shift: float = 0.0
    y_scale: float = 1.0
    # The positions of the training rows and of the held-out rows, cut into blocks that the
    # confidence intervals treat as independent. With a fixed test set, each of the two is cut on
    # its own. An outer fold has no training blocks. Its held-out rows are sorted into the blocks of
    # the whole table, so that a block holds the same rows in every fold.
    blocks: tuple[list[np.ndarray], list[np.ndarray]] | None = None
    metrics: tuple[Metric, ...] = ()  # what every fit is scored by, besides its loss

    @property
    def reported(self) -> tuple[Metric, ...]:
        """The metrics that a confirmation reports, besides the loss."""
        return tuple(dict.fromkeys((*self.metrics, *self.task.qualities)))

    def row_values(self, metric: Metric, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """`metric.of_rows`, for outputs and targets on the scale that the model learns."""
        if self.y_shift or self.y_scale != 1:
            outputs, y = (each * self.y_scale + self.y_shift for each in (outputs, y))
        return metric.of_rows(outputs, y)

    @property
    def penalized(self) -> np.ndarray:
        return ~np.isin(np.arange(self.x.shape[1]), self.unpenalized)
