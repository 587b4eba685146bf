"""The multilayer perceptron, by batched matrix products."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from study.training.stacked.formulas import Formulas, Slopes, starting_layers
from study.training.stacked.members import Members
from study.training.stacked.parameters import Gradient, Parameter


class Activation(NamedTuple):
    module: type[nn.Module]
    apply: Callable[[Tensor], Tensor]
    # The derivative, from the input and the output. Only GELU keeps its input.
    derivative: Callable[[Tensor, Tensor], Tensor]


def _gelu_derivative(z: Tensor, _: Tensor) -> Tensor:
    """Φ(z) + z·φ(z)"""
    cumulative: Tensor = torch.special.ndtr(z)
    return cumulative + z * (-z.square() / 2).exp() / math.sqrt(2 * math.pi)


ACTIVATIONS = {
    "relu": Activation(nn.ReLU, torch.relu_, lambda _, h: h.sign()),
    "tanh": Activation(nn.Tanh, torch.tanh_, lambda _, h: 1 - h.square()),
    "gelu": Activation(nn.GELU, nn.functional.gelu, _gelu_derivative),
}


class StackedMLP(Formulas):
    """Dense layers, with dropout on the hidden units. Activations are [member, unit, row]."""

    def __init__(self, members: Members) -> None:
        super().__init__(members)
        replicate, experiment = members.replicates[0], members.experiment
        widths = (replicate.x.shape[1], *experiment.model.widths, replicate.task.outputs)
        self.width = sum(widths[1:])
        self.activation = ACTIVATIONS[experiment.model.activation]
        self.parameters, self.layers = [], []
        for start in starting_layers(members, widths):
            weights = Parameter(start[0], self.shape[1], True)
            bias = Parameter(start[1], self.shape[1], experiment.training.decay_bias)
            self.parameters += [weights, bias]
            outputs, inputs = start[0].shape[1:]
            self.layers.append(
                (weights.value.view(-1, outputs, inputs), bias.value.view(-1, outputs, 1))
            )
        # Reused, since a wide layer's gradient takes longer to allocate than to compute.
        self._gradients = [torch.empty_like(p.value) for p in self.parameters]

    def _forward(self, x: Tensor, tape: list[tuple[Tensor, Tensor]] | None) -> Tensor:
        """In training mode, `tape` gets each hidden layer's output and derivative."""
        replicates, rows, inputs = x.shape
        weights, bias = self.layers[0]
        # A replicate's trials share their inputs, so their first layers are one product.
        z = (
            torch.bmm(weights.view(replicates, -1, inputs), x.mT)
            .view(len(bias), -1, rows)
            .add_(bias)
        )
        for weights, bias in self.layers[1:]:
            h = self.activation.apply(z)
            if tape is not None:
                derivative = self.activation.derivative(z, h)
                if self.dropout is not None:
                    mask = self.dropout.mask(*h.shape[1:]).flatten(0, 1)
                    h, derivative = h.mul_(mask), derivative.mul_(mask)
                tape.append((h, derivative))
            z = torch.bmm(weights, h).add_(bias)
        return z.view(*self.shape, -1, rows)

    def layer_norms(self) -> dict[str, Tensor]:
        weights = enumerate(self.parameters[::2], 1)
        return {f"layer {number}": each.value.norm(dim=-1) for number, each in weights}

    def outputs(self, x: Tensor) -> Tensor:
        return self._forward(x, None)

    def backward(self, x: Tensor, slopes_at: Slopes) -> Sequence[Gradient]:
        tape: list[tuple[Tensor, Tensor]] = []
        rows = x.shape[1]
        slopes = slopes_at(self._forward(x, tape)).flatten(0, 1).div_(rows)
        for depth in reversed(range(len(self.layers))):
            weights, (of_weights, of_bias) = self.layers[depth][0], self._gradients[2 * depth :][:2]
            torch.sum(slopes, -1, out=of_bias.flatten(0, 1))
            if depth == 0:
                torch.bmm(
                    slopes.view(len(x), -1, rows), x, out=of_weights.view(len(x), -1, x.shape[2])
                )
                break
            h, derivative = tape[depth - 1]
            torch.bmm(slopes, h.mT, out=of_weights.view(weights.shape))
            back = weights.mT * slopes if weights.shape[1] == 1 else torch.bmm(weights.mT, slopes)
            slopes = back.mul_(derivative)
        return self._gradients

    def module(self) -> nn.Module:
        """The first member, as plain torch layers."""
        layers: list[nn.Module] = []
        for weights, bias in self.layers:
            layer = nn.Linear(weights.shape[2], weights.shape[1], device="meta")
            layer.load_state_dict({"weight": weights[0], "bias": bias[0, :, 0]}, assign=True)
            layers += [layer, self.activation.module()]
        return nn.Sequential(*layers[:-1])
