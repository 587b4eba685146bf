"""When each arm fitted its training rows, and when it generalized, if that came much later."""

from collections.abc import Sequence
from dataclasses import dataclass

from study.engine.requests import MEAN_PREDICTOR
from study.records import Comparison
from study.records.scores import Curves
from study.report.wording import label
from study.tasks.metrics import ACCURACY

FITTED, GENERALIZED = 0.99, 0.95  # accuracies on the training and on the test rows
# A model has only memorized its training rows if, once it fits them, its test accuracy has come
# less than this share of the way from guessing to 1.
BY_ROTE = 0.25


@dataclass(frozen=True)
class Progress:
    """One arm's mean accuracies over training."""

    steps: Sequence[int]
    train: Sequence[float]
    test: Sequence[float]

    def _first(self, accuracies: Sequence[float], level: float) -> int | None:
        return next((s for s, a in zip(self.steps, accuracies, strict=True) if a >= level), None)

    @property
    def fitted(self) -> int | None:
        return self._first(self.train, FITTED)

    @property
    def generalized(self) -> int | None:
        return self._first(self.test, GENERALIZED)

    def memorized(self, guessing: float) -> bool:
        """Whether it fitted the training rows while it did little better than a guess on others."""
        fitted, limit = self.fitted, guessing + BY_ROTE * (1 - guessing)
        return fitted is not None and self.test[self.steps.index(fitted)] < limit


def unit(comparison: Comparison) -> str:
    """The unit of training time. The user's own loop has unknown steps, so it gets epochs."""
    return "epoch" if comparison.experiment.training.loop else "step"


def _progress(comparison: Comparison, curves: Curves | None) -> Progress | None:
    if not (curves and curves.train_metric and curves.test_metric):
        return None
    training = comparison.experiment.training
    per_epoch = 1 if training.loop else comparison.design.steps // training.epochs
    steps = [epoch * per_epoch for epoch in curves.epochs]
    return Progress(steps, curves.train_metric.mean, curves.test_metric.mean)


def progress(comparison: Comparison) -> dict[str, Progress]:
    """Each arm's progress, if the metric is accuracy and some arm memorized. Otherwise empty."""
    if comparison.measure.metric is not ACCURACY:
        return {}
    arms = comparison.arms.items()
    found = {n: own for n, arm in arms if (own := _progress(comparison, arm.score.curves))}
    prior = comparison.references.get(MEAN_PREDICTOR)
    guessing = 1 - prior.error.mean if prior else 0
    return found if any(own.memorized(guessing) for own in found.values()) else {}


def sentences(comparison: Comparison, arms: Sequence[str]) -> str | None:
    found, told, when = progress(comparison), [], unit(comparison)
    for name in filter(found.__contains__, dict.fromkeys(arms)):
        own = found[name]
        fit = f"fits the training rows at {when} {own.fitted:,}" if own.fitted else ""
        rest = f"never generalizes: its test accuracy ends at {own.test[-1]:.4f}"
        if own.generalized:
            rest = f"generalizes at {when} {own.generalized:,}"
        told.append(
            f"With {label(comparison, name)}, the network "
            f"{fit or 'never fits the training rows'} and {rest}."
        )
    return " ".join(told) or None
