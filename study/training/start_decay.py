"""Decays weights toward where they started, for one module or for a whole cohort."""

from torch import Tensor


class StartDecay:
    """It is the penalty λ·½‖w − w₀‖², unless the optimizer decouples its weight decay."""

    def __init__(self, weights: Tensor, strength: Tensor | float) -> None:
        self._weights, self._start, self._strength = weights, weights.detach().clone(), strength

    @property
    def gradient(self) -> Tensor:
        return self._strength * (self._weights - self._start)

    @property
    def penalty(self) -> Tensor:
        return (self._strength * (self._weights - self._start).square()).sum() / 2

    def shrink(self, rate: Tensor | float) -> None:
        """The decoupled form: w ← w − η·λ·(w − w₀)."""
        self._weights.sub_(rate * self.gradient)
