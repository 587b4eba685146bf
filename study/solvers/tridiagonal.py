"""Solves (G + s·I)·z = b for many shifts s, from one reduction G = Q·T·Qᵀ with T tridiagonal.

The reduction is the first step of an eigendecomposition, and takes about a third of its time.
"""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack, solveh_banded


class Tridiagonal:
    def __init__(self, symmetric: np.ndarray) -> None:
        work, _ = lapack.dsytrd_lwork(len(symmetric), lower=True)
        packed, self._diagonal, self._beside, self._scales, _ = lapack.dsytrd(
            symmetric.T, lower=True, lwork=int(work)
        )
        # Q leaves the first coordinate alone. On the others it is stored like a QR factorization.
        self._reflectors = np.asfortranarray(packed[1:, :-1])

    def eigenvalues(self) -> np.ndarray:
        """In ascending order."""
        return np.asarray(eigvalsh_tridiagonal(self._diagonal, self._beside, lapack_driver="sterf"))

    def _rotated(self, columns: np.ndarray, transposed: bool) -> np.ndarray:
        """Q·columns, or Qᵀ·columns."""
        how, work = "T" if transposed else "N", 64 * (columns.shape[1] + 65)
        rest, *_ = lapack.dormqr("L", how, self._reflectors, self._scales, columns[1:], work)
        return np.vstack([columns[:1], rest])

    def solve(self, right: np.ndarray, shifts: np.ndarray) -> np.ndarray:
        """[shift, coordinate]. Each shifted matrix must be positive definite."""
        rotated, below = self._rotated(right[:, None], transposed=True), np.append(self._beside, 0)
        bands = (np.stack([self._diagonal + shift, below]) for shift in shifts)
        solved = np.hstack([solveh_banded(band, rotated, lower=True) for band in bands])
        return self._rotated(solved, transposed=False).T
