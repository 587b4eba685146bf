"""Least squares on the best k features: by enumeration when they are few, else by local search."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from study.solvers.design import NEGLIGIBLE, DesignMatrix
from study.solvers.ridge import ridge

MOST_ENUMERATED = 20
# A column with less than this share of its square left unexplained adds nothing to a subset.
DEPENDENT = 1e-10


def subset_is_exact(features: int) -> bool:
    """Whether every subset of this many penalized features is tried."""
    return features <= MOST_ENUMERATED


class Subsets:
    """The best subset of each size. Sizes are searched on demand, and the results are kept."""

    def __init__(self, design: DesignMatrix) -> None:
        self._design = design
        # Rotated onto the singular vectors, the problem has no more rows than its rank.
        self._x = design.spectrum.values[:, None] * design.spectrum.directions
        self._y = design.spectrum.target
        table = np.column_stack([self._x, self._y])
        sizes = np.linalg.norm(table, axis=0)
        search = _enumerate if subset_is_exact(self._x.shape[1]) else _grow_and_swap
        self._search = search(table / np.where(sizes > 0, sizes, 1))
        self._found: list[list[int]] = [[]]

    def fit(self, k: float) -> np.ndarray:
        """The weights [q], at most k of them non-zero."""
        weights = np.zeros(self._x.shape[1])
        if k >= len(weights):
            return ridge(self._design, np.zeros(1)).ravel()
        self._found += islice(self._search, max(0, int(k) + 1 - len(self._found)))
        chosen = self._found[min(int(k), len(self._found) - 1)]
        weights[chosen] = np.linalg.lstsq(self._x[:, chosen], self._y, rcond=NEGLIGIBLE)[0]
        return weights


def _enumerate(table: np.ndarray) -> Iterator[list[int]]:
    """The best subsets of sizes 1, 2, … of a table [m, q + 1] of unit columns, the target last.

    Each feature in turn doubles a stack of Gram matrices: one half skips it, the other eliminates
    it. The matrices shrink as the stack grows, so all 2^q residuals take O(2^q) operations.
    Bit j of a place in the stack says whether feature j is in.
    """
    features = table.shape[1] - 1
    grams = (table.T @ table)[..., None]
    for _ in range(features):
        pivot, column, rest = grams[0, 0], grams[1:, 0], grams[1:, 1:]
        multipliers = column / np.where(pivot > DEPENDENT, pivot, np.inf)
        grams = np.concatenate([rest, rest - column[:, None] * multipliers], axis=-1)
    residuals = grams.ravel()
    sizes = np.bitwise_count(np.arange(len(residuals)))
    for size in range(1, features + 1):
        places = np.flatnonzero(sizes == size)
        best = places[residuals[places].argmin()]
        yield [j for j in range(features) if best >> j & 1]


def _grow_and_swap(table: np.ndarray) -> Iterator[list[int]]:
    """Good subsets of sizes 1, 2, …: add the best feature, then swap one for one while it helps."""
    fit = _Stepwise(table)
    while len(fit.chosen) < len(table) and (addition := fit.best_addition()) is not None:
        fit.add(addition)
        # The limit only guards against a cycle that rounding could cause.
        for _ in range(table.shape[1]):
            if (swap := fit.best_swap()) is None:
                break
            fit.remove(swap[0])
            fit.add(swap[1])
        yield sorted(fit.chosen)


class _Stepwise:
    """The regression of every column of a table on the chosen ones, under rank-one updates."""

    def __init__(self, table: np.ndarray) -> None:
        self.table = table
        self.chosen: list[int] = []
        self.inverse = np.zeros((0, table.shape[0]))  # the chosen columns' pseudo-inverse, [k, m]
        self.slopes = np.zeros((0, table.shape[1]))  # inverse·table, [k, q + 1]
        self.squares = np.sum(table**2, axis=0)  # of each column's residual
        self.products = table[:, -1] @ table  # of each column's residual with the target's

    def best_addition(self) -> int | None:
        """The column that lowers the residual most, if any does."""
        gains = _gains(self.products[:-1], self.squares[:-1])
        return int(gains.argmax()) if gains.max() > NEGLIGIBLE else None

    def best_swap(self) -> tuple[int, int] | None:
        """The position in `chosen` to drop and the column to add, if that lowers the residual."""
        # Dropping a chosen column removes the direction that it alone spans. `lost` is each
        # column's component along that direction.
        lost = self.slopes / np.linalg.norm(self.inverse, axis=1, keepdims=True)
        gains = _gains(self.products + lost * lost[:, -1:], self.squares + lost**2)
        gains -= lost[:, -1:] ** 2
        gains[:, [*self.chosen, -1]] = 0
        place, column = divmod(int(gains.argmax()), gains.shape[1])
        return (place, column) if gains[place, column] > NEGLIGIBLE else None

    def add(self, column: int) -> None:
        shares, members = self.slopes[:, column], self.table[:, self.chosen]
        # One refinement keeps the rounding of earlier updates from growing with each new one.
        shares = shares + self.inverse @ (self.table[:, column] - members @ shares)
        residual = self.table[:, column] - members @ shares
        square = residual @ residual
        dual = residual / square
        slopes = dual @ self.table
        self.inverse = np.vstack([self.inverse - np.outer(shares, dual), dual])
        self.slopes = np.vstack([self.slopes - np.outer(shares, slopes), slopes])
        self.squares -= square * slopes**2
        self.products -= square * slopes * slopes[-1]
        self.chosen.append(column)

    def remove(self, place: int) -> None:
        dual, slopes = self.inverse[place], self.slopes[place]
        square = 1 / (dual @ dual)
        shares = square * (self.inverse @ dual)
        self.inverse = np.delete(self.inverse - np.outer(shares, dual), place, axis=0)
        self.slopes = np.delete(self.slopes - np.outer(shares, slopes), place, axis=0)
        self.squares += square * slopes**2
        self.products += square * slopes * slopes[-1]
        del self.chosen[place]


def _gains(products: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """(xᵀr)²/‖x‖², the fall in ‖r‖² when x joins the fit."""
    return np.asarray(products**2 / np.where(squares > DEPENDENT, squares, np.inf))
