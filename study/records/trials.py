"""What a search stores."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from pydantic import BaseModel

from study.regularizers.base import Setting


class Trial(BaseModel):
    """One setting, scored on the search's replicates. A diverged trial has no scores."""

    arm: str
    number: int
    state: Literal["complete", "diverged", "pruned"]
    setting: Setting
    train_loss: float | None = None
    val_loss: float | None = None
    val_error: float | None = None  # the standard error of `val_loss`
    weight_norm: float | None = None
    l1_norm: float | None = None
    nonzeros: float | None = None
    # On the validation rows, if `search.metric` is not the loss. Lower is better.
    metric_error: float | None = None
    metric_standard_error: float | None = None
    val_accuracy: float | None = None

    @property
    def error(self) -> float:
        """The validation error, which the search minimizes."""
        error = self.val_loss if self.metric_error is None else self.metric_error
        return math.inf if error is None else error

    @property
    def standard_error(self) -> float | None:
        return self.val_error if self.metric_error is None else self.metric_standard_error

    @property
    def gap(self) -> float | None:
        if self.val_loss is None or self.train_loss is None:
            return None
        return self.val_loss - self.train_loss


@dataclass(frozen=True)
class Round:
    """One arm's finished round. It is stored at once, and a resume starts from these."""

    trials: list[Trial]
    # [trial, checkpoint, measure]: means over replicates, NaN once diverged or pruned
    curves: np.ndarray
    first_curves: np.ndarray  # [trial, checkpoint]: the first replicate's validation error
