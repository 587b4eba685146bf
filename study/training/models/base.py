"""What a kind of model says about itself. Nothing here imports torch until a model is built."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from study.config.experiment import changed
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.regularizers import CONTROL
from study.regularizers.base import Ends, Scales, Setting
from study.training.geometry import Geometry, Weights
from study.usercode.code import UserCode

if TYPE_CHECKING:
    from torch import nn

    from study.training.stacked.members import Members, Stacked


@dataclass(frozen=True)
class Model(ABC):
    experiment: ResolvedExperiment

    # Each feature has a weight of its own, which can be shown and compared with exact solutions.
    has_coefficients: ClassVar[bool] = False
    # Its gradients come from formulas, its replicates stack, and its fastest stable rate is known.
    built_in: ClassVar[bool] = True

    @abstractmethod
    def describe(self, size: str, classes: int) -> str:
        """A phrase for the report. `size` counts the parameters."""

    @abstractmethod
    def weights(self, replicate: Replicate, code: UserCode) -> Weights:
        """Raises BadInput if the model cannot learn from these rows."""

    @abstractmethod
    def rates(self, geometry: Geometry | None, steps: int) -> Ends:
        """The default range of the learning rate."""

    @abstractmethod
    def stacked(self, members: Members, code: UserCode) -> Stacked: ...

    def started(
        self, replicate: Replicate, code: UserCode, setting: Setting
    ) -> AbstractContextManager[nn.Module]:
        """One module at its starting weights, for the plain fitter."""
        from study.training.stacked.members import Members

        alone = Members(self.experiment, self.experiment.regularizer(CONTROL), [{}], [replicate])
        return nullcontext(self.stacked(alone, code).module())

    def settled(
        self, stacked: bool | None, replicate: Callable[[], Replicate], code: UserCode
    ) -> ResolvedExperiment:
        """The experiment, with the settings that depend on the model. `stacked` is the user's."""
        return self._with_stacking(stacked is not False and self.experiment.can_stack)

    def _with_stacking(self, stacked: bool) -> ResolvedExperiment:
        return changed(self.experiment, training=changed(self.experiment.training, stacked=stacked))

    def scales(self, geometry: Geometry | None, weights: Weights, reach: Ends | None) -> Scales:
        """`reach` is the range of learning rate × steps, or None for an exact solution."""
        l2_norm, l1_norm = weights.l2_norm or 1, weights.l1_norm or 1
        return Scales(
            decay=(1e-6, 1.0),
            threshold=(1e-6, 0.1),
            l2_radius=(0.1 * l2_norm, 5 * l2_norm),
            l1_radius=(0.01 * l1_norm, 3 * l1_norm),
            subset=max(weights.penalized, 1),
            epochs=self.experiment.training.epochs,
            inputs=weights.input_spread,
        )

    def decay_rates(self, reach: Ends) -> Ends:
        """The default range of AdamW's λ. What counts is rate × λ × steps."""
        middle = np.sqrt(reach[0] * reach[1])
        return 0.01 / middle, 100 / middle

    def _dense_weights(self, replicate: Replicate, hidden: Sequence[int]) -> Weights:
        """The expected sizes of fully connected layers."""
        widths = (replicate.x.shape[1], *hidden, replicate.task.outputs)
        inputs, outputs = np.array(list(pairwise(widths)), float).T
        counts, init_std = inputs * outputs, self.experiment.model.init_std
        spread = (3 * inputs) ** -0.5 if init_std is None else init_std
        biases = outputs.sum() * self.experiment.training.decay_bias
        return Weights(
            parameters=int(counts.sum() + outputs.sum()),
            penalized=int(counts.sum() + biases) - len(replicate.unpenalized) * widths[-1],
            l2_norm=float(np.sqrt((counts * spread**2).sum())),
            l1_norm=float((0.8 * counts * spread).sum()),
        )
