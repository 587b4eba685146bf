"""A worker's job for the plain fitter and for the user's loop: trains one module at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import cache, partial

import numpy as np
import torch
from torch import nn

from study import seeds
from study.data.replicate import Replicate
from study.engine.fitters.details import Predictions, details
from study.engine.requests import Request
from study.engine.resources import Resources
from study.regularizers.base import Regularizer, Setting
from study.tasks.base import BuiltInTask
from study.training.models import model_for
from study.training.outcome import DIVERGENCE, HELD_OUT, L1_NORM, NORM, TRAIN, Outcome, joined
from study.training.plain import loop, own_loop
from study.training.plain.forward import placement
from study.training.plain.history import Ending, History
from study.training.plain.scorer import Point, Scorer
from study.training.plain.structure import structure
from study.training.torch_state import repeatable
from study.usercode.export import try_export
from study.usercode.randomness import Randomness


@cache
def warm_up() -> None:
    """torch imports its compiler for the first optimizer, which would count as a slow first fit."""
    torch.optim.SGD([torch.zeros(1)])


def train_all(resources: Resources, requests: Sequence[Request]) -> list[Outcome]:
    experiment = requests[0].experiment
    with repeatable(experiment.training):
        replicates = [resources.replicate(experiment, draw) for draw in requests[0].draws]
        return [trained(request, replicates, resources) for request in requests]


def trained(request: Request, replicates: Sequence[Replicate], resources: Resources) -> Outcome:
    """Trains the request's one trial, or its trials that share a training.

    If a trial is pruned in the first replicate, it stops there in all.
    """
    if len(request.settings) > 1:
        return joined([_shared(request, replicate, resources) for replicate in replicates], 1)
    regularizer = request.experiment.regularizer(request.arm, resources.code.functions)
    (setting,), watch = request.settings, request.pruner(1) if request.pruner else None
    last = regularizer.epochs_trained(setting, request.experiment.training.epochs)
    parts, pruned_at = [], 0
    for replicate in replicates:
        scorer = Scorer(request.experiment, replicate, request.wanted == "scores")
        history = History(scorer, last, watch)
        with _fitted(resources, regularizer, setting, history) as (module, start):
            last, watch = history.last, None
            pruned_at = last if history.is_pruned else pruned_at
            ending = history.finish(module)
            fitted = _details(resources, request, module, start, history, ending.point)
            parts.append(_outcome(history, ending, fitted, pruned_at))
    return joined(parts, 1)


def _shared(request: Request, replicate: Replicate, resources: Resources) -> Outcome:
    """Scores several last epochs, or several averages of the weights, in one training."""
    regularizer, settings = request.experiment.regularizer(request.arm), request.settings
    scorer = Scorer(request.experiment, replicate, in_full=False)
    stops = [regularizer.epochs_trained(s, request.experiment.training.epochs) for s in settings]
    history = partial(History, scorer, max(stops), stops=stops)
    # Without an average, all trials score the same weights, and so share one history.
    histories = [history() for _ in settings] if regularizer.average else [history()] * len(stops)
    longest = histories[at := stops.index(max(stops))]
    others = [pair for pair in zip(settings, histories, strict=True) if pair[1] is not longest]
    with _fitted(resources, regularizer, settings[at], longest, others) as (module, _):
        # A fit that diverged, or a loop that returned early, has not reached every stop.
        endings = [
            own.endings.get(stop) or own.finish(module)
            for own, stop in zip(histories, stops, strict=True)
        ]
    parts = [_outcome(longest, ending, np.full((1, 1), None)) for ending in endings]
    if longest.reads_stop:  # the user's loop may train otherwise for an earlier stop
        alone = (replace(request, settings=(setting,)) for setting in settings)
        parts = [
            part if stop == max(stops) else trained(own, [replicate], resources)
            for part, stop, own in zip(parts, stops, alone, strict=True)
        ]
    return joined(parts, 0)


@contextmanager
def _fitted(
    resources: Resources,
    regularizer: Regularizer,
    setting: Setting,
    history: History,
    others: Sequence[tuple[Setting, History]] = (),
) -> Iterator[tuple[nn.Module, np.ndarray | None]]:
    """The trained module, and a linear model's first weights."""
    experiment, code = history.scorer.experiment, resources.code
    replicate, live = history.scorer.replicate, history.scorer.parts[TRAIN].live
    seed, model = seeds.derived(replicate.seed, "start"), model_for(experiment)
    holders = code.functions, None if live is None else live.part
    with Randomness(holders).seeded(seed, experiment.training.device):
        if experiment.training.loop:
            torch.manual_seed(seed)  # also on whichever GPU the loop chooses
            yield own_loop.run_loop(code, regularizer, setting, history, seed), None
            return
        with model.started(replicate, code, setting) as module:
            start = _matrix(module) if model.has_coefficients else None
            loop.train(module, code, regularizer, setting, history, others)
            yield module, start


