"""A classifier's feature matrix [p, n], dense or sparse. The free columns come first."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from study.solvers.design import DesignMatrix

# A sparse matrix is faster if it has at least this many columns, and at most this share of its
# entries is filled.
FEWEST_SPARSE = 200
MOST_FILLED = 0.1


@dataclass(frozen=True)
class Dense:
    matrix: np.ndarray  # [p, n]

    @classmethod
    def of(cls, design: DesignMatrix, penalized: np.ndarray) -> Self:
        return cls(np.ascontiguousarray(np.vstack([design.free.T, penalized])))

    @cached_property
    def squares(self) -> np.ndarray:
        """The mean square of each column."""
        return np.asarray(np.einsum("ij,ij->i", self.matrix, self.matrix) / self.matrix.shape[1])

    def combine(self, weights: np.ndarray) -> np.ndarray:
        """Multiplies weights [outputs, p] by the matrix, which gives logits [outputs, n]."""
        return np.asarray(weights @ self.matrix)

    def correlate(self, values: np.ndarray) -> np.ndarray:
        """The dot product of values [outputs, n] with each column: [outputs, p]."""
        return np.asarray(values @ self.matrix.T)

    def only(self, mask: np.ndarray) -> "Dense":
        return self if mask.all() else Dense(self.matrix[mask])


class Sparse:
    """Like `Dense`, for indicators of categories.

    Indicators are mostly zero, but centring would fill them in. So the penalized columns are kept
    as entries − loadings·free, where `entries` is sparse, and the dense matrix is never formed.
    """

    def __init__(
        self, free: np.ndarray, entries: csr_array, loadings: np.ndarray, squares: np.ndarray
    ) -> None:
        self._free, self._entries, self._by_row = free, entries, entries.T  # [f, n], [q, n], [n, q]
        self._loadings = loadings  # [q, f]
        self.squares = squares

    @classmethod
    def of(cls, design: DesignMatrix) -> Self | None:
        """None unless there are many columns, and most cells hold their column's least value."""
        if design.x.shape[1] < FEWEST_SPARSE:
            return None
        given = design.given
        least = given.min(0)
        filled = given != least
        if np.count_nonzero(filled) > MOST_FILLED * given.size:
            return None
        row, column = np.divmod(np.flatnonzero(filled), len(least))
        entries = csr_array((given[row, column] - least[column], (column, row)), given.T.shape)
        # Conjugate gradients find the fit of minimum norm only if the preconditioner scales all
        # penalized columns alike. So they all get the same mean square.
        square = np.einsum("ij,ij->j", design.x, design.x).min() / design.rows
        squares = np.append(np.ones(design.free.shape[1]), np.full(len(least), square))
        return cls(design.free.T.copy(), entries, entries @ design.free / design.rows, squares)

    def combine(self, weights: np.ndarray) -> np.ndarray:
        free, rest = weights[:, : len(self._free)], weights[:, len(self._free) :]
        return np.asarray(
            (self._by_row @ rest.T).T + (free - rest @ self._loadings).dot(self._free)
        )

    def correlate(self, values: np.ndarray) -> np.ndarray:
        free = values @ self._free.T
        return np.concatenate([free, (self._entries @ values.T).T - free.dot(self._loadings.T)], 1)

    def only(self, mask: np.ndarray) -> "Sparse":
        """The mask must keep the free columns."""
        if mask.all():
            return self
        kept = np.flatnonzero(mask[len(self._free) :])
        return Sparse(self._free, self._entries[kept], self._loadings[kept], self.squares[mask])


Columns = Dense | Sparse
