"""Proximal Newton's method for the log loss plus Σ l1ⱼ·|wⱼ| + ½·Σ l2ⱼ·wⱼ².

scikit-learn's logistic solvers cannot leave a column unpenalized, and under L1 they either
penalize the intercept or take thousands of passes over the rows.
"""

import numpy as np
from scipy.optimize import Bounds, minimize

from study.solvers.logloss import LogLoss
from study.solvers.quadratic import Quadratic, working_set

# A fit is done when no weight's least subgradient exceeds this, per unit of its column's size.
TOLERANCE = 1e-8
MOST_STEPS = 200
# Collinear columns, and a shift of all classes' logits, leave the Hessian singular without this.
DAMPING = 1e-11
# With more weights in play than this, a Hessian is too dear, and L-BFGS takes over.
LARGEST_HESSIAN = 2500
MOST_LBFGS_STEPS = 2000


class Newton:
    """Follows a path of penalties. Each fit starts from the last, and from its Hessian."""

    def __init__(self, loss: LogLoss) -> None:
        self.loss = loss
        self._move(np.zeros((loss.outputs, len(loss.columns))))
        self._among = np.zeros(self.weights.shape, bool)  # the weights that the Hessian covers
        self._hessian = np.zeros((0, 0))

    def fit(self, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
        """The weights [outputs, p] under the penalties [p] on each column."""
        sizes = np.sqrt(self.loss.squares + l2)
        model, previous = None, np.inf
        for _ in range(MOST_STEPS):
            w = self.weights
            slope = self.gradient + l2 * w
            errors = np.where(w != 0, np.abs(slope + l1 * np.sign(w)), np.abs(slope) - l1) / sizes
            error = errors.max()
            if error <= TOLERANCE:
                break
            needed = working_set((w != 0) | (l1 == 0), errors - TOLERANCE)
            if needed.sum() > LARGEST_HESSIAN:
                self._move(_lbfgs(self.loss, w, l1, l2))
                break
            # A Hessian costs many gradients, so it is kept for as long as it makes quick progress.
            if error > previous / 4 or (needed & ~self._among).any():
                self._among, self._hessian = needed, self.loss.hessian(self.chances, needed)
                model = None
            among, column = self._among, np.nonzero(self._among)[1]
            if model is None:
                model = Quadratic(self._hessian + np.diag((l2 + DAMPING * sizes**2)[column]))
            goal = w.copy()
            goal[among] = model.minimize(w[among], slope[among], l1[column])
            self._advance(goal - w, l1, l2)
            previous = error
        return self.weights

    def _advance(self, step: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> None:
        """Take the step, halved until the objective falls by a share of what its slope promises."""
        w = self.weights
        before = self.value + _penalty(w, l1, l2)
        promise = np.sum((self.gradient + l2 * w) * step + l1 * (np.abs(w + step) - np.abs(w)))
        for length in 0.5 ** np.arange(50):
            self._move(w + length * step)
            change = self.value + _penalty(self.weights, l1, l2) - before
            # The last steps gain less than the objective's rounding error.
            if change <= 0.01 * length * promise + 1e-14:
                break

    def _move(self, weights: np.ndarray) -> None:
        self.weights = weights
        self.value, self.chances = self.loss.evaluate(weights)
        self.gradient = self.loss.gradient(self.chances)


def _penalty(w: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> float:
    return float(np.sum(l1 * np.abs(w) + l2 * w**2 / 2))


def _lbfgs(loss: LogLoss, start: np.ndarray, l1: np.ndarray, l2: np.ndarray) -> np.ndarray:
    """The same fit without a Hessian. Under L1, w = u − v with u, v ≥ 0 makes it smooth."""
    sizes = np.sqrt(loss.squares + l2)
    split = bool(l1.any())
    signs = np.array([1, -1] if split else [1])[:, None, None]
    floor = 0 if split else -np.inf

    def weights(flat: np.ndarray) -> np.ndarray:
        return np.asarray(np.sum(signs * flat.reshape(-1, *start.shape), axis=0) / sizes)

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        w = weights(flat)
        value, chances = loss.evaluate(w)
        value += np.sum(l1 / sizes * flat.reshape(-1, len(l1))) + np.sum(l2 * w**2) / 2
        return value, ((signs * (loss.gradient(chances) + l2 * w) + l1) / sizes).ravel()

    result = minimize(
        objective,
        np.maximum(signs * start * sizes, floor).ravel(),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(floor, np.inf) if split else None,
        options={"gtol": TOLERANCE, "ftol": 0, "maxiter": MOST_LBFGS_STEPS},
    )
    return weights(result.x)
