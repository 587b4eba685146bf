"""From the outcome of a round's fits to its trials."""

from collections.abc import Sequence

import numpy as np

from study.errors import BadInput
from study.records import Round, Trial
from study.regularizers.base import Setting
from study.search.arms import Arm
from study.tasks.metrics import ACCURACY
from study.training.outcome import (
    HELD_OUT,
    L1_NORM,
    NONZEROS,
    NORM,
    TRAIN,
    Outcome,
    error_column,
    judged_column,
)


def scored(arm: Arm, settings: Sequence[Setting], outcome: Outcome, first_number: int) -> Round:
    trials = []
    for at, (setting, diverged) in enumerate(zip(settings, outcome.diverged, strict=True)):
        trial = Trial(arm=arm.name, number=first_number + at, state="diverged", setting=setting)
        if not diverged.any():
            trial.state = "pruned" if outcome.pruned_at[at, 0] else "complete"
            _add_scores(trial, arm, outcome.final[at], outcome.curves[at, :, -1])
        trials.append(trial)
    epochs = np.array(arm.fitter.epochs)
    exploded = (
        ~(outcome.curves[..., TRAIN] <= outcome.ceiling[..., None]) & outcome.diverged[..., None]
    )
    cut_short = epochs > np.where(outcome.pruned_at[:, :1], outcome.pruned_at[:, :1], np.inf)
    with np.errstate(all="ignore"):
        curves = outcome.curves.mean(1)
        errors = outcome.curves[..., NORM + 1 :]  # a fold with one class has no AUC
        curves[..., NORM + 1 :] = np.nansum(errors, 1) / (~np.isnan(errors)).sum(1)
    curves[exploded.any(1) | cut_short | ~np.isfinite(curves[..., :L1_NORM]).all(-1)] = np.nan
    judged = judged_column(arm.experiment.search.metric)
    return Round(trials, curves, outcome.curves[:, 0, :, judged])


def _add_scores(trial: Trial, arm: Arm, final: np.ndarray, last: np.ndarray) -> None:
    """`final` and `last`, the curves' last checkpoint, are [replicate, column]."""
    means = final.mean(0).tolist()
    trial.train_loss, trial.val_loss = means[TRAIN], means[HELD_OUT]
    trial.weight_norm, trial.l1_norm, trial.nonzeros = means[NORM], means[L1_NORM], means[NONZEROS]
    trial.val_error = _standard_error(final[:, HELD_OUT])
    for at, metric in enumerate(arm.metrics):
        errors = last[:, error_column(at, HELD_OUT)]
        errors = errors[np.isfinite(errors)]
        if metric == ACCURACY and errors.size:
            trial.val_accuracy = metric.shown(float(errors.mean()))
        if at == 0 and arm.measure.metric:
            if not errors.size:
                raise BadInput(
                    f"search.metric: the {metric.label} is not defined on any of the validation "
                    "sets. Choose another metric, or give validation rows that it can score."
                )
            trial.metric_error = float(errors.mean())
            trial.metric_standard_error = _standard_error(errors)


def _standard_error(values: np.ndarray) -> float | None:
    return float(values.std(ddof=1) / len(values) ** 0.5) if len(values) > 1 else None
