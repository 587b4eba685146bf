"""Logistic regression, binary and multinomial, along a path of strengths."""

from functools import cached_property

import numpy as np

from study.solvers.columns import Dense, Sparse
from study.solvers.design import DesignMatrix
from study.solvers.logloss import LogLoss
from study.solvers.newton import TOLERANCE, Newton


class Logistic:
    """Coefficients are [outputs, f + q]: those of the design's free columns, then the weights."""

    def __init__(
        self, design: DesignMatrix, labels: np.ndarray, classes: int, slack: float
    ) -> None:
        """A fit may stop once its gradient is below `slack` times its strength."""
        self._slack = slack
        self._design, self._labels, self._classes = design, labels, classes
        self._free = design.free.shape[1]
        self._sparse = Sparse.of(design)

    def path(self, strengths: np.ndarray, ratio: float) -> np.ndarray:
        """The coefficients under λ·(ρ‖w‖₁ + (1 − ρ)·½‖w‖²), for each of the descending strengths.

        Where no minimum exists (separable classes at λ = 0, or a class with no rows), the fit is
        the first that meets the solver's tolerance on the way from zero weights.
        """
        loss = self._plain if ratio else self._smooth
        fits = self._follow(loss, strengths[strengths > 0], ratio)
        if not strengths.all():
            fits.append(self._unpenalized)
        free, weights = np.split(np.stack(fits), [self._free], axis=-1)
        if loss.outputs > 1:
            # Adding one value to all logits changes no prediction. Centring picks the smallest fit.
            free -= free.mean(1, keepdims=True)
            if not ratio:
                weights -= weights.mean(1, keepdims=True)
        if not (ratio or self._sparse):
            weights = weights @ self._design.spectrum.directions
        return np.concatenate([free, weights], axis=-1)

    def separable(self) -> bool:
        """Whether a linear rule gets every row right. If one does, the unpenalized fit does."""
        loss = self._smooth
        logits = loss.per_class(loss.columns.combine(self._unpenalized))
        return np.array_equal(logits == logits.max(0), loss.truth)

    def _follow(self, loss: LogLoss, strengths: np.ndarray, ratio: float) -> list[np.ndarray]:
        """Solves along the path, starting each fit from an extrapolation of the last few.

        L1 puts kinks in the path, so under L1 only the last two fits are used.
        """
        penalized = np.arange(len(loss.columns.squares)) >= self._free
        solver, used = Newton(loss), 2 if ratio else 4
        fits: list[np.ndarray] = []
        for at, strength in enumerate(strengths):
            l1, l2 = strength * ratio * penalized, strength * (1 - ratio) * penalized
            if at >= used:
                # The guess is a polynomial in log λ through those fits, evaluated at this λ.
                powers = np.vander(np.log(strengths[at - used : at] / strength))
                solver.jump(np.tensordot(np.linalg.pinv(powers)[-1], fits[-used:], 1), l1, l2)
            fits.append(solver.fit(l1, l2, max(TOLERANCE, self._slack * strength)))
        return fits

    @cached_property
    def _unpenalized(self) -> np.ndarray:
        zeros = np.zeros(len(self._smooth.columns.squares))
        return Newton(self._smooth).fit(zeros, zeros)

    @cached_property
    def _plain(self) -> LogLoss:
        columns = self._sparse or Dense.of(self._design, self._design.x.T)
        return LogLoss(columns, self._labels, self._classes)

    @cached_property
    def _smooth(self) -> LogLoss:
        """Without L1 the weights lie in the rows' span, so dense columns are rotated onto it."""
        if self._sparse:
            return self._plain
        rotated = self._design.spectrum.directions @ self._design.x.T
        return LogLoss(Dense.of(self._design, rotated), self._labels, self._classes)
