"""The linear model, whose ranges follow from the data's geometry."""

from __future__ import annotations

from typing import TYPE_CHECKING

from study.data.replicate import Replicate
from study.regularizers.base import Ends, Scales
from study.training.geometry import Geometry, Weights
from study.training.models.base import Model
from study.training.objections import check_arms
from study.usercode.code import UserCode

if TYPE_CHECKING:
    from study.training.stacked.members import Members, Stacked


class Linear(Model):
    has_coefficients = True

    def describe(self, size: str, classes: int) -> str:
        return f"a {'logistic' if classes else 'linear'} model with {size}"

    def weights(self, replicate: Replicate, code: UserCode) -> Weights:
        check_arms(self.experiment, replicate)
        return self._dense_weights(replicate, ())

    def stacked(self, members: Members, code: UserCode) -> Stacked:
        from study.training.stacked.linear import StackedLinear

        return StackedLinear(members)

    def rates(self, geometry: Geometry | None, steps: int) -> Ends:
        assert geometry is not None
        training, norm = self.experiment.training, geometry.full_norm
        if training.algorithm.adaptive:
            return 0.03 * norm / steps, 0.3 * max(norm, self.experiment.model.init_std or 0)
        # From a rate that barely learns the strongest direction, to just past stability.
        stable = geometry.stable_rate(training.batch_size)
        slowest = min(1 / (steps * geometry.largest_eigenvalue), stable / 30)
        return slowest * (1 - training.momentum), 1.25 * stable

    def scales(self, geometry: Geometry | None, weights: Weights, reach: Ends | None) -> Scales:
        assert geometry is not None
        count, rows, norm = max(weights.penalized, 1), geometry.rows, geometry.full_norm
        # L1 shrinks a weight by rate × λ a step, and must be able to undo a random start.
        undo = 10 * (self.experiment.model.init_std or 0) / reach[1] if reach else 0
        small, large = (1e-4, 10) if reach else (1e-6, 1e2)
        weakest = geometry.lambda_max * (1e-2 if count > rows else 1e-3)
        return Scales(
            decay=(small * geometry.largest_eigenvalue, large * geometry.largest_eigenvalue),
            threshold=(weakest, max(geometry.lambda_max, undo)),
            l2_radius=(0.02 * norm, 5 * norm),
            l1_radius=(0.05 * norm, 5 * norm * min(count, rows) ** 0.5),
            subset=count if count <= 20 else max(1, min(count, rows // 2, 100)),
            epochs=self.experiment.training.epochs,
        )
