"""Linear models solved to convergence: the minimum of mean loss + λ·Ω(w), with a free intercept.

The loss is ½(ŷ − y)², or the log loss for classes. The solvers that need SciPy or scikit-learn are
imported on first use, since ridge needs neither.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from study.regularizers import REGULARIZERS
from study.solvers.design import DesignMatrix
from study.solvers.evidence import Evidence, maximize_evidence
from study.solvers.ridge import degrees_of_freedom, ridge
from study.solvers.subset import Subsets

if TYPE_CHECKING:
    from study.solvers.logistic import Logistic

Settings = Sequence[Mapping[str, float]]


class Problem:
    """One training set: features x [n, p], used as given, and targets or class codes y [n].

    Columns that are False in `penalized` [p] are left out of every penalty and of k.
    Decompositions are kept between calls, but no answer depends on an earlier call.
    A classifier's fit may stop once its gradient is below `slack` times its strength.
    """

    def __init__(
        self,
        x: np.ndarray,
        y: np.ndarray,
        classes: int = 0,
        penalized: np.ndarray | None = None,
        slack: float = 0,
    ) -> None:
        self._x, self._y, self._classes, self._slack = x, y, classes, slack
        self._penalized = np.ones(x.shape[1], bool) if penalized is None else penalized
        self._outputs = classes if classes > 2 else 1

    def solve(self, arm: str, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
        """The weights [settings, outputs, p] and biases [settings, outputs] of an arm.

        Regression has one output. So do two classes, where it is the logit of class 1. More classes
        have one output each. If several unpenalized fits are equally good, the fit of minimum norm
        is returned.
        """
        form = REGULARIZERS[arm].exact
        if form and form.penalty:
            fits = self._penalized_fits([form.penalty(setting) for setting in settings])
        elif form and form.subset:
            fits = self._subset_fits([form.subset(setting) for setting in settings])
        else:
            raise ValueError(f"The arm '{arm}' has no exact solution.")
        free = self._design.free.shape[1]
        return self._design.restore(fits[..., :free], fits[..., free:])

    def degrees_of_freedom(self, strength: float) -> float:
        """Ridge's Σ d²/(d² + nλ), plus the unpenalized columns."""
        return degrees_of_freedom(self._design, strength)

    def evidence(self, noise: float | None = None) -> Evidence | None:
        """The L2 strength of greatest marginal likelihood. None for classes and constant data."""
        return None if self._classes else maximize_evidence(self._design, noise)

    def separable(self) -> bool:
        """Whether a linear rule gets every row's class right. False for regression."""
        return bool(self._classes) and self._logistic.separable()

    def _penalized_fits(self, penalties: Sequence[tuple[float, float]]) -> np.ndarray:
        """The coefficients for pairs of λ and L1 ratio. Each ratio is one path of descending λ."""
        strengths, ratios = np.array(penalties, float).reshape(-1, 2).T
        ratios[strengths == 0] = 0
        fits = self._blank(len(strengths))
        for ratio in np.unique(ratios):
            group = ratios == ratio
            negated, places = np.unique(-strengths[group], return_inverse=True)
            if self._classes:
                fits[group] = self._logistic.path(-negated, ratio)[places]
            else:
                fits[group, 0, len(self._design.free_fit) :] = self._path(-negated, ratio)[places]
        return fits

    def _path(self, strengths: np.ndarray, ratio: float) -> np.ndarray:
        if not ratio or not self._design.x.size:
            return ridge(self._design, strengths)
        from study.solvers.lasso import elastic_net

        return elastic_net(self._design, strengths, ratio)

    def _subset_fits(self, sizes: Sequence[float]) -> np.ndarray:
        if self._classes:
            raise ValueError("Best subsets are solved for regression only.")
        fits = self._blank(len(sizes))
        for fit, k in zip(fits, sizes, strict=True):
            fit[0, len(self._design.free_fit) :] = self._subsets.fit(k)
        return fits

    def _blank(self, count: int) -> np.ndarray:
        """Coefficients [count, outputs, f + q] of least squares on the free columns alone."""
        row = np.append(self._design.free_fit, np.zeros(self._design.x.shape[1]))
        return np.tile(row, (count, self._outputs, 1))

    @cached_property
    def _design(self) -> DesignMatrix:
        return DesignMatrix(np.asarray(self._x, float), np.asarray(self._y, float), self._penalized)

    @cached_property
    def _subsets(self) -> Subsets:
        return Subsets(self._design)

    @cached_property
    def _logistic(self) -> Logistic:
        from study.solvers.logistic import Logistic

        return Logistic(self._design, self._y, self._classes, self._slack)
