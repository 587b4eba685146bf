"""What confirmation and explanation need to know of each fitted model, besides its losses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np

from study.data.replicate import Replicate
from study.engine.requests import Request
from study.engine.resources import Resources
from study.solvers.risk import split_risk
from study.training.outcome import Fitted


@dataclass(frozen=True)
class Predictions:
    """A cohort's fitted models, whichever fitter made them. Arrays start [replicate, trial]."""

    matrices: np.ndarray | None  # a linear model's [..., output, feature], the bias last
    starts: np.ndarray | None  # a linear model's first weights: [replicate, feature]
    held_out: Callable[[], np.ndarray]  # the outputs [..., output, row]
    loss: Callable[[int, np.ndarray], np.ndarray]  # on some TRAIN or HELD_OUT rows


def details(
    resources: Resources, request: Request, replicates: Sequence[Replicate], models: Predictions
) -> np.ndarray:
    """[trial, replicate] of `Fitted`, or of None where only losses are wanted."""
    result = np.full((len(request.settings), len(replicates)), None)
    if request.wanted == "losses":
        return result
    population, held_out = resources.source.population(request.experiment), cache(models.held_out)
    blocks = _block_losses(replicates[0], models) if request.wanted == "scores" else []
    for trial, at in np.ndindex(result.shape):
        rows = replicates[at]
        weights = None if models.matrices is None else models.matrices[at, trial]
        if request.wanted == "model":
            result[trial, at] = Fitted(rows.encoder, rows.y_shift, rows.y_scale, weights)
            continue
        # The weights stay behind: those of thousands of wide models would not fit in memory.
        fitted = result[trial, at] = Fitted(blocks=tuple(part[at, trial] for part in blocks))
        fitted.quality = rows.task.quality(lambda: held_out()[at, trial], rows.y_held)  # noqa: B023
        if weights is None or models.starts is None:
            continue
        if rows.encoder is not None and request.experiment.regularizer(request.arm).sparse:
            kept = np.flatnonzero(weights[:, :-1].any(0))
            fitted.selected = np.array(rows.encoder.names, object)[kept].tolist()
        explainable = rows.x.size and np.isfinite(weights).all()
        if population is not None and population.signal == "linear" and explainable:
            own = weights[0]
            fitted.risk = split_risk(population, rows.x, models.starts[at], own[:-1], own[-1])
    return result


def _block_losses(rows: Replicate, models: Predictions) -> list[np.ndarray]:
    """For training and for held-out rows: [replicate, trial, block, loss | rows].

    Replicates on a fixed test set differ in their seeds alone, so they share their blocks.
    """
    result = []
    for part, blocks in enumerate(rows.blocks or ()):
        losses = np.stack([models.loss(part, block) for block in blocks], -1) * rows.y_scale**2
        sizes = np.broadcast_to([len(block) for block in blocks], losses.shape)
        result.append(np.stack([losses, sizes], -1))
    return result
