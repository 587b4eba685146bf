"""Confidence intervals for a mean, allowing for heavy tails, overlapping folds and few rows."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from scipy.special import ndtri, stdtrit

from study import seeds
from study.records import Estimate

LEVEL = 0.95
# The next two constants apply to a difference between two arms in nested folds. Both were set by
# simulation, and `python -m tests.coverage` measures the coverage that they give.
# This factor widens the interval, since each row also trains the models that score other rows.
SHARED_TRAINING = 1.2
TABLE_TO_TABLE = 30  # On n rows, a change varies between tables by √(this/n) of its own size.
_FEW = 30  # Fewer values than this get a t-interval instead of a bootstrap.
_SAME_LOSS = 1e-3  # Models whose test losses differ by less than this share count as one.
_ROUNDING = 1e-12  # A share this close to 0 or 1 differs from it only by rounding.
_FEW_TO_CLIP = 10  # Fewer values than this are never clipped.
_MOST = 500  # More values than this are averaged in this many blocks before the bootstrap.
_DRAWS = 10_000  # of the bootstrap


@lru_cache(maxsize=8)
def _weights(count: int, concentration: float) -> np.ndarray:
    return seeds.stream(0, "bootstrap").dirichlet(np.full(count, concentration), _DRAWS)


def _quantile(count: int, level: float) -> float:
    return float(stdtrit(count - 1, (1 + level) / 2))


def t_reach(values: np.ndarray, level: float, share: float) -> np.ndarray:
    """How far the t-interval reaches below and above the mean, whose variance is s²·share.

    One huge value widens both sides of a t-interval, although it is evidence for only one side.
    Clipping the high values can only lower the mean. So a lower bound for the clipped values' mean
    is also a lower bound for the unclipped mean, and the tighter bound is used. The upper side is
    treated likewise.

    Values are clipped only if one lies three interquartile ranges beyond a quartile, or if all have
    the same sign and differ twentyfold. Overlapping folds can share a sign by chance, so there the
    largest value must also be four times the median.
    """
    factor = _quantile(len(values), level) * np.sqrt(share)

    def below(values: np.ndarray) -> float:
        first, median, third = np.quantile(values, [0.25, 0.5, 0.75])
        is_one_sided = values.max() > 20 * values.min() > 0
        is_one_sided &= share <= 1 / len(values) or values.max() > 4 * median
        is_heavy = is_one_sided or values.max() > third + 3 * (third - first)
        caps = (third, median, first) if is_heavy and len(values) >= _FEW_TO_CLIP else ()
        clipped = (values, *(values.clip(max=cap) for cap in caps))
        return float(values.mean() - max(v.mean() - factor * v.std(ddof=1) for v in clipped))

    return np.array([below(values), below(-values)])


def reach(values: np.ndarray, level: float = LEVEL, overlap: float = 0.0) -> np.ndarray:
    """How far the interval of the mean reaches below and above it.

    The mean's variance is s²·(1/n + overlap). For folds, overlap = test rows/training rows, which
    is Nadeau and Bengio's correction.

    Many independent values get a Bayesian bootstrap, widened by t/z. It agrees with the t-interval
    on normal values, and is asymmetric on skewed ones. Few values get the t-interval, because a
    bootstrap cannot reach beyond their range.
    """
    if len(values) > _MOST:
        values = deviations(
            *np.array([(v.mean(), len(v)) for v in np.array_split(values, _MOST)]).T
        )
    count, tail = len(values), (1 - level) / 2
    if count < _FEW or overlap:
        return t_reach(values, level, 1 / count + overlap)
    # Dirichlet(α) weights give the weighted mean a variance of s²·(1 − 1/n)/(n·α + 1).
    concentration = ((count - 1) / (_quantile(count, level) / ndtri(1 - tail)) ** 2 - 1) / count
    low, high = np.quantile(
        _weights(count, concentration) @ (values - values.mean()), [tail, 1 - tail]
    )
    return np.array([-low, high]).clip(0)


def deviations(means: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each block's deviation from the overall mean, weighted by the block's size.

    The mean of these values has the same variance as the mean over all rows.
    """
    means, sizes = means[sizes > 0], sizes[sizes > 0]
    result: np.ndarray = (means - np.average(means, weights=sizes)) * sizes / sizes.mean()
    return result


@dataclass(frozen=True)
class OutOfFold:
    """A table's independent blocks of rows, as each outer fold scored them: [fold, block]."""

    errors: np.ndarray
    sizes: np.ndarray  # 0 where the fold did not hold the block out

    @property
    def rows(self) -> int:
        return int(self.sizes.max(0).sum())

    @property
    def deviations(self) -> np.ndarray:
        """The `deviations` of each block's mean error over the folds that held it out."""
        sizes = self.sizes.sum(0)
        return deviations((self.errors * self.sizes).sum(0) / sizes.clip(1), sizes)


