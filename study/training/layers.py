"""The built-in models. Their gradients come from formulas and batched matrix products."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from study import seeds
from study.training.members import Dropout, Members
from study.training.parameters import Gradient, Parameter, Product


def starting_layers(members: Members, widths: Sequence[int]) -> list[tuple[Tensor, Tensor]]:
    """Each layer's weights [replicate, output, input] and bias [replicate, output]."""
    model = members.experiment.model
    streams = [seeds.stream(replicate.seed, "start") for replicate in members.replicates]
    layers = []
    for inputs, outputs in pairwise(widths):
        if model.init_std is None:  # the range that nn.Linear uses
            bound = max(inputs, 1) ** -0.5
            weights = [stream.uniform(-bound, bound, (outputs, inputs)) for stream in streams]
        else:
            weights = [stream.normal(0, model.init_std, (outputs, inputs)) for stream in streams]
        bias = [stream.normal(0, model.bias_init_std, outputs) for stream in streams]
        layers.append((members.tensor(weights), members.tensor(bias)))
    return layers


class Formulas:
    def __init__(self, members: Members) -> None:
        self.shape, self.loss, self.dropout = members.shape, members.loss, Dropout.of(members)
        self.buffers: list[Tensor] = []

    def outputs(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        return self.loss.mean(self.outputs(x), y.view(len(y), 1, 1, -1))


class Linear(Formulas):
    """ŷ = W·x + b. The bias is the weight of a last input that is always 1."""

    def __init__(self, members: Members) -> None:
        super().__init__(members)
        replicate = members.replicates[0]
        features, self.width = replicate.x.shape[1], replicate.outputs
        ((weights, bias),) = starting_layers(members, (features, self.width))
        self.start = weights
        flags = np.append(replicate.penalized, members.experiment.training.decay_bias)
        penalized = torch.from_numpy(np.tile(flags, self.width))
        parameter = Parameter(torch.cat([weights, bias[..., None]], -1), self.shape[1], penalized)
        self.parameters = [parameter]
        self.matrices = parameter.value.view(*self.shape, self.width, features + 1)
        self._never_dropped = [*replicate.exempt, features]
        self._rows = self.matrices.flatten(1, 2)

    def prepare(self, x: Tensor) -> Tensor:
        return nn.functional.pad(x, (0, 1), value=1)

    def outputs(self, x: Tensor) -> Tensor:
        return torch.bmm(self._rows, x.mT).view(*self.shape, self.width, -1)

    def gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        y = y.view(len(y), 1, 1, -1)
        if self.dropout is None:
            return (Product(self.loss.slopes(self.outputs(x), y), x),)
        mask = self.dropout.mask(x.shape[2], x.shape[1])
        mask[:, :, self._never_dropped] = 1
        inputs = mask.mul_(x.mT[:, None])
        slopes = self.loss.slopes(self.matrices @ inputs, y) / x.shape[1]
        return ((slopes @ inputs.mT).flatten(2),)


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


class Perceptron(Formulas):
    """Dense layers, with dropout on the hidden units. Activations are [member, unit, row]."""

    def __init__(self, members: Members) -> None:
        super().__init__(members)
        replicate, experiment = members.replicates[0], members.experiment
        widths = (replicate.x.shape[1], *experiment.model.widths, replicate.outputs)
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

    def prepare(self, x: Tensor) -> Tensor:
        return x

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

    def outputs(self, x: Tensor) -> Tensor:
        return self._forward(x, None)

    def gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        tape: list[tuple[Tensor, Tensor]] = []
        rows = x.shape[1]
        slopes = self.loss.slopes(self._forward(x, tape), y.view(len(y), 1, 1, -1))
        slopes = slopes.flatten(0, 1).div_(rows)
        backwards = []
        for (weights, _), (h, derivative) in zip(self.layers[:0:-1], tape[::-1], strict=True):
            backwards += [slopes.sum(-1), torch.bmm(slopes, h.mT)]
            back = weights.mT * slopes if weights.shape[1] == 1 else torch.bmm(weights.mT, slopes)
            slopes = back.mul_(derivative)
        backwards += [slopes.sum(-1), torch.bmm(slopes.view(len(x), -1, rows), x)]
        return [gradient.view(*self.shape, -1) for gradient in reversed(backwards)]

    def module(self) -> nn.Module:
        """The first member, as plain torch layers."""
        layers: list[nn.Module] = []
        for weights, bias in self.layers:
            layer = nn.Linear(weights.shape[2], weights.shape[1], device="meta")
            layer.load_state_dict({"weight": weights[0], "bias": bias[0, :, 0]}, assign=True)
            layers += [layer, self.activation.module()]
        return nn.Sequential(*layers[:-1])