def _matrix(layer: nn.Module) -> np.ndarray:
    """[output, feature], the bias last."""
    return np.column_stack([p.numpy(force=True) for p in layer.parameters()]).astype(float)


def _ceiling(history: History) -> float:
    """The loss above which a fit of the user's loop counts as diverged.

    The loop's model is never seen before training. So a constant prediction, if there is one,
    stands in for its starting loss.
    """
    rows, start = history.scorer.replicate, history.start
    if math.isnan(start) and isinstance(task := rows.task, BuiltInTask):
        outputs = np.broadcast_to(task.constant(rows.y)[:, None], (task.outputs, len(rows.y)))
        start = max(task.row_losses(x, rows.y).mean() for x in (outputs, 0 * outputs))
    if math.isnan(start):
        start = max(abs(history.first_loss), 1) if math.isfinite(history.first_loss) else 1e6
    return DIVERGENCE * start


def _outcome(history: History, ending: Ending, fitted: np.ndarray, pruned_at: int = 0) -> Outcome:
    curves, unit = ending.curves.copy(), history.scorer.replicate.y_scale**2
    curves[:, :NORM] *= unit
    return Outcome(
        curves=curves[None, None],
        final=np.array([[[*curves[-1, :L1_NORM], ending.l1_norm, ending.nonzeros]]]),
        ceiling=np.full((1, 1), _ceiling(history) * unit),
        pruned_at=np.full((1, 1), pruned_at),
        fitted=fitted,
    )


def _details(
    resources: Resources,
    request: Request,
    module: nn.Module,
    start: np.ndarray | None,
    history: History,
    point: Point,
) -> np.ndarray:
    """`Outcome.fitted`"""
    scorer = history.scorer
    fitted = details(resources, request, [scorer.replicate], _predictions(module, start, point))
    draw, forward = request.draws[0], scorer.forward(module)
    if request.wanted == "scores" and draw.number == 0:
        fitted[0, 0].structure = structure(module, scorer)
    if request.wanted == "scores" and start is None:
        fitted[0, 0].held_outputs = scorer.held_outputs(module)
        fitted[0, 0].layer_norms = history.layer_norms
    if draw.purpose == "final" and start is None:
        example = forward.call.arguments(forward.example.to(*placement(module)))
        fitted[0, 0].module, fitted[0, 0].unsaved = try_export(module, example)
        fitted[0, 0].call = asdict(forward.call) | {"is_tensor": torch.is_tensor(forward.example.x)}
    return fitted


def _predictions(module: nn.Module, start: np.ndarray | None, point: Point) -> Predictions:
    return Predictions(
        matrices=None if start is None else _matrix(module)[None, None],
        starts=None if start is None else start[:1, :-1],
        loss=lambda part, rows: np.full((1, 1), point.scores[part].loss(rows)),
        error=lambda metric, rows: np.full((1, 1), point.scores[HELD_OUT].error(metric, rows)),
    )
