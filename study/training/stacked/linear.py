"""The linear model."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from study.training.stacked.formulas import Formulas, Slopes, starting_layers
from study.training.stacked.members import Members
from study.training.stacked.parameters import Gradient, Parameter, Product


def _basis(members: Members, start: Tensor) -> Tensor | None:
    """Orthonormal columns [replicate, feature, direction] that the weights never leave, if few.

    SGD adds only training rows to the weights, and decay only scales them. So with far more
    features than rows, the same steps can be taken in the span of the rows and the start.
    """
    training, regularizer = members.experiment.training, members.regularizer
    first = members.replicates[0]
    hooks = regularizer.threshold, regularizer.project, regularizer.dropout, regularizer.batch
    by_feature = any(hooks) or first.unpenalized
    few = 2 * (len(first.x) + first.task.outputs) < first.x.shape[1]
    if training.algorithm.adaptive or training.decay_bias or by_feature or not few:
        return None
    rows = members.tensor([replicate.x for replicate in members.replicates])
    basis: Tensor = torch.linalg.qr(torch.cat([rows, start], 1).mT).Q
    return basis


class StackedLinear(Formulas):
    """ŷ = W·x + b. The bias is the weight of a last input that is always 1."""

    def __init__(self, members: Members) -> None:
        super().__init__(members)
        replicate = members.replicates[0]
        features, self.width = replicate.x.shape[1], replicate.task.outputs
        ((start, bias),) = starting_layers(members, (features, self.width))
        self.start, self._basis = start, _basis(members, start)
        weights = self._in_basis(start)
        inputs = weights.shape[-1]
        flags = np.append(replicate.penalized[:inputs], members.experiment.training.decay_bias)
        penalized = torch.from_numpy(np.tile(flags, self.width))
        parameter = Parameter(torch.cat([weights, bias[..., None]], -1), self.shape[1], penalized)
        self.parameters = [parameter]
        self._matrices = parameter.value.view(*self.shape, self.width, inputs + 1)
        self._rows = self._matrices.flatten(1, 2)
        self._columns = self._rows.mT
        self._never_dropped = [*replicate.unpenalized, inputs]

    def _in_basis(self, x: Tensor) -> Tensor:
        return x if self._basis is None else x @ self._basis

    @property
    def matrices(self) -> Tensor:
        """[replicate, trial, output, feature], the bias last."""
        if self._basis is None:
            return self._matrices
        weights = (self._rows[..., :-1] @ self._basis.mT).unflatten(1, (-1, self.width))
        return torch.cat([weights, self._matrices[..., -1:]], -1)

    def weights(self) -> Tensor:
        return super().weights() if self._basis is None else self.matrices[..., :-1].flatten(2)

    def module(self) -> nn.Module:
        matrix = self.matrices[0, 0]
        layer = nn.Linear(matrix.shape[1] - 1, len(matrix), device="meta")
        state = {"weight": matrix[:, :-1].clone(), "bias": matrix[:, -1].clone()}
        layer.load_state_dict(state, assign=True)
        return layer

    def prepare(self, x: Tensor) -> Tensor:
        return nn.functional.pad(self._in_basis(x), (0, 1), value=1)

    def outputs(self, x: Tensor) -> Tensor:
        # For one row both products are laid out alike, and the first is quicker.
        product = x.bmm(self._columns) if x.shape[1] == 1 else self._rows.bmm(x.mT)
        return product.view(*self.shape, self.width, -1)

    def gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        if self.dropout is not None:
            return super().gradients(x, y)
        return (Product(self.task.slopes(self.outputs(x), y.view(self.shape[0], 1, 1, -1)), x),)

    def backward(self, x: Tensor, slopes_at: Slopes) -> Sequence[Gradient]:
        rows, width = x.shape[1:]
        inputs = x.view(self.shape[0], -1, rows, width).mT
        if self.dropout is not None:
            mask = self.dropout.mask(width, rows)
            mask[:, :, self._never_dropped] = 1
            inputs = mask.mul_(inputs)
        slopes = slopes_at(self._matrices @ inputs) / rows
        return ((slopes @ inputs.mT).flatten(2),)
