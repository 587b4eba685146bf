"""A worker's job for the plain fitter and for the user's loop: trains one module at a time."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict

import numpy as np
import torch
from torch import nn

from study import seeds
from study.data.replicate import Replicate
from study.engine.fitters.details import Predictions, details
from study.engine.requests import Request
from study.engine.resources import Resources
from study.regularizers.base import Regularizer
from study.tasks.base import BuiltInTask
from study.training.decay_mask import penalized
from study.training.models import model_for
from study.training.outcome import DIVERGENCE, HELD_OUT, L1_NORM, NORM, TRAIN, Outcome, joined
from study.training.plain import loop, own_loop
from study.training.plain.forward import placement
from study.training.plain.history import History
from study.training.plain.scorer import Point, Scorer
from study.training.plain.structure import structure
from study.training.torch_state import repeatable
from study.usercode.export import try_export
from study.usercode.randomness import Randomness


def train_all(resources: Resources, requests: Sequence[Request]) -> list[Outcome]:
    experiment = requests[0].experiment
    with repeatable(experiment.training):
        replicates = [resources.replicate(experiment, draw) for draw in requests[0].draws]
        return [trained(request, replicates, resources) for request in requests]


def trained(request: Request, replicates: Sequence[Replicate], resources: Resources) -> Outcome:
    """The request has one trial. If it is pruned in the first replicate, it stops there in all."""
    experiment, (setting,) = request.experiment, request.settings
    regularizer = experiment.regularizer(request.arm, resources.code.functions)
    last, watch = experiment.training.epochs, request.pruner(1) if request.pruner else None
    if regularizer.last_epoch:
        last = int(min(last, regularizer.last_epoch(setting)))
    parts, pruned_at = [], 0
    for replicate in replicates:
        history = History(Scorer(experiment, replicate, request.wanted == "scores"), last, watch)
        with _fitted(resources, request, regularizer, history) as (module, start):
            last, watch = history.last, None
            pruned_at = last if history.is_pruned else pruned_at
            parts.append(_outcome(resources, request, module, start, history, pruned_at))
    return joined(parts, 1)


@contextmanager
def _fitted(
    resources: Resources, request: Request, regularizer: Regularizer, history: History
) -> Iterator[tuple[nn.Module, np.ndarray | None]]:
    """The trained module, and a linear model's first weights."""
    experiment, (setting,), code = request.experiment, request.settings, resources.code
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
            loop.train(module, code, regularizer, setting, history)
            yield module, start


def _matrix(layer: nn.Module) -> np.ndarray:
    """[output, feature], the bias last."""
    return np.column_stack([p.numpy(force=True) for p in layer.parameters()]).astype(float)


def _ceiling(history: History) -> float:
    """A loop's model is never seen untrained. So a constant prediction stands in, if it can."""
    rows, start = history.scorer.replicate, history.start
    if math.isnan(start) and isinstance(task := rows.task, BuiltInTask):
        outputs = np.broadcast_to(task.constant(rows.y)[:, None], (task.outputs, len(rows.y)))
        start = max(task.row_losses(x, rows.y).mean() for x in (outputs, 0 * outputs))
    if math.isnan(start):
        start = max(abs(history.first_loss), 1) if math.isfinite(history.first_loss) else 1e6
    return DIVERGENCE * start


def _outcome(
    resources: Resources,
    request: Request,
    module: nn.Module,
    start: np.ndarray | None,
    history: History,
    pruned_at: int,
) -> Outcome:
    (curves, point), scorer = history.finish(module), history.scorer
    unit, weights = scorer.replicate.y_scale**2, penalized(module, request.experiment)
    curves[:, :NORM] *= unit
    sizes = [sum(size(w).item() for w in weights) for size in (_l1_norm, torch.count_nonzero)]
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
    return Outcome(
        curves=curves[None, None],
        final=np.array([[[*curves[-1, :L1_NORM], *sizes]]]),
        ceiling=np.full((1, 1), _ceiling(history) * unit),
        pruned_at=np.full((1, 1), pruned_at),
        fitted=fitted,
    )


def _l1_norm(weight: torch.Tensor) -> torch.Tensor:
    return weight.abs().sum()


def _predictions(module: nn.Module, start: np.ndarray | None, point: Point) -> Predictions:
    return Predictions(
        matrices=None if start is None else _matrix(module)[None, None],
        starts=None if start is None else start[:1, :-1],
        loss=lambda part, rows: np.full((1, 1), point.scores[part].loss(rows)),
        error=lambda metric, rows: np.full((1, 1), point.scores[HELD_OUT].error(metric, rows)),
    )
