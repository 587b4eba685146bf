"""Losses of outputs [replicate, trial, output, row] against targets [replicate, 1, 1, row]."""

from typing import Protocol

import torch
from torch import Tensor
from torch.nn import functional


class Loss(Protocol):
    def mean(self, outputs: Tensor, y: Tensor) -> Tensor:
        """The mean over rows: [replicate, trial]."""

    def slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        """Each row's derivative with respect to its outputs. It may overwrite `outputs`."""


class Squared:
    """½(ŷ − y)²"""

    def mean(self, outputs: Tensor, y: Tensor) -> Tensor:
        return (outputs - y).square().sum((-2, -1)) / (2 * y.shape[-1])

    def slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        return outputs.sub_(y)


class LogLoss:
    """−log P(y), from one logit for two classes, or from one logit for each class."""

    def mean(self, outputs: Tensor, y: Tensor) -> Tensor:
        if outputs.shape[-2] == 1:
            return functional.softplus(outputs * (1 - 2 * y), threshold=40).mean((-2, -1))
        return -outputs.log_softmax(-2).take_along_dim(y, -2).mean((-2, -1))

    def slopes(self, outputs: Tensor, y: Tensor) -> Tensor:
        if outputs.shape[-2] == 1:
            return outputs.sigmoid_().sub_(y)
        labels = torch.arange(outputs.shape[-2], device=y.device)[:, None]
        return outputs.softmax(-2).sub_((labels == y).to(outputs.dtype))
