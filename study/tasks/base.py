"""What a task owns: its loss, its scores, and the prediction that ignores the features.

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
    numbers: tuple[int, ...] = ()  # the user's own for the classes, if they are whole numbers

    loss_name: ClassVar[str]  # as the report calls it
    baseline: ClassVar[str | None] = None  # what the report calls the constant prediction
    curvature: ClassVar[float] = 1.0  # the loss's largest second derivative in the output
    solvable: ClassVar[bool] = False  # `study.solvers` knows this loss
    rescalable: ClassVar[bool] = False  # shifting and scaling the target only changes the units
    is_row_mean: ClassVar[bool] = False  # the loss of some rows is the mean of their own losses

    @property
    def outputs(self) -> int:
        """Two classes need one logit."""
        return self.classes if self.classes > 2 else 1

    @abstractmethod
    def module_loss(self, output: Any, target: Tensor) -> Tensor:
        """The mean loss of what a module returned for one batch."""

    @abstractmethod
    def predicted(self, output: Any, target: Tensor) -> Predicted | None:
        """None if the output's meaning is not known."""

    @abstractmethod
    def loss_line(self, output: str, target: str, width: int) -> str:
        """`module_loss` as an expression in torch, for a module with `width` outputs."""

    @property
    def has_classes(self) -> bool:
        return bool(self.classes)

    def uniform_loss(self, output: Any, target: Tensor) -> Tensor:
        """With classes: the mean of `module_loss` over every class as the target of every row."""
        each = (self.module_loss(output, 0 * target + k) for k in range(self.classes))
        return reduce(add, each) / self.classes

    def uniform_line(self, output: str, target: str, width: int) -> str:
        """`uniform_loss` as an expression in torch."""
        one = self.loss_line(output, f"torch.full_like({target}, k)", width)
        return f"sum({one} for k in range({self.classes})) / {self.classes}"

    def losses(self, predicted: Predicted) -> Tensor | None:
        """The loss of each prediction, or None if the loss is no mean of such values."""
        return None

    @property
    def qualities(self) -> tuple[Metric, ...]:
        """The metrics that a confirmation always reports. Every trial is scored by the first."""
        return (ACCURACY, AUC) if self.classes else ()

    def takes(self, metric: Metric) -> bool:
        return metric.for_classes in (None, bool(self.classes))

    def tracked(self, searched: Metric | None) -> tuple[Metric, ...]:
        """What every trial is scored by, besides its loss. The search's own metric is first."""
        return tuple(dict.fromkeys(filter(None, (searched, *self.qualities[:1]))))

    def quality_from_losses(self, loss: float, baseline: float) -> dict[str, float]:
        """Scores that follow from the mean test loss, and from that of the constant prediction."""
        return {}


class BuiltInTask(Task):
    """A task whose loss is a mean over rows, and which built-in models can learn."""

    is_row_mean = True

    @abstractmethod
    def row_losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """[..., row]"""

    @abstractmethod
    def mean_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        """[...]"""

    @abstractmethod
    def slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Each row's derivative of the loss in its outputs. It may overwrite `outputs`."""

    def uniform_slopes(self, outputs: Tensor) -> Tensor:
        """With classes: `slopes` for the target in which all classes are equal."""
        raise NotImplementedError

    @abstractmethod
    def constant(self, y: np.ndarray) -> np.ndarray:
        """The best outputs that ignore the features: [output]."""

    def module_loss(self, output: Any, target: Tensor) -> Tensor:
        outputs, y, _ = self.predicted(output, target)
        return self.mean_loss(outputs, y[None])

    def predicted(self, output: Any, target: Tensor) -> Predicted:
        return Predicted(self.columns(output, len(target)), target.reshape(-1))

    def losses(self, predicted: Predicted) -> Tensor:
        return self.mean_loss(predicted.outputs.mT[..., None], predicted.y[:, None, None])

    def columns(self, output: Any, rows: int) -> Tensor:
        """What a module returned, as [output, row]."""
        allowed = (1, 2) if self.classes == 2 else (self.outputs,)
        shape = getattr(output, "shape", None)
        if rows == 1 and shape is not None:  # it may have squeezed the row away
            shape = (1, *shape)
        if not (shape and shape[0] == rows and output.numel() // rows in allowed):
            got = type(output).__name__ if shape is None else tuple(output.shape)
            raise BadInput(
                f"For {rows} rows the model returned {got}, but this task needs a tensor of shape "
                f"({rows}, {allowed[-1]}). For other outputs, give your own model.loss."
            )
        columns: Tensor = output.reshape(rows, -1).mT
        return columns
