"""Proximal Newton's method for the log loss plus Σ l1ⱼ·|wⱼ| + ½·Σ l2ⱼ·wⱼ².

scikit-learn's logistic solvers cannot leave a column unpenalized, and under L1 they either
penalize the intercept or take thousands of passes over the rows.
"""

import numpy as np

from study.solvers.columns import Dense
from study.solvers.logloss import LogLoss
from study.solvers.quadratic import DAMPING, Factored, Iterative, Quadratic, working_set

# A fit has converged when each weight's smallest subgradient, divided by its column's scale, is
# below this.
TOLERANCE = 1e-8
MOST_STEPS = 200
# With more active weights than this, a Hessian costs too much, and conjugate gradients take over.
LARGEST_HESSIAN = 2500
# Conjugate gradients solve for each step until this share of the error is left.
RESIDUAL = 0.05


class Newton:
    """Follows a path of penalties. Each fit starts from the last fit's weights and Hessian."""

    def __init__(self, loss: LogLoss) -> None:
        self.loss = loss
        self._move(np.zeros((loss.outputs, len(loss.columns.squares))))
        self._among = np.zeros(self.weights.shape, bool)  # the weights that the Hessian covers
        self._hessian = np.zeros((0, 0))

    def jump(self, guess: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> None:
        """Starts the next fit from `guess`, if its objective is lower than the last fit's."""
        w, before = self.weights, self._objective(l1, l2)
        self._move(np.where((guess * w > 0) | (l1 == 0), guess, 0))
        if not self._objective(l1, l2) < before:
            self._move(w)

    def fit(self, l1: np.ndarray, l2: np.ndarray, tolerance: float = TOLERANCE) -> np.ndarray:
        """The weights [outputs, p] under the penalties [p] on each column."""
        sizes = np.sqrt(self.loss.columns.squares + l2)
        diagonal = l2 + DAMPING * sizes**2
        model: Quadratic | None = None
        previous = np.inf
        for _ in range(MOST_STEPS):
            w = self.weights
            slope = self.gradient + l2 * w
            excess = np.abs(slope + l1 * np.sign(w)) - l1 * (w == 0)
            errors = excess / sizes
            error = errors.max()
            if error <= tolerance:
                break
            among = working_set((w != 0) | (l1 == 0), errors - tolerance)
            if among.sum() > self._largest_hessian(l1):
                share = max(RESIDUAL, tolerance / error / 2)
                model = self._iterative(among, diagonal, share * excess)
            else:
                # A Hessian costs many gradients, so it is kept while it makes quick progress.
                if error > previous / 4 or (among & ~self._among).any():
                    self._among, self._hessian = among, self.loss.hessian(self.chances, among)
                    model = None
                among = self._among
                if not isinstance(model, Factored):
                    model = Factored(self._hessian, _picked(diagonal, among))
            goal = w.copy()
            goal[among] = model.minimize(w[among], slope[among], _picked(l1, among))
            self._advance(goal - w, l1, l2)
            previous = error
        return self.weights

    def _largest_hessian(self, l1: np.ndarray) -> float:
        """Up to this many weights, factoring the Hessian is quicker than multiplying by it."""
        if not isinstance(self.loss.columns, Dense):
            return 0
        # Without L1 the columns are orthogonal, so conjugate gradients need few products. But each
        # product reads every row, so the limit grows with the number of rows.
        return LARGEST_HESSIAN if l1.any() else min(LARGEST_HESSIAN, 200 + 5 * self.loss.rows**0.5)

    def _iterative(self, among: np.ndarray, diagonal: np.ndarray, allowed: np.ndarray) -> Iterative:
        """The quadratic model for conjugate gradients, which never forms the Hessian.

        A step may leave a gradient as large as `allowed` [outputs, p].
        """
        curvature = np.mean(self.chances * (1 - self.chances))
        scales = _picked(curvature * self.loss.columns.squares + diagonal, among)
        product = self.loss.hessian_product(self.chances, among, _picked(diagonal, among))
        return Iterative(product, scales, allowed[among])

    def _advance(self, step: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> None:
        """A backtracking line search: halves the step until it meets the Armijo condition."""
        w, before = self.weights, self._objective(l1, l2)
        promise = np.sum((self.gradient + l2 * w) * step + l1 * (np.abs(w + step) - np.abs(w)))
        for length in 0.5 ** np.arange(50):
            self._move(w + length * step)
            # The last steps gain less than the objective's rounding error.
            if self._objective(l1, l2) - before <= 0.01 * length * promise + 1e-14:
                break

    def _move(self, weights: np.ndarray) -> None:
        self.weights = weights
        self.value, self.chances = self.loss.evaluate(weights)
        self.gradient = self.loss.gradient(self.chances)

    def _objective(self, l1: np.ndarray, l2: np.ndarray) -> float:
        return float(self.value + np.sum(np.abs(self.weights) @ l1 + self.weights**2 @ l2 / 2))


def _picked(values: np.ndarray, among: np.ndarray) -> np.ndarray:
    """For each weight that the mask [outputs, p] picks, its column's entry of `values` [p]."""
    return values.take(np.nonzero(among)[1])
