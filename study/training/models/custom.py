"""The user's own module, which is known only by trying it."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

from study.data.replicate import Replicate
from study.regularizers.base import Ends
from study.training.geometry import Geometry, Weights
from study.training.models.base import Model
from study.usercode.code import UserCode

if TYPE_CHECKING:
    from study.training.stacked.members import Members, Stacked


class Custom(Model):
    built_in = False

    def describe(self, size: str, classes: int) -> str:
        return f"a custom model with {size}"

    def weights(self, replicate: Replicate, code: UserCode) -> Weights:
        from study.training.probe import starting_weights

        return starting_weights(self.experiment, replicate, code)

    def stacks(
        self, asked: bool | None, replicate: Callable[[], Replicate], code: UserCode
    ) -> bool:
        from study.training.probe import stacks

        return stacks(self.experiment, asked, replicate(), code)

    def stacked(self, members: Members, code: UserCode) -> Stacked:
        from study.training.stacked.custom import StackedModule

        return StackedModule(members, code)

    def rates(self, geometry: Geometry | None, steps: int) -> Ends:
        training = self.experiment.training
        return (1e-4, 3e-2) if training.algorithm.adaptive else (1e-3 * (1 - training.momentum), 1)
