"""What a confirmation stores. An error is the loss or the study's metric, where lower is better."""

from typing import Literal

from pydantic import BaseModel

from study.regularizers.base import Setting

Verdict = Literal["helps", "no_clear_effect", "hurts"]
Answer = Verdict | Literal["negligible", "undecided"]
MOST_FACTOR = 100.0  # a larger shortfall is stored as this


class Estimate(BaseModel):
    """A mean and its interval. With a single replicate there is no interval."""

    mean: float
    low: float | None
    high: float | None

    def subtracted_from(self, value: float) -> "Estimate":
        low, high = (None if end is None else value - end for end in (self.high, self.low))
        return Estimate(mean=value - self.mean, low=low, high=high)


class Band(BaseModel):
    """For each epoch, the mean over replicates and their 10th and 90th percentiles."""

    mean: list[float]
    low: list[float]
    high: list[float]


class Curves(BaseModel):
    epochs: list[int]
    train_loss: Band
    test_loss: Band
    # In the metric's own direction, if `search.metric` is not the loss.
    train_metric: Band | None = None
    test_metric: Band | None = None


class Risk(BaseModel):
    """The expected test loss of a linear model, in parts that sum to it. Means over replicates."""

    # The error from starting weights that survive in the directions that no training row spans.
    leftover_start: float
    unseen_signal: float  # the rest of the error in those directions
    span_error: float  # error within the span of the training rows
    intercept: float
    noise: float
    cross_term: float  # it may be negative

    @property
    def total(self) -> float:
        return float(sum(self.model_dump().values()))


class Score(BaseModel):
    """How one setting did in confirmation.

    A replicate that diverged is counted, and scored at the loss that marks divergence, so with
    `diverged` above zero the true mean losses are higher than these.
    """

    params: Setting
    train_loss: Estimate
    test_loss: Estimate
    gap: Estimate
    weight_norm: Estimate
    median_test_loss: float
    norm_range: tuple[float, float]  # the central 99% of single replicates' ‖w‖
    l1_norm: float
    nonzeros: float
    diverged: int
    # "rmse" and "r2", or "accuracy" and "auc", and the study's metric.
    quality: dict[str, float] = {}
    curves: Curves | None = None  # None for exact solutions
    risk: Risk | None = None  # for a linear model on a linear synthetic signal
    metric_error: Estimate | None = None  # on the test rows, if `search.metric` is not the loss

    @property
    def error(self) -> Estimate:
        """What the verdict goes by."""
        return self.metric_error or self.test_loss


class Shortfall(BaseModel):
    """What would probably settle an undecided comparison, if the estimate stayed where it is."""

    of: Literal["replicates", "rows"]
    factor: float  # how many times as many are needed


class Change(BaseModel):
    """One test error minus another, paired over replicates."""

    estimate: Estimate  # at 95%
    adjusted: Estimate  # widened for the number of comparisons; it gives the verdict
    median: float
    # The share of replicates in which the first error is lower. None if all have the same rows.
    win_rate: float | None
    verdict: Verdict
    margin: float | None = None  # the smallest change that matters; format 1 did not store it
    negligible: bool = False  # two one-sided tests put the change within the margin
    is_rounding: bool = False  # the change is no larger than rounding error
    shortfall: Shortfall | None = None

    @property
    def answer(self) -> Answer:
        """Format 1 did not tell a negligible change from an undecided one."""
        if self.verdict != "no_clear_effect" or self.margin is None:
            return self.verdict
        return "negligible" if self.negligible else "undecided"
