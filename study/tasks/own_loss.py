"""The task of a study whose loss is the user's own function."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from study.errors import BadInput
from study.tasks.base import Predicted, Task
from study.tasks.classification import Classification
from study.tasks.regression import Regression

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class OwnLoss(Task):
    function: Callable[..., Any] | None = None  # None in a report, which needs no code

    loss_name = "your own loss"

    def module_loss(self, output: Any, target: Tensor) -> Tensor:
        assert self.function is not None
        loss: Tensor = self.function(*aligned(output, target))
        return loss.mean()

    def predicted(self, output: Any, target: Tensor) -> Predicted | None:
        """The batch as predictions, if the outputs' meaning is known.

        A single score for two classes may be a logit or a probability. It is taken for a logit
        only if the name of the loss says so.
        """
        if target.numel() != len(target):
            return None
        task = (Classification if self.classes else Regression)(self.classes, self.numbers)
        try:
            predicted = task.predicted(output, target)
        except BadInput:
            return None
        name = getattr(self.function, "__name__", type(self.function).__name__)
        is_clear = not self.classes or len(predicted.outputs) > 1 or takes_logits(name)
        return predicted if is_clear else None

    def loss_line(self, output: str, target: str, width: int) -> str:
        if width == 1:
            output, target = f"{output}.reshape({target}.shape)", f"{target}.float()"
        return f"your_loss({output}, {target}).mean()"


def takes_logits(name: str) -> bool:
    """Whether a loss of this name is one of torch's binary cross-entropies on logits."""
    return "withlogits" in name.lower().replace("_", "")


def aligned(output: Any, target: Tensor) -> tuple[Any, Tensor]:
    """The output and the target, prepared for a function of the user's.

    The target is copied, because that function may change it in place. If both have equally many
    values, they get the same shape, since (n, 1) against (n,) would broadcast to (n, n).
    """
    if hasattr(output, "numel") and output.numel() == target.numel():
        return output.reshape(target.shape), target.to(output.dtype, copy=True)
    return output, target.clone()
