"""What confirmation and explanation need to know of each fitted model, besides its losses."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial

import numpy as np

from study.data.replicate import Replicate
from study.engine.requests import Request
from study.engine.resources import Resources
from study.solvers.risk import split_risk
from study.tasks.metrics import Metric
from study.training.outcome import HELD_OUT, Fitted

# A score that is no mean over rows is computed anew for each block, so it gets fewer of them.
JACKKNIFE_BLOCKS = 40
SPREAD_BLOCKS = 20
Score = Callable[[np.ndarray], np.ndarray]  # of some rows: [replicate, trial]


@dataclass(frozen=True)
class Predictions:
    """A cohort's fitted models, whichever fitter made them. Arrays start [replicate, trial]."""

    matrices: np.ndarray | None  # a linear model's [..., output, feature], the bias last
    starts: np.ndarray | None  # a linear model's first weights: [replicate, feature]
    loss: Callable[[int, np.ndarray], np.ndarray]  # on some TRAIN or HELD_OUT rows
    error: Callable[[Metric, np.ndarray], np.ndarray]  # on some held-out rows


def errors_of(
    replicates: Sequence[Replicate], held_out: Callable[[], np.ndarray]
) -> Callable[[Metric, np.ndarray], np.ndarray]:
    """`Predictions.error`, given the outputs [replicate, trial, output, row]."""
    outputs = cache(held_out)

    @cache
    def values(metric: Metric, at: int) -> np.ndarray:
        return replicates[at].row_values(metric, outputs()[at], replicates[at].y_held)

    return lambda metric, rows: np.array(
        [
            metric.error(values(metric, at)[..., rows], r.y_held[rows])
            for at, r in enumerate(replicates)
        ]
    )


def details(
    resources: Resources, request: Request, replicates: Sequence[Replicate], models: Predictions
) -> np.ndarray:
    """[trial, replicate] of `Fitted`, or of None where only losses are wanted."""
    result = np.full((len(request.settings), len(replicates)), None)
    if request.wanted == "losses":
        return result
    population = resources.source.population(request.experiment)
    scored = _scores(replicates[0], models) if request.wanted == "scores" else None
    for trial, at in np.ndindex(result.shape):
        rows = replicates[at]
        weights = None if models.matrices is None else models.matrices[at, trial]
        if scored is None:
            result[trial, at] = Fitted(rows.encoder, rows.y_shift, rows.y_scale, weights)
            continue
        # The weights stay behind: those of thousands of wide models would not fit in memory.
        fitted = result[trial, at] = scored(at, trial)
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


def _scores(rows: Replicate, models: Predictions) -> Callable[[int, int], Fitted]:
    """Gives the further scores of one replicate and trial.

    Replicates on a fixed test set differ in their seeds alone, so they share their blocks. The
    user's own loss or metric always gets blocks, since its margin follows from their spread.
    """
    every, task = np.arange(len(rows.y_held)), rows.task
    quality = {m.name: m.shown(models.error(m, every)) for m in rows.reported}
    is_own = not task.is_row_mean or any(m.function for m in rows.metrics)
    parts = rows.blocks or ([], np.array_split(every, SPREAD_BLOCKS) if is_own else [])
    losses = {
        part: np.array([rows.y_scale**2, 1])
        * _by_block(partial(models.loss, part), blocks, task.is_row_mean)
        for part, blocks in enumerate(parts)
        if blocks
    }
    errors = {
        m.name: _by_block(partial(models.error, m), blocks, m.is_row_mean and task.is_row_mean)
        for m in rows.metrics
        if (blocks := parts[HELD_OUT])
    }
    return lambda *member: Fitted(
        quality={name: float(v[member]) for name, v in quality.items() if np.isfinite(v[member])},
        blocks=tuple(losses[p][member] if p in losses else np.empty((0, 2)) for p in range(2)),
        error_blocks={name: part[member] for name, part in errors.items()},
    )


def _by_block(score: Score, blocks: Sequence[np.ndarray], is_row_mean: bool) -> np.ndarray:
    """[replicate, trial, block, value | rows]

    For a mean over rows, a block's value is its own score. For any other score S of N rows it is
    the jackknife's pseudo-value, (N·S − (N − n)·S without the block's n rows)/n.
    An empty block has the value 0.
    """
    if not is_row_mean:
        count = min(len(blocks), JACKKNIFE_BLOCKS)
        blocks = [np.concatenate(blocks[at::count]) for at in range(count)]
    sizes = np.array([len(block) for block in blocks])
    filled = [block for block in blocks if len(block)]
    if is_row_mean or len(filled) < 2:
        found = np.stack([score(block) for block in filled], -1)
    else:
        whole = score(every := np.sort(np.concatenate(filled)))
        rests = (np.setdiff1d(every, block) for block in filled)
        shifts = [(whole - score(rest)) * len(rest) / (len(every) - len(rest)) for rest in rests]
        found = whole[..., None] + np.nan_to_num(np.stack(shifts, -1))
    values = np.zeros((*found.shape[:-1], len(blocks)))
    values[..., sizes > 0] = found
    return np.stack([values, np.broadcast_to(sizes, values.shape)], -1)
