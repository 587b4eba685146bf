"""The lasso and the elastic net along a path of strengths."""

import warnings

import numpy as np

from study.solvers.design import DesignMatrix
from study.solvers.quadratic import Quadratic, working_set

# Coordinate descent stops when the duality gap is below this share of the target's variance.
TOLERANCE = 1e-6
# A path on wide data only ranks its strengths, and its last digits cost most of the sweeps.
WIDE_PATH_TOLERANCE = 1e-4
LEAST_TOLERANCE = 1e-14
MOST_SWEEPS = 100_000
# Signs are searched for only up to this many rows: the cost is the cube of the support's size.
MOST_ROWS = 200


def elastic_net(design: DesignMatrix, strengths: np.ndarray, ratio: float) -> np.ndarray:
    """Minimize ‖y − xw‖²/2n + λ·(ρ‖w‖₁ + (1 − ρ)·½‖w‖²) for descending λ > 0, [strengths, q]."""
    rows, features = design.x.shape
    # On wide data the support fills or outgrows the rows, and coordinate descent needs thousands
    # of sweeps. The lasso's support stops at the rows, so it takes much wider data to matter.
    if rows <= (min(features, MOST_ROWS) if ratio < 1 else min(features // 10, MOST_ROWS // 2)):
        return _search_signs(design, strengths, ratio)
    return _descend(design, strengths, ratio)


def _descend(design: DesignMatrix, strengths: np.ndarray, ratio: float) -> np.ndarray:
    """scikit-learn's coordinate descent with warm starts, on the Gram matrix if that is smaller."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import enet_path

    x, y = design.x, design.y
    tall = x.shape[0] > x.shape[1]
    tolerance = TOLERANCE if tall or len(strengths) < 8 else WIDE_PATH_TOLERANCE
    # A λ changes the loss by about λ², so one far below the usual range needs a finer tolerance.
    weakest = strengths[-1] * len(y) / (np.abs(y @ x).max() or 1)
    usual = 5e-4 if tall else 5e-3
    # At a tiny λ rounding keeps the gap from closing, although the weights have settled.
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        _, weights, _ = enet_path(
            x if tall else np.asfortranarray(x),
            y,
            l1_ratio=ratio,
            alphas=strengths,
            precompute=design.gram if tall else False,
            Xy=y @ x if tall else None,
            check_input=False,
            tol=max(tolerance * min(1, weakest / usual) ** 2, LEAST_TOLERANCE),
            max_iter=MOST_SWEEPS,
        )
    return np.asarray(weights.T)


def _search_signs(design: DesignMatrix, strengths: np.ndarray, ratio: float) -> np.ndarray:
    """Solve exactly among a few columns, and take in more until no other would leave zero."""
    x, y, rows = design.x, design.y, design.rows
    w = np.zeros(x.shape[1])
    path = np.empty((len(strengths), len(w)))
    for fit, strength in zip(path, strengths, strict=True):
        l1, l2 = strength * ratio, strength * (1 - ratio)
        among = np.zeros(len(w), bool)
        while True:
            slope = (x @ w - y) @ x / rows + l2 * w
            needed = working_set(w != 0, np.abs(slope) - l1)
            if not (needed & ~among).any():
                break
            among |= needed
            columns = x[:, among]
            hessian = columns.T @ columns / rows
            # The damping keeps the Hessian positive definite when λ is within rounding of zero.
            np.fill_diagonal(hessian, hessian.diagonal() * (1 + 1e-11) + l2)
            w[among] = Quadratic(hessian).minimize(w[among], slope[among], np.full(among.sum(), l1))
        fit[:] = w
    return path
