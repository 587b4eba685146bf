"""The exact minimum of a convex quadratic plus a weighted L1 norm, from a nearby start."""

import numpy as np
from scipy.linalg import cho_factor, cho_solve


class Quadratic:
    """½·dᵀHd + gᵀd + Σ l1ⱼ·|wⱼ + dⱼ| as a function of the step d, for a positive definite H.

    With the signs of w + d fixed, the minimum is one linear solve, so only the signs are searched
    for. Unlike coordinate descent, this is not slowed down by a badly conditioned H.
    """

    def __init__(self, hessian: np.ndarray) -> None:
        self.hessian = hessian
        self._factored: np.ndarray | None = None

    def minimize(self, start: np.ndarray, gradient: np.ndarray, l1: np.ndarray) -> np.ndarray:
        """The best w + d from w = `start`. Every move descends, and zeros are exact."""
        w, slope = start.copy(), gradient
        active = (w != 0) | (l1 == 0) | (np.abs(slope) > l1)
        # The limit only guards against a cycle that rounding could cause.
        for _ in range(10 * len(w)):
            signs = np.where(w != 0, np.sign(w), -np.sign(slope)) * (l1 > 0)
            step = self._solve(active, -slope - l1 * signs)
            crossing = np.flatnonzero(signs * (w + step) < 0)
            reach = -w[crossing] / step[crossing]
            length = reach.min(initial=1)
            stopped = crossing[reach == length]
            w += length * step
            w[stopped], active[stopped] = 0, False
            slope = gradient + self.hessian @ (w - start)
            if not crossing.size:
                entering = ~active & (np.abs(slope) > l1 * (1 + 1e-9))
                if not entering.any():
                    break
                active |= entering
        return w

    def _solve(self, active: np.ndarray, right: np.ndarray) -> np.ndarray:
        """H⁻¹·right among the active coordinates, and zero elsewhere."""
        if self._factored is None or not np.array_equal(active, self._factored):
            block = self.hessian[active][:, active]
            self._factor = cho_factor(block.T, lower=True, overwrite_a=True, check_finite=False)
            self._factored = active.copy()
        step = np.zeros(len(right))
        step[active] = cho_solve(self._factor, right[active], check_finite=False)
        return step


def working_set(support: np.ndarray, excess: np.ndarray) -> np.ndarray:
    """The support, grown by up to half with the weights whose slope most exceeds their penalty."""
    waiting = np.flatnonzero(~support & (excess > 0))
    chosen = support.copy()
    chosen.flat[waiting[np.argsort(-excess.flat[waiting])[: 10 + support.sum() // 2]]] = True
    return chosen
