"""A worker's job for the exact fitter, in NumPy from start to score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from study.data.replicate import Replicate
from study.engine.fitters.details import Predictions, details, errors_of
from study.engine.requests import MEAN_PREDICTOR, Request
from study.engine.resources import Resources
from study.solvers.exact import Problem
from study.tasks.base import BuiltInTask
from study.training.outcome import HELD_OUT, L1_NORM, NORM, TRAIN, Outcome, joined
from study.training.repeatable import repeatable_numpy

_SCORED_AT_ONCE = 2**20  # outputs
# The fits of a search inside an outer fold only pick a strength, so they need fewer digits.
SLACK = 1e-3


def solve_all(resources: Resources, requests: Sequence[Request]) -> list[Outcome]:
    """The requests have the same replicates, and share each one's decompositions."""
    experiment, by_replicate = requests[0].experiment, []
    if experiment.model.loss:  # then only the constant prediction is solved, and by torch
        from study.engine.fitters.constant import fit_constant

        replicates = [resources.replicate(experiment, draw) for draw in requests[0].draws]
        return [joined([fit_constant(resources, e, r) for r in replicates], 1) for e in requests]
    with repeatable_numpy(experiment.training):
        for draw in requests[0].draws:
            rows = resources.replicate(experiment, draw)
            if all(request.arm == MEAN_PREDICTOR for request in requests):
                rows = _without_features(rows)
            slack = 0 if draw.outer is None else SLACK
            problem = Problem(rows.x, rows.y, rows.task.classes, rows.penalized, slack)
            by_replicate.append([_solved(resources, each, rows, problem) for each in requests])
    return [joined(parts, 1) for parts in zip(*by_replicate, strict=True)]


def _without_features(rows: Replicate) -> Replicate:
    x, x_held = (np.empty((len(y), 0)) for y in (rows.y, rows.y_held))
    return replace(rows, x=x, x_held=x_held, encoder=None)


def _solved(resources: Resources, request: Request, rows: Replicate, problem: Problem) -> Outcome:
    task = rows.task
    assert isinstance(task, BuiltInTask)
    if request.arm == MEAN_PREDICTOR:
        rows = _without_features(rows)
        weights, bias = np.empty((1, task.outputs, 0)), task.constant(rows.y)[None]
    else:
        weights, bias = problem.solve(request.arm, request.settings)

    def outputs(x: np.ndarray) -> np.ndarray:
        """[trial, output, row]"""
        product = weights.reshape(bias.size, -1) @ x.T
        return np.asarray(product.reshape(*bias.shape, -1) + bias[..., None])

    def chunks(part: int, chosen: np.ndarray | slice) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The outputs and the targets."""
        x, y = (each[chosen] for each in ((rows.x, rows.y), (rows.x_held, rows.y_held))[part])
        size = max(32, _SCORED_AT_ONCE // bias.size)
        return ((outputs(x[at : at + size]), y[at : at + size]) for at in range(0, len(y), size))

    def loss(part: int, chosen: np.ndarray) -> np.ndarray:
        """[1, trial]"""
        sums = [task.row_losses(*chunk).sum(-1) for chunk in chunks(part, chosen)]
        return np.asarray(np.sum(sums, 0)[None] / len(chosen))

    def scores(part: int, y: np.ndarray) -> list[np.ndarray]:
        """The loss, and the error by each metric, each [trial]."""
        pieces = [
            (task.row_losses(*chunk).sum(-1), *(rows.row_values(m, *chunk) for m in rows.metrics))
            for chunk in chunks(part, slice(None))
        ]
        sums, *values = zip(*pieces, strict=True)
        pairs = zip(rows.metrics, values, strict=True)
        return [np.sum(sums, 0) / len(y), *(m.error(np.concatenate(v, -1), y) for m, v in pairs)]

    losses, *errors = zip(scores(TRAIN, rows.y), scores(HELD_OUT, rows.y_held), strict=True)
    penalized = weights[:, :, rows.penalized].reshape(len(weights), -1)
    sizes = [np.linalg.norm(penalized, order, 1) if penalized.size else [0] for order in (2, 1, 0)]
    final = np.column_stack([*losses, *sizes])[:, None]
    final[..., :NORM] *= rows.y_scale**2
    predictions = Predictions(
        matrices=np.concatenate([weights, bias[..., None]], -1)[None],
        starts=np.zeros((1, weights.shape[-1])),
        loss=loss,
        error=errors_of([rows], lambda: outputs(rows.x_held)[None]),
    )
    return Outcome(
        curves=np.column_stack([final[:, 0, :L1_NORM], *chain(*errors)])[:, None, None],
        final=final,
        ceiling=np.full((len(final), 1), np.inf),
        pruned_at=np.zeros((len(final), 1), int),
        fitted=details(resources, request, [rows], predictions),
    )
