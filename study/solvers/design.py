"""The features with the intercept and the unpenalized columns taken out, and their decomposition.

A free column can absorb any part of a penalized one at no cost. So the penalized columns may be
replaced by what the free ones leave unexplained, under any loss and any penalty, and the solvers
need not know which columns were unpenalized.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

# Rounding leaves residues of about 1e-16 of the data's size. Below this share, they count as zero.
NEGLIGIBLE = 1e-12


@dataclass(frozen=True)
class Spectrum:
    """x = U·diag(values)·directions, cut at its rank r."""

    values: np.ndarray  # [r], descending
    directions: np.ndarray  # [r, q]
    target: np.ndarray  # [r], Uᵀy
    unexplained: float  # ‖y − U·Uᵀy‖²


class DesignMatrix:
    """`free` [n, f] spans the intercept and the unpenalized columns, with freeᵀ·free = n·I.

    `x` [n, q] and `y` [n] are orthogonal to it. Penalized columns of which nothing is left are
    omitted from `x`, and get a weight of zero.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, penalized: np.ndarray) -> None:
        self.rows, self.features = x.shape
        self._unpenalized = ~penalized
        self._means = x.mean(0)
        sizes = np.sqrt(np.einsum("ij,ij->j", x, x))
        rest = x - self._means

        u, d, vt = np.linalg.svd(rest[:, self._unpenalized], full_matrices=False)
        rank = d > NEGLIGIBLE * np.linalg.norm(sizes[self._unpenalized])
        root = np.sqrt(self.rows)
        basis = root * u[:, rank]
        self._to_unpenalized = root * vt[rank] / d[rank, None]
        loadings = basis.T @ rest / self.rows
        if rank.any():
            rest -= basis @ loadings

        self._kept = penalized & (np.sqrt(np.einsum("ij,ij->j", rest, rest)) > NEGLIGIBLE * sizes)
        self._loadings = loadings[:, self._kept]
        self._floor = NEGLIGIBLE * np.linalg.norm(sizes[self._kept])
        self.x: np.ndarray = rest if self._kept.all() else rest[:, self._kept]
        self.free = np.column_stack([np.ones(self.rows), basis])
        self.free_fit = np.append(y.mean(), (y - y.mean()) @ basis / self.rows)
        self.y: np.ndarray = y - self.free @ self.free_fit

    @cached_property
    def gram(self) -> np.ndarray:
        """xᵀx, [q, q]."""
        return np.asarray(self.x.T @ self.x)

    @cached_property
    def spectrum(self) -> Spectrum:
        """The singular value decomposition of x, which unlike xᵀx keeps its small values."""
        x, y = self.x, self.y
        if self.rows > 2 * x.shape[1]:
            # The triangle of a QR factorization poses the same problem in q + 1 rows.
            triangle = np.asarray(np.linalg.qr(np.column_stack([x, y]), mode="r"))
            x, y = triangle[:, :-1], triangle[:, -1]
        # LAPACK is quicker on a tall matrix than on a wide one.
        v, d, ut = np.linalg.svd(x.T, full_matrices=False)
        rank = d > self._floor
        target = ut[rank] @ y
        residual = y - target @ ut[rank]
        return Spectrum(d[rank], v.T[rank], target, float(residual @ residual))

    def restore(self, free: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Coefficients of `free` [..., f] and `x` [..., q] as weights [..., p] and a bias [...]."""
        full = np.zeros((*weights.shape[:-1], self.features))
        full[..., self._kept] = weights
        full[..., self._unpenalized] = (
            free[..., 1:] - weights @ self._loadings.T
        ) @ self._to_unpenalized
        return full, free[..., 0] - full @ self._means
