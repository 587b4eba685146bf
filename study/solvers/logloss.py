"""The mean log loss of a linear classifier, with its first and second derivatives."""

from collections.abc import Callable

import numpy as np

from study.solvers.columns import Columns, Dense

# The Hessian is summed over blocks of this many rows, which bounds its scratch memory.
BLOCK = 2048


class LogLoss:
    """Weights are [outputs, p] and logits [outputs, n]. Two classes have one output."""

    def __init__(self, columns: Columns, labels: np.ndarray, classes: int) -> None:
        self.columns = columns
        self.rows = len(labels)
        self.outputs = 1 if classes == 2 else classes
        self.truth = (np.arange(classes)[:, None] == labels).astype(float)  # [classes, n]

    def per_class(self, logits: np.ndarray) -> np.ndarray:
        """The logits with one row for each class. Of two classes, the first has the logit zero."""
        return np.vstack([np.zeros_like(logits), logits]) if self.outputs == 1 else logits

    def evaluate(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The loss, and the outputs' probabilities [outputs, n]."""
        logits = self.per_class(self.columns.combine(weights))
        logits -= logits.max(0)
        odds = np.exp(logits)
        totals = odds.sum(0)
        loss = np.mean(np.log(totals) - np.einsum("ij,ij->j", logits, self.truth))
        return float(loss), odds[-self.outputs :] / totals

    def gradient(self, chances: np.ndarray) -> np.ndarray:
        """(P − Y)·X/n, [outputs, p], where P holds the probabilities `chances`."""
        return self.columns.correlate((chances - self.truth[-self.outputs :]) / self.rows)

    def hessian(self, chances: np.ndarray, among: np.ndarray) -> np.ndarray:
        """The mean of (diag(P) − PPᵀ) ⊗ xxᵀ among the weights that a mask [outputs, p] picks."""
        assert isinstance(self.columns, Dense)
        output, feature = np.nonzero(among)
        edges = np.searchsorted(output, np.arange(self.outputs + 1))
        total = np.zeros((len(output), len(output)))
        for first in range(0, self.rows, BLOCK):
            x = self.columns.matrix[feature, first : first + BLOCK]
            p = chances[:, first : first + BLOCK]
            block = np.empty_like(total)
            if self.outputs > 1:
                weighted = x * p[output]
                block = -(weighted @ weighted.T)
            for k, deviation in enumerate(np.sqrt(p * (1 - p))):
                own = slice(edges[k], edges[k + 1])
                weighted = x[own] * deviation
                block[own, own] = weighted @ weighted.T
            total += block
        return total / self.rows

    def hessian_product(
        self, chances: np.ndarray, among: np.ndarray, diagonal: np.ndarray
    ) -> Callable[[np.ndarray], np.ndarray]:
        """Multiplies a vector by `hessian` plus a diagonal, without forming the matrix."""
        used = np.asarray(among.any(0))
        columns, places = self.columns.only(used), np.flatnonzero(among[:, used])
        step, shares = np.zeros((self.outputs, used.sum())), chances / self.rows

        def product(vector: np.ndarray) -> np.ndarray:
            step.ravel()[places] = vector
            change = columns.combine(step)
            change -= np.einsum("ij,ij->j", chances, change)
            return np.asarray(columns.correlate(shares * change).take(places) + diagonal * vector)

        return product
