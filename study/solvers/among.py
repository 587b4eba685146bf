"""Least squares with an L2 penalty, among a growing choice of the columns of x [n, q]."""

import numpy as np
from scipy.linalg import blas

from study.solvers.design import CLEAR
from study.solvers.quadratic import DAMPING, Factored, Quadratic, cholesky


class Among:
    def __init__(self, x: np.ndarray) -> None:
        self._x, self._outside = x, np.ones(x.shape[1], bool)
        self.chosen = np.zeros(0, int)
        # These two have room for more columns, so that they are seldom copied.
        self._columns, self._gram = np.zeros((0, len(x))), np.zeros((0, 0))
        self._kernel: np.ndarray | None = None
        self._in_kernel = np.zeros(x.shape[1])  # 1 for each column that it holds, by `chosen`

    @property
    def columns(self) -> np.ndarray:
        """[chosen, n]"""
        return self._columns[: len(self.chosen)]

    @property
    def gram(self) -> np.ndarray:
        """xᵀx/n among the chosen columns."""
        return self._gram[: len(self.chosen), : len(self.chosen)]

    def include(self, needed: np.ndarray) -> bool:
        """Adds the columns that the mask picks. Returns whether any of them was new."""
        if not (new := np.flatnonzero(needed & self._outside)).size:
            return False
        self._outside[new] = False
        old, self.chosen = len(self.chosen), np.append(self.chosen, new)
        if len(self.chosen) > len(self._gram):
            more = min(len(self._outside), 32 + 3 * len(self.chosen) // 2) - len(self._gram)
            self._columns = np.pad(self._columns, ((0, more), (0, 0)))
            self._gram = np.pad(self._gram, (0, more))
        self.columns[old:] = self._x[:, new].T
        self.gram[old:] = self.columns[old:] @ self.columns.T / len(self._x)
        self.gram[:old, old:] = self.gram[old:, :old].T
        return True

    def kernel(self, active: np.ndarray) -> np.ndarray:
        """xxᵀ/n of the active ones among the chosen columns, updated from the last call's."""
        change = active - self._in_kernel[: len(active)]
        changed = np.flatnonzero(change)
        own = self.columns[changed]
        signed = own.T * (change[changed] / len(self._x))
        self._kernel = kernel = blas.dgemm(1, signed, own, 1, self._kernel, overwrite_c=True)
        self._in_kernel[: len(active)] = active
        return np.array(kernel.T)

    def quadratic(self, l2: float) -> Quadratic:
        """The model with the Hessian xᵀx/n + l2·I. It is valid until a column is added."""
        if l2 > CLEAR * self.gram.trace():  # else the division by l2 would lose too many digits
            return _Wide(self, l2)
        return Factored(self.gram, DAMPING * self.gram.diagonal() + l2)


class _Wide(Factored):
    """With more active columns than rows, it solves in the space of the rows, which is smaller.

    By Woodbury's identity, (xᵀx/n + l2·I)⁻¹ = (I − xᵀ·(xxᵀ/n + l2·I)⁻¹·x/n)/l2.
    """

    def __init__(self, among: Among, l2: float) -> None:
        super().__init__(among.gram, np.full(len(among.chosen), l2))
        self._among, self._l2 = among, l2

    def solve(self, active: np.ndarray, right: np.ndarray) -> np.ndarray:
        columns = self._among.columns
        if np.count_nonzero(active) <= (rows := columns.shape[1]):
            return super().solve(active, right)
        by_row = cholesky(self._among.kernel(active), self._l2)((active * right) @ columns)
        return np.asarray(active * (right - columns @ by_row / rows) / self._l2)
