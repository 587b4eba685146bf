"""The lasso and the elastic net along a path of strengths."""

import warnings

import numpy as np

from study.solvers.design import DesignMatrix
from study.solvers.quadratic import Factored, working_set

# Coordinate descent stops when the duality gap is below this share of the target's variance.
TOLERANCE = 1e-6
LEAST_TOLERANCE = 1e-14
MOST_SWEEPS = 100_000


def elastic_net(design: DesignMatrix, strengths: np.ndarray, ratio: float) -> np.ndarray:
    """Minimizes ‖y − xw‖²/2n + λ·(ρ‖w‖₁ + (1 − ρ)·½‖w‖²) for each of the descending λ > 0.

    Returns the weights, [strengths, q].
    """
    rows, features = design.x.shape
    # As the support nears the number of rows, coordinate descent needs thousands of sweeps.
    return (_descend if rows > 2 * features else _search_signs)(design, strengths, ratio)


def _descend(design: DesignMatrix, strengths: np.ndarray, ratio: float) -> np.ndarray:
    """scikit-learn's coordinate descent on the Gram matrix, with warm starts."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    x, y = design.x, design.y
    # A λ changes the loss by about λ², so one far below the usual range needs a finer tolerance.
    weakest = strengths[-1] * len(y) / (np.abs(y @ x).max() or 1)
    # At a tiny λ rounding keeps the gap from closing, although the weights have settled.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, weights, _ = enet_path(
            x,
            y,
            l1_ratio=ratio,
            alphas=strengths,
            precompute=design.gram,
            Xy=y @ x,
            check_input=False,
            tol=max(TOLERANCE * min(1, weakest / 5e-4) ** 2, LEAST_TOLERANCE),
            max_iter=MOST_SWEEPS,
        )
    return np.asarray(weights.T)


def _search_signs(design: DesignMatrix, strengths: np.ndarray, ratio: float) -> np.ndarray:
    """An active-set method: solves exactly on a few columns, and adds columns as they are needed.

    It stops when the weight of every other column is optimal at zero.
    """
    x, y, rows = design.x, design.y, design.rows
    among = _Among(x)
    w, slope = np.zeros(x.shape[1]), -y @ x / rows
    path = np.empty((len(strengths), len(w)))
    for fit, strength in zip(path, strengths, strict=True):
        l1, l2 = strength * ratio, strength * (1 - ratio)
        among.include(working_set(w != 0, np.abs(slope) - l1))
        while among.chosen.size:
            at, hessian = among.chosen, among.gram / rows
            # The damping keeps the Hessian positive definite when λ is within rounding of zero.
            np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-11) + l2)
            w[at] = Factored(hessian).minimize(w[at], slope[at] + l2 * w[at], np.full(len(at), l1))
            slope = (w[at] @ among.columns - y) @ x / rows
            if not among.include(working_set(w != 0, np.abs(slope) - l1)):
                break
        fit[:] = w
    return path


class _Among:
    """A growing choice of the columns of x, with their Gram matrix."""

    def __init__(self, x: np.ndarray) -> None:
        self._x, self._outside = x, np.ones(x.shape[1], bool)
        self.chosen = np.zeros(0, int)
        self.columns = np.zeros((0, len(x)))  # [chosen, n]
        self.gram = np.zeros((0, 0))

    def include(self, needed: np.ndarray) -> bool:
        """Adds the columns that the mask picks. Returns whether any of them was new."""
        new = np.flatnonzero(needed & self._outside)
        if new.size:
            self._outside[new] = False
            old, added = len(self.chosen), self._x[:, new].T
            self.chosen = np.append(self.chosen, new)
            self.columns = np.vstack([self.columns, added])
            border = added @ self.columns.T
            self.gram = np.vstack([np.hstack([self.gram, border[:, :old].T]), border])
        return bool(new.size)
