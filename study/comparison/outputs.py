"""Measures a network's calibration and the variance between seeds, from its held-out outputs."""

from collections.abc import Sequence

import numpy as np

from study.records.gains import WIDEST_TEMPERATURE
from study.tasks.classification import Classification
from study.tasks.metrics import Metric
from study.tasks.regression import Regression
from study.training.held_outputs import HeldOutputs


def loss(held: HeldOutputs, has_classes: bool, temperature: float = 1.0) -> float:
    """The log loss, or half the mean squared error."""
    task = Classification() if has_classes else Regression()
    return float(task.row_losses(held.outputs.astype(float) / temperature, held.y).mean())


def temperature(validation: Sequence[HeldOutputs]) -> float:
    """The divisor of the logits that gives these predictions the lowest log loss.

    If every prediction is right, the loss keeps falling as the temperature goes to 0. To prevent
    that, the targets are smoothed by as much as one prediction weighs.
    """
    from scipy.optimize import minimize_scalar  # slow to import

    outputs, y = (np.concatenate(each, -1) for each in zip(*validation, strict=True))
    logits = outputs.astype(float)
    if len(logits) == 1:
        logits = np.vstack([np.zeros_like(logits), logits])
    spread = 1 / (len(y) + 1)
    expected = ((1 - spread) * logits[y, np.arange(len(y))] + spread * logits.mean(0)).mean()
    top = logits.max(0)
    logits -= top

    def smoothed_loss(log_temperature: float) -> float:
        scale = np.exp(-log_temperature)
        return float(np.log(np.exp(scale * logits).sum(0)).mean() + scale * (top.mean() - expected))

    reach = np.log(WIDEST_TEMPERATURE)
    return float(np.exp(minimize_scalar(smoothed_loss, bounds=(-reach, reach)).x))


def variance(seeds: Sequence[HeldOutputs], has_classes: bool, metric: Metric | None) -> float:
    """The mean error of fits on the same rows, less the error of their averaged output."""

    def error(held: HeldOutputs) -> float:
        if metric is None:
            return loss(held, has_classes)
        return float(metric.error(metric.of_rows(*held), held.y))

    averaged = HeldOutputs(np.mean([each.outputs for each in seeds], 0, float), seeds[0].y)
    return float(np.mean([error(each) for each in seeds])) - error(averaged)
