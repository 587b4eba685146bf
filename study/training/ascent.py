"""Takes the gradient a short way uphill from the weights, for one module or a whole cohort."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

_TINY = 1e-12  # keeps a gradient of zero from being divided by its length


@contextmanager
def _rewound(streams: Sequence[np.random.Generator], device: torch.device) -> Iterator[None]:
    """The random numbers that are drawn inside are drawn again afterwards."""
    states = [stream.bit_generator.state for stream in streams]
    with torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type):
        yield
    for stream, state in zip(streams, states, strict=True):
        stream.bit_generator.state = state


@dataclass(frozen=True)
class Ascent:
    """The gradient at w + ρ·g/‖g‖, where g is the gradient at w.

    Both passes get the same dropout masks. Only the first pass updates the buffers, so that the
    statistics of batch norm are those of w.
    """

    values: Sequence[Tensor]  # every parameter that trains
    buffers: Sequence[Tensor]
    streams: Sequence[np.random.Generator]  # of the dropout arm
    radius: Tensor | float  # in a cohort, [trial, 1], and each value is [replicate, trial, size]

    def _length(self, gradients: list[Tensor]) -> Tensor:
        if not isinstance(self.radius, Tensor):
            return torch.nn.utils.get_total_norm(gradients)
        length: Tensor = torch.stack([g.norm(dim=-1, keepdim=True) for g in gradients]).norm(dim=0)
        return length

    def gradients(self, take: Callable[[], list[Tensor]]) -> list[Tensor]:
        """`take` gives the gradient of each value, on the same batch each time."""
        with _rewound(self.streams, self.values[0].device):
            first = take()
        state = [*self.values, *self.buffers]
        saved = [tensor.clone() for tensor in state]
        scale = self.radius / (self._length(first) + _TINY)
        for value, gradient in zip(self.values, first, strict=True):
            value.addcmul_(gradient, scale)
        second = take()
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)
        return second
