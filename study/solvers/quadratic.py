"""The minimum of a convex quadratic plus a weighted L1 norm, from a nearby start."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, lapack
from scipy.sparse.linalg import LinearOperator, cg

# This share of its diagonal is added to a Hessian. Collinear columns, or a shift of all classes'
# logits, would leave it singular when λ is within rounding of zero.
DAMPING = 1e-11
MOST_HALVINGS = 8
MOST_PRODUCTS = 500  # in one solve by conjugate gradients


class Quadratic(ABC):
    """½·dᵀHd + gᵀd + Σ l1ⱼ·|wⱼ + dⱼ| as a function of the step d, for a positive definite H.

    With the signs of w + d fixed, the minimum is one linear solve, so only the signs are searched
    for. Unlike coordinate descent, that search is not slowed down by a badly conditioned H.
    """

    @abstractmethod
    def times(self, step: np.ndarray) -> np.ndarray:
        """H·step."""

    @abstractmethod
    def solve(self, active: np.ndarray, right: np.ndarray) -> np.ndarray:
        """H⁻¹·right among the active coordinates, and zero elsewhere."""

    def minimize(
        self, start: np.ndarray, gradient: np.ndarray, l1: np.ndarray, support_first: bool = False
    ) -> np.ndarray:
        """The w + d that minimizes the function, for w = `start`.

        Every move lowers the objective, and the weights that end at zero are exactly zero.

        With `support_first`, the first move leaves the zero weights alone. That saves work after l1
        has fallen, when many of them only seem worth adding until the others have grown.
        """
        w, slope = start, gradient
        active = (w != 0) | (l1 == 0) | ((np.abs(slope) > l1) & (not support_first))
        # The limit only guards against a cycle that rounding could cause.
        for _ in range(10 * len(w)):
            signs = np.where(w != 0, np.sign(w), -np.sign(slope)) * (l1 > 0)
            downhill = -slope - l1 * signs
            step = self.solve(active, downhill)
            if (signs * (w + step) < 0).any():
                w, stopped = self._stop_at_zero(w, step, signs, downhill)
                active &= ~stopped
                slope = gradient + self.times(w - start)
                continue
            w = w + step
            if active.all():
                break
            slope = gradient + self.times(w - start)
            entering = ~active & (np.abs(slope) > l1 * (1 + 1e-9))
            if not entering.any():
                break
            active |= entering
        return w

    def _stop_at_zero(
        self, w: np.ndarray, step: np.ndarray, signs: np.ndarray, downhill: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Follows a step that would change signs. Returns the weights, and which stopped at zero.

        Going as far as the first weight that reaches zero always lowers the objective. Going
        further stops several weights at once, which saves a solve for each. The longer move is
        taken if it lowers the objective too.
        """
        crossing = signs * (w + step) < 0
        reach = np.full(len(w), np.inf)
        reach[crossing] = -w[crossing] / step[crossing]
        first = reach.min()
        for length in (*(s for s in 0.5 ** np.arange(MOST_HALVINGS) if s > first), first):
            move = np.where(reach <= length, -w, length * step)
            if length == first or move @ (self.times(move) / 2 - downhill) < 0:
                break
        return w + move, reach <= length


class Factored(Quadratic):
    """H is a matrix plus a diagonal, and each solve is exact."""

    def __init__(self, matrix: np.ndarray, diagonal: np.ndarray) -> None:
        self._matrix, self._diagonal = matrix, diagonal
        self._factored: np.ndarray | None = None

    def times(self, step: np.ndarray) -> np.ndarray:
        return np.asarray(self._matrix @ step + self._diagonal * step)

    def solve(self, active: np.ndarray, right: np.ndarray) -> np.ndarray:
        if self._factored is None or not np.array_equal(active, self._factored):
            block = self._matrix.compress(active, 0).compress(active, 1)
            self._solve, self._factored = cholesky(block, self._diagonal[active]), active.copy()
        step = np.zeros(len(right))
        step[active] = self._solve(right[active])
        return step


def cholesky(
    matrix: np.ndarray, diagonal: np.ndarray | float
) -> Callable[[np.ndarray], np.ndarray]:
    """Solves for a symmetric matrix plus a diagonal. It overwrites the matrix.

    It calls LAPACK directly, since for small matrices `cho_factor` adds a third to the time.
    """
    if not matrix.size:
        return np.copy
    matrix.flat[:: len(matrix) + 1] += diagonal
    factor, failure = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failure:
        raise np.linalg.LinAlgError("The Hessian is not positive definite.")
    return lambda b: blas.dtrsv(factor, blas.dtrsv(factor, b, lower=True), lower=True, trans=True)


class Iterative(Quadratic):
    """H is known only by its products, and each solve is by conjugate gradients.

    `scales` stands in for H's diagonal. A solve may leave a residual as large as `allowed`.
    """

    def __init__(
        self, product: Callable[[np.ndarray], np.ndarray], scales: np.ndarray, allowed: np.ndarray
    ) -> None:
        self._product, self._units = product, scales**-0.5
        self._tolerance = np.linalg.norm(allowed * self._units)

    def times(self, step: np.ndarray) -> np.ndarray:
        return self._product(step)

    def solve(self, active: np.ndarray, right: np.ndarray) -> np.ndarray:
        units = active * self._units
        scaled = LinearOperator(
            (len(right), len(right)), lambda v: units * self._product(units * v), dtype=float
        )
        step, _ = cg(scaled, units * right, rtol=0, atol=self._tolerance, maxiter=MOST_PRODUCTS)
        return np.asarray(units * step)


def working_set(support: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The support, plus the weights whose slope exceeds their penalty the most.

    The number of added weights is at most ten, plus half the size of the support.
    """
    waiting = np.flatnonzero(~support & (excess > 0))
    chosen = support.copy()
    chosen.flat[waiting[np.argsort(-excess.flat[waiting])[: 10 + support.sum() // 2]]] = True
    return chosen
