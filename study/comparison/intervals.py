"""Intervals for a mean that survive heavy tails, overlapping folds and a finite test set."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, stdtrit

from study import seeds
from study.records import Change, Estimate

LEVEL = 0.95
# Some differences below this share of the loss are not the regularizer's: two searches end at
# slightly different rates, and folds' models have other strengths than the final one.
RESOLUTION = 0.01
_FEW = 10  # fewer values than this say too little about their own shape
_MOST = 500
_DRAWS = 10_000


@lru_cache(maxsize=8)
def _weights(count: int, concentration: float) -> np.ndarray:
    return seeds.stream(0, "bootstrap").dirichlet(np.full(count, concentration), _DRAWS)


def margins(values: np.ndarray, level: float = LEVEL, overlap: float = 0.0) -> np.ndarray:
    """How far the interval of the mean reaches below and above it.

    The mean's variance is s²·(1/n + overlap); for folds, overlap = test rows/training rows is
    Nadeau and Bengio's correction. The interval is a Bayesian bootstrap whose Dirichlet weights
    are spread to give that variance, widened by t/z. On normal values it agrees with the
    t-interval. On skewed ones it leans with them, and it never leaves their range, so an arm
    that wins every draw is not called unclear because one win was huge.
    """
    if len(values) > _MOST:
        values = deviations(
            *np.array([(v.mean(), len(v)) for v in np.array_split(values, _MOST)]).T
        )
    count, tail = len(values), (1 - level) / 2
    t, share = stdtrit(count - 1, 1 - tail), 1 / count + overlap
    # Dirichlet(α) weights give the weighted mean a variance of s²·(1 − 1/n)/(n·α + 1).
    concentration = ((1 - 1 / count) / (share * (t / ndtri(1 - tail)) ** 2) - 1) / count
    if count < _FEW or concentration * count < 0.5:
        return np.full(2, t * values.std(ddof=1) * np.sqrt(share))
    low, high = np.quantile(
        _weights(count, concentration) @ (values - values.mean()), [tail, 1 - tail]
    )
    return np.array([-low, high]).clip(0)


def deviations(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """For blocks of unequal sizes: values whose mean varies as the mean over all rows does."""
    result: np.ndarray = (means - np.average(means, weights=sizes)) * sizes / sizes.mean()
    return result


@dataclass(frozen=True)
class Sample:
    """One quantity in each replicate, with all that makes its mean uncertain."""

    values: np.ndarray
    overlap: float = 0.0
    # On a fixed test set, replicates are only seeds. The choice of rows adds to their spread:
    # `deviations` of the training blocks and of the held-out blocks.
    rows: tuple[np.ndarray, ...] = ()
    trained: bool = False  # by gradient steps, at a tuned rate

    def __sub__(self, other: Sample) -> Sample:
        rows = tuple(own - theirs for own, theirs in zip(self.rows, other.rows, strict=True))
        return Sample(self.values - other.values, self.overlap, rows)

    def estimate(self, level: float = LEVEL, floor: float = -np.inf, slack: float = 0) -> Estimate:
        """`slack` is added on both sides."""
        mean = float(self.values.mean())
        sources = [margins(part, level) for part in self.rows if len(part) > 1]
        if len(self.values) > 1:
            sources.append(margins(self.values, level, self.overlap))
        if not sources or any(len(part) < 2 for part in self.rows):
            return Estimate(mean=mean, low=None, high=None)
        below, above = np.linalg.norm(sources, axis=0) + slack
        return Estimate(mean=mean, low=max(mean - below, floor), high=mean + above)

    def size(self) -> Estimate:
        """The estimate of a loss or a norm, which does not go below zero if no value does."""
        return self.estimate(floor=0.0 if self.values.min() >= 0 else -np.inf)


def change(first: Sample, second: Sample, comparisons: int = 1) -> Change:
    """First minus second, with Bonferroni's adjustment for the number of comparisons."""
    difference = first - second
    smaller = min(abs(first.values.mean()), abs(second.values.mean()))
    slack = RESOLUTION * smaller if first.overlap or first.trained or second.trained else 0
    adjusted = difference.estimate(1 - (1 - LEVEL) / comparisons, slack=slack)
    helps = adjusted.high is not None and adjusted.high < 0
    hurts = adjusted.low is not None and adjusted.low > 0
    return Change(
        estimate=difference.estimate(slack=slack),
        adjusted=adjusted,
        median=float(np.median(difference.values)),
        win_rate=float((difference.values < 0).mean()),
        verdict="helps" if helps else "hurts" if hurts else "no_clear_effect",
    )
