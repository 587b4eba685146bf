"""The user's own module, which is known only by trying it."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from copy import deepcopy
from dataclasses import replace
from typing import TYPE_CHECKING

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.errors import BadInput
from study.regularizers.base import Ends, Scales, Setting
from study.training.geometry import Geometry, Weights
from study.training.models.base import Model
from study.usercode.code import UserCode

if TYPE_CHECKING:
    from torch import nn

    from study.training.stacked.members import Members, Stacked


class Custom(Model):
    built_in = False

    def describe(self, size: str, classes: int) -> str:
        return f"a custom model with {size}"

    def weights(self, replicate: Replicate, code: UserCode) -> Weights:
        from study.training.probe import starting_weights

        return starting_weights(self.experiment, replicate, code)

    def settled(
        self, stacked: bool | None, replicate: Callable[[], Replicate], code: UserCode
    ) -> ResolvedExperiment:
        from study.training import probe

        first = replicate()
        experiment = probe.with_start(self.experiment, first, code)
        return Custom(experiment)._with_stacking(probe.stacks(experiment, stacked, first, code))

    def started(
        self, replicate: Replicate, code: UserCode, setting: Setting
    ) -> AbstractContextManager[nn.Module]:
        from study.training.plain.building import started

        return started(self.experiment, replicate, code, setting)

    def stacked(self, members: Members, code: UserCode) -> Stacked:
        from study.training.stacked.custom import StackedModule

        with self.started(members.replicates[0], code, {}) as module:
            return StackedModule(
                members, deepcopy(module) if self.experiment.model.pretrained else module
            )

    def rates(self, geometry: Geometry | None, steps: int) -> Ends:
        training, is_pretrained = self.experiment.training, self.experiment.model.pretrained
        if training.algorithm.adaptive:
            return (5e-6, 2e-3) if is_pretrained else (1e-4, 3e-2)
        return (1e-5, 0.1) if is_pretrained else (1e-3 * (1 - training.momentum), 1)

    def decay_rates(self, reach: Ends) -> Ends:
        """Fine-tuning is short, and a strong decay would erase what was pretrained."""
        low, high = super().decay_rates(reach)
        return (
            (min(low, 0.003), max(1, high / 30))
            if self.experiment.model.pretrained
            else (low, high)
        )


class Reported(Custom):
    """Whatever the user's loop builds. Nothing is known of it, or of its optimizer, in advance."""

    def weights(self, replicate: Replicate, code: UserCode) -> Weights:
        from study.training.probe import input_spread

        spread = input_spread(self.experiment, replicate)
        return Weights(parameters=1, penalized=1, l2_norm=1, l1_norm=1, input_spread=spread)

    def settled(
        self, stacked: bool | None, replicate: Callable[[], Replicate], code: UserCode
    ) -> ResolvedExperiment:
        experiment = self.experiment
        for arm in experiment.arms:
            regularizer, given = experiment.regularizer(arm), experiment.search.ranges_of(arm)
            for name in sorted(regularizer.neutral.keys() & {"k", "radius"} - given.keys()):
                raise BadInput(
                    f"The range of {name} depends on the model that your loop builds. Give it as "
                    f"search.ranges.{name}."
                )
        return experiment

    def rates(self, geometry: Geometry | None, steps: int) -> Ends:
        return (5e-6, 2e-3) if self.experiment.model.pretrained else (1e-5, 0.1)

    def scales(self, geometry: Geometry | None, weights: Weights, reach: Ends | None) -> Scales:
        """The range of λ covers both a penalty's usual values and AdamW's."""
        return replace(super().scales(geometry, weights, reach), decay=(1e-5, 10))
