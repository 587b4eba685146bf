"""What a study judges by: its loss, or the metric that `search.metric` names."""

from dataclasses import dataclass
from typing import Any

from study.config.experiment import Experiment
from study.records.scores import Estimate
from study.tasks.metrics import LOSS, METRICS, Metric, metric_for

# Solvers and float32 leave errors in a prediction of up to this share of the target's spread.
PRECISION = 1e-5


@dataclass(frozen=True)
class Measure:
    """The loss or metric that a study judges by. Inside a study it is an error: lower is better."""

    metric: Metric | None = None  # None for the loss
    # Whether a perfect prediction has the error 0. That is unknown for the user's own function,
    # which may include any constant.
    has_zero: bool = True
    # Differences below this share of the constant prediction's error are rounding error.
    resolution: float = PRECISION**2

    @property
    def label(self) -> str:
        return self.metric.label if self.metric else LOSS

    @property
    def name(self) -> str:
        """The name of the built-in metric, or of the user's function."""
        return self.metric.name if self.metric and self.metric.name in METRICS else self.label

    @property
    def is_share(self) -> bool:
        return self.metric is not None and self.metric.is_share

    def shown(self, error: Any) -> Any:
        """Converts an error back to the metric, as from 1 − accuracy to accuracy."""
        return self.metric.shown(error) if self.metric and error is not None else error

    def shown_estimate(self, error: Estimate) -> Estimate:
        return error.subtracted_from(1) if self.is_share else error

    def shown_change(self, change: Estimate) -> Estimate:
        return change.subtracted_from(0) if self.is_share else change


def loss_measure(experiment: Experiment, classes: int) -> Measure:
    """The measure for a study that is judged by its loss.

    A squared error's resolution is the square of the predictions' precision.
    """
    own = experiment.model.loss is not None
    return Measure(None, not own, PRECISION if classes and not own else PRECISION**2)


def measure_for(experiment: Experiment, classes: int) -> Measure:
    if (metric := metric_for(experiment.search.metric)) is None:
        return loss_measure(experiment, classes)
    built_in = metric.name in METRICS
    return Measure(metric, built_in, PRECISION if built_in else PRECISION**2)
