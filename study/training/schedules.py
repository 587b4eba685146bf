"""The built-in schedules of the learning rate."""

import math

from study.config.experiment import TrainingSettings


def schedule(training: TrainingSettings, steps_per_epoch: int, step: int) -> float:
    """The share of the learning rate that applies at a step, counted from 0."""
    warmup = round(training.warmup_epochs * steps_per_epoch)
    if step < warmup:
        return (step + 1) / warmup
    if training.schedule == "constant":
        return 1.0
    progress = (step - warmup) / (training.epochs * steps_per_epoch - warmup)
    return (1 + math.cos(math.pi * progress)) / 2
