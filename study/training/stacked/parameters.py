"""How a cohort's parameters and gradients are held."""

from typing import NamedTuple

import torch
from torch import Tensor


class Parameter:
    """One tensor of every member, flattened to [replicate, trial, size], and what is penalized."""

    def __init__(self, start: Tensor, trials: int, penalized: Tensor | bool) -> None:
        """`start` is [replicate, ...]: all trials of a replicate start alike."""
        self.value = start.reshape(len(start), 1, -1).repeat(1, trials, 1)
        flags = torch.as_tensor(penalized).flatten().expand(self.value.shape[-1])
        self.count = int(flags.sum())
        # A prefix is a view, where a list of positions would copy.
        self.where = (
            slice(self.count)
            if flags[: self.count].all()
            else flags.nonzero()[:, 0].to(start.device)
        )
        self.mask = (flags[:1] if self.count in (0, len(flags)) else flags).to(self.value)


def penalized_weights(parameters: list[Parameter]) -> Tensor:
    """[replicate, trial, weight]"""
    parts = [p.value[..., p.where] for p in parameters if p.count] or [parameters[0].value[..., :0]]
    return parts[0] if len(parts) == 1 else torch.cat(parts, -1)


def set_penalized_weights(parameters: list[Parameter], weights: Tensor) -> None:
    for p, part in zip(parameters, weights.split([p.count for p in parameters], -1), strict=True):
        p.value[..., p.where] = part


class Product(NamedTuple):
    """A gradient kept as two factors, so that plain SGD can add it without ever storing it.

    The gradient is slopes @ inputs/rows, for slopes [replicate, trial, output, row] and inputs
    [replicate, row, input].
    """

    slopes: Tensor
    inputs: Tensor


Gradient = Tensor | Product


def dense(gradient: Gradient) -> Tensor:
    if not isinstance(gradient, Product):
        return gradient
    slopes, inputs = gradient
    product = torch.bmm(slopes.flatten(1, 2) / inputs.shape[1], inputs)
    return product.view(*slopes.shape[:2], -1)


def add_scaled(value: Tensor, gradient: Gradient, scale: Tensor) -> None:
    """value += scale·gradient, for a scale of shape [trial, 1]."""
    if not isinstance(gradient, Product):
        value.addcmul_(gradient, scale)
        return
    slopes, inputs = gradient
    replicates, rows, width = inputs.shape
    scaled = slopes.flatten(2).mul_(scale)
    if rows == 1 and scaled.shape[2] == 1:  # a matrix product is slow for one row
        value.addcmul_(scaled, inputs)
    else:
        matrix = value.view(replicates, -1, width)
        matrix.baddbmm_(scaled.view(replicates, -1, rows), inputs, alpha=1 / rows)
