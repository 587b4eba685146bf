"""A task defines the loss, the metrics, and the constant prediction that serves as a baseline.

Outputs are [..., output, row], and targets broadcast against them. Tasks import torch only when
they are handed a tensor, so that exact solutions and reports never do.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np

from study.errors import BadInput
from study.tasks.metrics import ACCURACY, AUC, Metric

if TYPE_CHECKING:
    from torch import Tensor


class Predicted(NamedTuple):
    """One batch as a flat list of predictions: one for each row, or one for each token."""

    outputs: Tensor  # [output, prediction]
    y: Tensor  # [prediction]
    rows: Tensor | None = None  # the row of each prediction, if rows have several


@dataclass(frozen=True)
class Task(ABC):
    classes: int = 0  # 0 if the target is a quantity
    # The user's own numbers for the classes, if the labels are whole numbers.
    numbers: tuple[int, ...] = ()

    loss_name: ClassVar[str]  # what the report calls the loss
    baseline: ClassVar[str | None] = None  # what the report calls the constant prediction
    curvature: ClassVar[float] = 1.0  # the loss's largest second derivative in the output
    solvable: ClassVar[bool] = False  # `study.solvers` knows this loss
    rescalable: ClassVar[bool] = False  # shifting and scaling the target only changes the units
    is_row_mean: ClassVar[bool] = False  # the loss of some rows is the mean of their own losses

    @property
    def outputs(self) -> int:
        """The number of outputs that a model needs. Two classes need only one logit."""
        return self.classes if self.classes > 2 else 1

    @abstractmethod
    def module_loss(self, output: Any, target: Tensor) -> Tensor:
        """The mean loss of what a module returned for one batch."""

    @abstractmethod
    def predicted(self, output: Any, target: Tensor) -> Predicted | None:
        """The batch as a flat list of predictions. None if the output's meaning is not known."""

    @abstractmethod
    def loss_line(self, output: str, target: str, width: int) -> str:
        """`module_loss` as an expression in torch, for a module with `width` outputs."""

    @property
    def has_classes(self) -> bool:
        return bool(self.classes)

    def uniform_loss(self, output: Any, target: Tensor) -> Tensor:
        """`module_loss` averaged over the classes, each taken in turn as every row's target."""
        each = (self.module_loss(output, 0 * target + k) for k in range(self.classes))
        return reduce(add, each) / self.classes

    def uniform_line(self, output: str, target: str, width: int) -> str:
        """`uniform_loss` as an expression in torch."""
        one = self.loss_line(output, f"torch.full_like({target}, k)", width)
        return f"sum({one} for k in range({self.classes})) / {self.classes}"

    def losses(self, predicted: Predicted) -> Tensor | None:
        """The loss of each prediction. None if the loss is not a mean of such values."""
        return None

    @property
    def qualities(self) -> tuple[Metric, ...]:
        """The metrics that a confirmation always reports. The first also scores every trial."""
        return (ACCURACY, AUC) if self.classes else ()

    def takes(self, metric: Metric) -> bool:
        return metric.for_classes in (None, bool(self.classes))

    def tracked(self, searched: Metric | None) -> tuple[Metric, ...]:
        """The metrics that score every trial besides its loss. The search's metric is first."""
        return tuple(dict.fromkeys(filter(None, (searched, *self.qualities[:1]))))

    def quality_from_losses(self, loss: float, baseline: float) -> dict[str, float]:
        """Scores that follow from the mean test loss, and from that of the constant prediction."""
        return {}


class BuiltInTask(Task):
    """A task whose loss is a mean over rows, and which built-in models can learn."""

    is_row_mean = True

    @abstractmethod
    def row_losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The loss of each row: [..., row]."""

    @abstractmethod
    def mean_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The mean loss over the rows, for each model: [...]."""

    @abstractmethod
    def slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The gradient of each row's loss with respect to its outputs. May overwrite `outputs`."""

    def uniform_slopes(self, outputs: Tensor) -> Tensor:
        """`slopes` for a target that gives all classes the same probability."""
        raise NotImplementedError

    @abstractmethod
    def constant(self, y: np.ndarray) -> np.ndarray:
        """The best constant prediction for these targets: [output]."""

    def module_loss(self, output: Any, target: Tensor) -> Tensor:
        outputs, y, _ = self.predicted(output, target)
        return self.mean_loss(outputs, y[None])

    def predicted(self, output: Any, target: Tensor) -> Predicted:
        return Predicted(self.columns(output, len(target)), target.reshape(-1))

    def losses(self, predicted: Predicted) -> Tensor:
        return self.mean_loss(predicted.outputs.mT[..., None], predicted.y[:, None, None])

    def columns(self, output: Any, rows: int) -> Tensor:
        """Checks the shape of what a module returned, and reshapes it to [output, row]."""
        allowed = (1, 2) if self.classes == 2 else (self.outputs,)
        shape = getattr(output, "shape", None)
        if rows == 1 and shape is not None:  # `squeeze()` may have removed the row dimension
            shape = (1, *shape)
        if not (shape and shape[0] == rows and output.numel() // rows in allowed):
            got = type(output).__name__ if shape is None else tuple(output.shape)
            raise BadInput(
                f"For {rows} rows the model returned {got}, but this task needs a tensor of shape "
                f"({rows}, {allowed[-1]}). For other outputs, give your own model.loss."
            )
        columns: Tensor = output.reshape(rows, -1).mT
        return columns
