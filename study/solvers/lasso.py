"""The lasso and the elastic net along a path of strengths."""

import warnings

import numpy as np

from study.solvers.among import Among
from study.solvers.design import DesignMatrix
from study.solvers.quadratic import working_set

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
    among = Among(x)
    w, slope = np.zeros(x.shape[1]), -y @ x / rows
    path = np.empty((len(strengths), len(w)))
    for fit, strength in zip(path, strengths, strict=True):
        l1, l2 = strength * ratio, strength * (1 - ratio)
        among.include(working_set(w != 0, np.abs(slope) - l1))
        while (at := among.chosen).size:
            gradient, penalties = slope[at] + l2 * w[at], np.full(len(at), l1)
            w[at] = among.quadratic(l2).minimize(w[at], gradient, penalties, support_first=True)
            slope = (w[at] @ among.columns - y) @ x / rows
            if not among.include(working_set(w != 0, np.abs(slope) - l1)):
                break
        fit[:] = w
    return path
