"""Logistic regression, binary and multinomial, along a path of strengths."""

from functools import cached_property

import numpy as np

from study.solvers.design import DesignMatrix
from study.solvers.logloss import LogLoss
from study.solvers.newton import Newton


class Logistic:
    """Coefficients are [outputs, f + q]: those of the design's free columns, then the weights."""

    def __init__(self, design: DesignMatrix, labels: np.ndarray, classes: int) -> None:
        self._design, self._labels, self._classes = design, labels, classes
        self._free = design.free.shape[1]

    def path(self, strengths: np.ndarray, ratio: float) -> np.ndarray:
        """The coefficients under λ·(ρ‖w‖₁ + (1 − ρ)·½‖w‖²), for each of the descending strengths.

        Where no minimum exists (separable classes at λ = 0, or a class with no rows), the fit is
        the first that meets the solver's tolerance on the way from zero weights.
        """
        loss = self._plain if ratio else self._rotated
        penalized = np.arange(len(loss.columns)) >= self._free
        solver = Newton(loss)
        fits = np.stack(
            [
                solver.fit(s * ratio * penalized, s * (1 - ratio) * penalized)
                if s
                else self._unpenalized
                for s in strengths
            ]
        )
        free, weights = np.split(fits, [self._free], axis=-1)
        if loss.outputs > 1:
            # Adding the same to every class changes no prediction, so take the smallest such fit.
            free -= free.mean(1, keepdims=True)
            if not ratio:
                weights -= weights.mean(1, keepdims=True)
        if not ratio:
            weights = weights @ self._design.spectrum.directions
        return np.concatenate([free, weights], axis=-1)

    def separable(self) -> bool:
        """Whether a linear rule gets every row right. If one does, the unpenalized fit does."""
        loss = self._rotated
        logits = loss.per_class(self._unpenalized @ loss.columns)
        return np.array_equal(logits == logits.max(0), loss.truth)

    @cached_property
    def _unpenalized(self) -> np.ndarray:
        zeros = np.zeros(len(self._rotated.columns))
        return Newton(self._rotated).fit(zeros, zeros)

    @cached_property
    def _plain(self) -> LogLoss:
        return self._loss(self._design.x.T)

    @cached_property
    def _rotated(self) -> LogLoss:
        """Without L1 the weights lie in the rows' span, which has at most n dimensions."""
        return self._loss(self._design.spectrum.directions @ self._design.x.T)

    def _loss(self, columns: np.ndarray) -> LogLoss:
        stacked = np.ascontiguousarray(np.vstack([self._design.free.T, columns]))
        return LogLoss(stacked, self._labels, self._classes)
