"""The design matrix with its free columns projected out, and its singular value decomposition.

The *free* columns are the intercept and the unpenalized features. Their weights can change at no
cost. So each penalized column may be replaced by its residual after a regression on the free
columns. That holds under any loss and any penalty, so the solvers need not know which columns were
unpenalized.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from study.solvers.tridiagonal import Tridiagonal

# Rounding leaves residues of about 1e-16 of the data's size. Below this share, they count as zero.
NEGLIGIBLE = 1e-12
# An eigenvalue of a Gram matrix is accurate to about ten digits if it is at least this share of
# the largest eigenvalue.
CLEAR = 1e-6
# With fewer rows or columns than this, the SVD is quick enough, and it is more precise.
FEWEST_FOR_GRAM = 100


@dataclass(frozen=True)
class Spectrum:
    """x = U·diag(values)·directions, cut at its rank r."""

    values: np.ndarray  # [r], descending
    directions: np.ndarray  # [r, q]
    target: np.ndarray  # [r], Uᵀy
    unexplained: float  # ‖y − U·Uᵀy‖²


class DesignMatrix:
    """`free` [n, f] spans the intercept and the unpenalized columns, with freeᵀ·free = n·I.

    `x` [n, q] and `y` [n] are orthogonal to it. A penalized column that the free columns explain
    completely is omitted from `x`, and gets a weight of zero.
    """

    def __init__(self, x: np.ndarray, y: np.ndarray, penalized: np.ndarray) -> None:
        self.rows, self.features = x.shape
        self._given, self._unpenalized = x, ~penalized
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

    @property
    def given(self) -> np.ndarray:
        """The columns of `x` as they were before the free ones were taken out."""
        return self._given if self._kept.all() else self._given[:, self._kept]

    @cached_property
    def gram(self) -> np.ndarray:
        """xᵀx, [q, q]."""
        return np.asarray(self.x.T @ self.x)

    @property
    def is_tall(self) -> bool:
        return bool(self.rows > self.x.shape[1])

    @cached_property
    def tridiagonal(self) -> Tridiagonal | None:
        """The reduction of xᵀx, or of xxᵀ if x is wide. None unless all eigenvalues are clear.

        The free columns span a null space of xxᵀ, in which y has no part. So that space is filled.
        """
        from study.solvers.tridiagonal import Tridiagonal

        gram = self.gram if self.is_tall else self.x @ self.x.T
        if not self.is_tall:
            gram += self.free @ (self.free.T * gram.trace() / self.rows**2)
        squares = (reduced := Tridiagonal(gram)).eigenvalues()
        return reduced if squares[0] > max(CLEAR * squares[-1], self._floor**2) else None

    @cached_property
    def spectrum(self) -> Spectrum:
        """The singular value decomposition of x."""
        quick = self._from_gram() if min(self.x.shape) >= FEWEST_FOR_GRAM else None
        return quick or self._from_svd()

    def _from_gram(self) -> Spectrum | None:
        """The SVD from the eigenvalues of the Gram matrix, which is quicker.

        None if x has small singular values, which the Gram matrix would lose to rounding.
        """
        x, y, tall = self.x, self.y, self.is_tall
        squares, vectors = np.linalg.eigh(self.gram if tall else x @ x.T)
        clear = squares > max(CLEAR * squares[-1], self._floor**2)
        if np.linalg.norm((x if tall else x.T) @ vectors[:, ~clear]) > self._floor:
            return None
        values, vectors = np.sqrt(squares[clear][::-1]), vectors.T[clear][::-1].copy()
        directions = vectors if tall else (vectors / values[:, None]) @ x
        target = directions @ (y @ x) / values if tall else vectors @ y
        residual = y - x @ (target / values @ directions)
        return Spectrum(values, directions, target, float(residual @ residual))

    def _from_svd(self) -> Spectrum:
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
        """Converts coefficients of `free` [..., f] and of `x` [..., q] to the original features.

        Returns the weights [..., p] and the bias [...].
        """
        full = np.zeros((*weights.shape[:-1], self.features))
        full[..., self._kept] = weights
        full[..., self._unpenalized] = (
            free[..., 1:] - weights @ self._loadings.T
        ) @ self._to_unpenalized
        return full, free[..., 0] - full @ self._means
