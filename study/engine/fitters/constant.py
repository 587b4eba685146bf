"""The best prediction that ignores the features, under the user's own loss."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from study.data.replicate import Replicate
from study.engine.fitters.details import Predictions, details
from study.engine.requests import Request
from study.engine.resources import Resources
from study.training.models import model_for
from study.training.outcome import HELD_OUT, Outcome
from study.training.plain.scorer import Scorer, evaluating
from study.training.plain.scores import MOST_ROWS_AT_ONCE, Scores
from study.training.torch_state import repeatable
from study.usercode.randomness import Randomness


def fit_constant(resources: Resources, request: Request, rows: Replicate) -> Outcome:
    """Finds the best constant prediction.

    The user's module is called once, to see what kind of output the loss expects.
    """
    experiment, code = request.experiment, resources.code
    with repeatable(experiment.training):
        with (
            Randomness(code.functions).seeded(rows.seed, experiment.training.device),
            model_for(experiment).started(rows, code, {}) as module,
        ):
            forward = Scorer(experiment, rows, in_full=False).forward(module)
            with evaluating(module, rows.seed):
                output, target = forward(module, forward.example)
        parts = [
            torch.tensor(y).to(target).reshape(-1, *target.shape[1:]) for y in (rows.y, rows.y_held)
        ]
        best = _minimized(rows, output, parts[0][:: -(-len(rows.y) // MOST_ROWS_AT_ONCE)])
        scores = [
            Scores(rows, rows.reported, [(np.arange(len(y)), _repeated(best, len(y)), y)])
            for y in parts
        ]
        losses = [part.loss() for part in scores]
        errors = [part.error(metric) for metric in rows.metrics for part in scores]
        predictions = Predictions(
            matrices=None,
            starts=None,
            loss=lambda part, chosen: np.full((1, 1), scores[part].loss(chosen)),
            error=lambda metric, chosen: np.full((1, 1), scores[HELD_OUT].error(metric, chosen)),
        )
        return Outcome(
            curves=np.array([[[[*losses, 0, *errors]]]]),
            final=np.array([[[*losses, 0, 0, 0]]]),
            ceiling=np.full((1, 1), np.inf),
            pruned_at=np.zeros((1, 1), int),
            fitted=details(resources, request, [rows], predictions),
        )


def _repeated(one: Tensor, count: int) -> Tensor:
    return one.expand(count, *one.shape).clone()


def _link(output: Tensor) -> Callable[[Tensor], Tensor]:
    """From free values to outputs of the module's kind, which may be (log) probabilities."""
    ones = torch.ones(len(output)).to(output)
    if output[0].numel() > 1 and torch.allclose(output.flatten(1).sum(1), ones, atol=1e-3):
        return lambda values: values.softmax(-1)
    if output[0].numel() > 1 and torch.allclose(output.flatten(1).exp().sum(1), ones, atol=1e-3):
        return lambda values: values.log_softmax(-1)
    return lambda values: values


def _minimized(rows: Replicate, output: Tensor, target: Tensor) -> Tensor:
    """One row's output. The search starts from the mean, or from the classes' log frequencies."""
    start, link = np.array([rows.y.mean()]), _link(output)
    if rows.task.classes:
        start = np.log(np.bincount(rows.y, minlength=rows.task.classes).clip(0.5))
        start = np.diff(start) if output[0].numel() == 1 else start
    values = torch.tensor(start).to(output).reshape(output.shape[1:]).requires_grad_()
    optimizer = torch.optim.LBFGS([values], max_iter=50, line_search_fn="strong_wolfe")
    tried = []

    def loss() -> Tensor:
        optimizer.zero_grad()
        value = rows.task.module_loss(_repeated(link(values), len(target)), target)
        tried.append((value.nan_to_num(np.inf).item(), link(values).detach().clone()))
        value.backward()
        return value

    optimizer.step(loss)
    return min(tried, key=lambda pair: pair[0])[1]
