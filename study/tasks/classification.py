"""Classification, with the loss −log P(y).

Each class has its own logit, except that two classes may share a single logit.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from study.tasks.base import BuiltInTask, Predicted

if TYPE_CHECKING:
    from torch import Tensor


class Classification(BuiltInTask):
    loss_name = "the mean cross-entropy"
    baseline = "predicting the class prior"
    solvable = True

    @property
    def curvature(self) -> float:  # type: ignore[override]
        return 0.25 if self.classes == 2 else 0.5

    def predicted(self, output: Any, target: Tensor) -> Predicted:
        """The batch as predictions. The module may have outputs for classes that the data lacks."""
        shape, numbers = list(getattr(output, "shape", [])), self.numbers
        is_wider = len(shape) == 2 and shape[1] > self.classes and shape[0] == len(target)
        if is_wider and numbers and numbers[0] >= 0 and numbers[-1] < shape[1]:
            return Predicted(output.mT, target.new_tensor(numbers)[target.reshape(-1)])
        return super().predicted(output, target)

    def loss_line(self, output: str, target: str, width: int) -> str:
        if width == self.classes and self.numbers not in ((), tuple(range(width))):
            target = f"torch.searchsorted({target}.new_tensor({list(self.numbers)}), {target})"
        if width == 1:
            positive = self.numbers[1] if self.numbers else 1
            pair = f"{output}.reshape(-1), ({target}.reshape(-1) == {positive}).float()"
            return f"F.binary_cross_entropy_with_logits({pair})"
        return f"F.cross_entropy({output}, {target})"

    def uniform_loss(self, output: Any, target: Tensor) -> Tensor:
        outputs = self.predicted(output, target).outputs
        if len(outputs) == 1:
            return super().uniform_loss(output, target)
        return -outputs.log_softmax(0).mean()

    def uniform_line(self, output: str, target: str, width: int) -> str:
        if width == 1:
            return f"(F.softplus({output}) - {output} / 2).mean()"
        return f"-{output}.log_softmax(1).mean()"

    def row_losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        if outputs.shape[-2] == 1:
            return np.asarray(np.logaddexp(0, outputs[..., 0, :] * (1 - 2 * y)))
        shifted = outputs - outputs.max(-2, keepdims=True)
        return np.asarray(np.log(np.exp(shifted).sum(-2)) - shifted[..., y, np.arange(len(y))])

    def mean_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        from torch.nn.functional import softplus

        if outputs.shape[-2] == 1:
            return softplus(outputs * (1 - 2 * y), threshold=40).mean((-2, -1))
        return -outputs.log_softmax(-2).take_along_dim(y, -2).mean((-2, -1))

    def slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        import torch

        if outputs.shape[-2] == 1:
            return outputs.sigmoid_().sub_(y)
        labels = torch.arange(outputs.shape[-2], device=y.device)[:, None]
        return outputs.softmax(-2).sub_((labels == y).to(outputs.dtype))

    def uniform_slopes(self, outputs: Tensor) -> Tensor:
        probabilities = outputs.sigmoid() if outputs.shape[-2] == 1 else outputs.softmax(-2)
        return probabilities.sub_(1 / self.classes)

    def constant(self, y: np.ndarray) -> np.ndarray:
        # A class that a fold lacks counts as half a row, so that its loss is finite.
        logits = np.log(np.bincount(y, minlength=self.classes).clip(0.5))
        return np.diff(logits) if self.classes == 2 else np.asarray(logits)
