"""What the built-in models share. Their gradients come from formulas, not from autograd."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Tensor

from study import seeds
from study.tasks.base import BuiltInTask
from study.training.stacked.members import Dropout, Members, Stacked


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


class Formulas(Stacked):
    def __init__(self, members: Members) -> None:
        assert isinstance(members.task, BuiltInTask)
        self.shape, self.task, self.dropout = members.shape, members.task, Dropout.of(members)
        self.buffers: list[Tensor] = []

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        return self.task.mean_loss(self.outputs(x), y.view(len(y), 1, 1, -1))
