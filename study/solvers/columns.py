"""The columns [p, n] that a classifier weighs: the design's free ones, then the penalized."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from scipy.sparse import csr_array

from study.solvers.design import DesignMatrix

# Products with a sparse matrix pay off from this many columns, and up to this share of entries.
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
        """From weights [outputs, p] to a value for each row, [outputs, n]."""
        return np.asarray(weights @ self.matrix)

    def correlate(self, values: np.ndarray) -> np.ndarray:
        """From values [outputs, n] to their product with each column, [outputs, p]."""
        return np.asarray(values @ self.matrix.T)

    def only(self, mask: np.ndarray) -> "Dense":
        return self if mask.all() else Dense(self.matrix[mask])


class Sparse:
    """The same for indicators of categories, which are mostly zero until they are centred.

    So the penalized columns are kept as entries − loadings·free, and are never written out.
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
        # With one size for all of them, conjugate gradients find the fit of minimum norm.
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
