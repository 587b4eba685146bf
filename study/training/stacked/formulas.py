"""What the built-in models share. Their gradients come from formulas, not from autograd."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Tensor

from study import seeds
from study.regularizers.base import TrainingBatch
from study.tasks.base import BuiltInTask
from study.training.stacked.members import Dropout, Members, Stacked
from study.training.stacked.parameters import Gradient

# From the outputs [replicate, trial, output, row], each row's derivative of the loss in them.
Slopes = Callable[[Tensor], Tensor]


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
        self.streams = self.dropout.streams if self.dropout else ()

    @abstractmethod
    def backward(self, x: Tensor, slopes_at: Slopes) -> Sequence[Gradient]:
        """`x` is [replicate, row, input], or [member, row, input] if the trials' inputs differ."""

    def gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        return self.backward(x, lambda outputs: self.task.slopes(outputs, y.view(len(y), 1, 1, -1)))

    def changed_gradients(self, batch: TrainingBatch, y: Tensor) -> Sequence[Gradient]:
        def slopes(outputs: Tensor) -> Tensor:
            total = outputs.new_zeros(outputs.shape)
            if batch.uniform is not None:
                total.addcmul_(self.task.uniform_slopes(outputs), batch.uniform[..., None, None])
            for share, rows in batch.targets:
                own = self.task.slopes(outputs.clone(), y.gather(1, rows)[:, None, None])
                total.addcmul_(own, share[..., None, None])
            return total

        return self.backward(self.prepare(batch.inputs[0].flatten(0, 1)), slopes)

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        return self.task.mean_loss(self.outputs(x), y.view(len(y), 1, 1, -1))
