"""Regression, with the loss ½(ŷ − y)²."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from study.tasks.base import BuiltInTask

if TYPE_CHECKING:
    from torch import Tensor


class Regression(BuiltInTask):
    loss_name = "half the mean squared error"
    baseline = "predicting the mean"
    solvable = rescalable = True

    def loss_line(self, output: str, target: str, width: int) -> str:
        return f"F.mse_loss({output}.reshape(-1), {target}.reshape(-1)) / 2"

    def row_losses(self, outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        return np.asarray(np.square(outputs[..., 0, :] - y) / 2)

    def mean_loss(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs - y).square().sum((-2, -1)) / (2 * y.shape[-1])

    def slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        return outputs.sub_(y)

    def constant(self, y: np.ndarray) -> np.ndarray:
        return np.array([y.mean()])

    def quality_from_losses(self, loss: float, baseline: float) -> dict[str, float]:
        return {"rmse": (2 * loss) ** 0.5, "r2": 1 - loss / baseline if baseline else 0}
