"""The multilayer perceptron."""

from __future__ import annotations

from typing import TYPE_CHECKING

from study.data.replicate import Replicate
from study.errors import BadInput
from study.regularizers.base import Ends
from study.training.geometry import Geometry, Weights
from study.training.models.base import Model
from study.training.objections import check_arms
from study.usercode.code import UserCode

if TYPE_CHECKING:
    from study.training.stacked.members import Members, Stacked


class MLP(Model):
    def describe(self, size: str, classes: int) -> str:
        layers = len(self.experiment.model.widths)
        return f"a network with {layers} hidden layer{'s' * (layers > 1)} and {size}"

    def weights(self, replicate: Replicate, code: UserCode) -> Weights:
        if self.experiment.model.init_std == 0:
            raise BadInput(
                "An mlp cannot learn from zero weights. Set model.init_std=null, or above 0."
            )
        check_arms(self.experiment, replicate)
        return self._dense_weights(replicate, self.experiment.model.widths)

    def stacked(self, members: Members, code: UserCode) -> Stacked:
        from study.training.stacked.mlp import StackedMLP

        return StackedMLP(members)

    def rates(self, geometry: Geometry | None, steps: int) -> Ends:
        assert geometry is not None
        training = self.experiment.training
        if training.algorithm.adaptive:
            return 1e-4, 1e-1
        fastest = min(1, 5 * geometry.stable_rate(training.batch_size))
        return fastest * (1 - training.momentum) / 1e3, fastest