@dataclass(frozen=True)
class Sample:
    """One quantity's value in each replicate, with what is needed for the interval of its mean."""

    values: np.ndarray
    overlap: float = 0.0  # for folds: the test rows divided by the training rows
    # On a fixed test set, replicates differ only in their seeds, so the choice of rows adds
    # uncertainty of its own. These are the `deviations` of the training blocks and of the held-out
    # blocks.
    rows: tuple[np.ndarray, ...] = ()
    out_of_fold: OutOfFold | None = None
    row_spread: float = 0.0  # the standard deviation of single rows' values, where it is known
    step: float = 0.0  # For a share such as accuracy: how much a single test row changes it.
    independent_rows: int = 1  # Beside a share: how many independent test rows or groups it has.
    losses: np.ndarray | None = None  # Beside a share: the test loss in each replicate.

    def __sub__(self, other: Sample) -> Difference:
        rows = tuple(own - theirs for own, theirs in zip(self.rows, other.rows, strict=True))
        paired = None
        if self.out_of_fold and other.out_of_fold:
            errors = self.out_of_fold.errors - other.out_of_fold.errors
            paired = replace(self.out_of_fold, errors=errors)
        step = 0 if self._is_same_model(other) else self.step
        return Difference(self.values - other.values, self.overlap, rows, paired, step=step)

    def _is_same_model(self, other: Sample) -> bool:
        """Different models can tie on a few rows, so an equal accuracy is not enough."""
        if self.losses is None or other.losses is None or (self.values != other.values).any():
            return False
        return bool(np.allclose(self.losses, other.losses, rtol=_SAME_LOSS, atol=0))

    def reach_of_rows(self, level: float) -> np.ndarray:
        """The part of the interval that comes from the choice of rows.

        More seeds do not shrink it.
        """
        sources = [
            t_reach(part, level, 1 / len(part)) if self.step else reach(part, level)
            for part in self.rows
        ]
        return np.asarray(np.linalg.norm([np.zeros(2), *sources], axis=0))

    def reach(self, level: float) -> np.ndarray:
        replicates = reach(self.values, level, self.overlap) if len(self.values) > 1 else 0
        return np.asarray(np.hypot(self.reach_of_rows(level), replicates))

    def estimate(self, level: float = LEVEL, floor: float = -np.inf) -> Estimate:
        mean = float(self.values.mean())
        if min((len(part) for part in self.rows), default=len(self.values)) < 2:
            return Estimate(mean=mean, low=None, high=None)
        below, above = self.reach(level)
        return Estimate(mean=mean, low=max(mean - below, floor), high=mean + above)

    def size(self) -> Estimate:
        """The estimate of an error or a norm, with its interval kept within the possible values.

        If a share is 0 or 1, its rows show no spread. It then gets Clopper and Pearson's interval,
        which on n independent rows has the width 1 − (α/2)^(1/n).
        """
        result = self.estimate(floor=0.0 if self.values.min() >= 0 else -np.inf)
        if self.step and result.high is not None:
            result.high = min(result.high, 1.0)
            width = 1 - ((1 - LEVEL) / 2) ** (1 / self.independent_rows)
            if abs(result.mean) < _ROUNDING:
                result.high = width
            elif abs(result.mean - 1) < _ROUNDING:
                result.low = 1 - width
        return result


class Difference(Sample):
    """One sample minus another, paired by replicate and by row."""

    def reach_of_rows(self, level: float) -> np.ndarray:
        return np.asarray(np.hypot(super().reach_of_rows(level), self._one_more_row(level)))

    def _one_more_row(self, level: float) -> float:
        """The uncertainty that one more test row would add to a share such as accuracy.

        Without it, a few rows that all favour one arm, or that all tie, would give
        too narrow an interval.
        """
        return float(ndtri((1 + level) / 2)) * self.step

    def reach(self, level: float) -> np.ndarray:
        """How far the interval of the difference reaches below and above its mean.

        In nested folds, the interval comes from the rows' out-of-fold differences. Those leave out
        the noise of training, so the interval is at least as wide as that of the folds'
        differences. They also leave out that an effect is larger on some tables than on others, so
        the end that lies away from zero is stretched.
        """
        if self.out_of_fold is None or len(blocks := self.out_of_fold.deviations) < 2:
            return super().reach(level)
        rows, folds = (t_reach(each, level, 1 / len(each)) for each in (blocks, self.values))
        plain = np.hypot(SHARED_TRAINING * np.maximum(rows, folds), self._one_more_row(level))
        mean, share = self.values.mean(), np.sqrt(TABLE_TO_TABLE / self.out_of_fold.rows)
        stretch = ndtri((1 + level) / 2) * share * np.array([-mean, mean]).clip(0)
        return np.asarray(np.hypot(plain, stretch))
