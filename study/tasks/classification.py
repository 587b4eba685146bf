"""Classes, with the loss −log P(y). Two classes share one logit, or each class has its own."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from study.tasks.base import BuiltInTask

if TYPE_CHECKING:
    from torch import Tensor


class Classification(BuiltInTask):
    loss_name = "the mean cross-entropy"
    baseline = "predicting the class prior"
    solvable = True

    @property
    def curvature(self) -> float:  # type: ignore[override]
        return 0.25 if self.classes == 2 else 0.5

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

    def constant(self, y: np.ndarray) -> np.ndarray:
        # A class that a fold lacks counts as half a row, so that its loss is finite.
        logits = np.log(np.bincount(y, minlength=self.classes).clip(0.5))
        return np.diff(logits) if self.classes == 2 else np.asarray(logits)
