"""Tries the user's model on one batch before the study starts."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import torch

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.errors import BadInput
from study.regularizers import CONTROL, REGULARIZERS
from study.training.geometry import Weights
from study.training.stacked.custom import StackedModule, build
from study.training.stacked.loop import Cohort
from study.training.stacked.members import Members
from study.training.torch_state import repeatable
from study.usercode.code import UserCode
from study.usercode.export import try_export

# Stacking saves Python's overhead on each step. Past this much arithmetic a step (parameters ×
# batch rows), or this many input values a batch, that overhead no longer matters.
STACK_BELOW_WORK, STACK_BELOW_INPUTS = 2**21, 2**15


def _check_fresh(code: UserCode, replicate: Replicate) -> None:
    """What two modules share would carry one trial's training into the next."""
    modules = [build(code.functions["model.factory"], replicate) for _ in range(2)]
    first, second = ({*map(id, m.parameters()), *map(id, m.buffers())} for m in modules)
    if first & second:
        raise BadInput(
            "The model factory must build a new module each time, but its modules share "
            "parameters. Wrap a part that exists already in copy.deepcopy()."
        )


@contextmanager
def _stepped(
    experiment: ResolvedExperiment, whole: Replicate, code: UserCode, trials: int
) -> Iterator[tuple[StackedModule, int]]:
    """The model after it has trained and been scored on one batch, and that batch's size."""
    batch = experiment.training.batch_size
    x, y = whole.x[: max(batch, 2)], whole.y[: max(batch, 2)]
    regularizer = REGULARIZERS["dropout" if "dropout" in experiment.arms else CONTROL]
    replicate = replace(whole, x=x, y=y, x_held=x, y_held=y)
    members = Members(experiment, regularizer, [regularizer.neutral] * trials, [replicate])
    with repeatable(experiment.training):
        _check_fresh(code, replicate)
        model = StackedModule(members, code)
        cohort = Cohort(model, members)
        inputs, targets = cohort.train_rows.x, cohort.train_rows.y
        model.gradients(inputs[:, :batch], targets[:, :batch])
        once = model.losses(inputs, targets)
        twice = model.losses(torch.cat([inputs] * 2, 1), torch.cat([targets] * 2, 1))
        if once.any() and torch.allclose(twice, 2 * once, rtol=1e-3, atol=0):
            raise BadInput("model.loss sums over rows. It must return their mean, or one each.")
        yield model, x.size


def starting_weights(
    experiment: ResolvedExperiment, replicate: Replicate, code: UserCode
) -> Weights:
    try:
        with _stepped(experiment, replicate, code, 1) as (model, _):
            weights = model.weights()
            parameters = sum(p.value.numel() for p in model.parameters)
            _, unsaved = try_export(model.module(), torch.as_tensor(replicate.x[:2]).float())
    except BadInput:
        raise
    except Exception as error:
        raise BadInput(f"The model failed on its first batch: {error!r}") from error
    if not weights.numel():
        raise BadInput("No parameter of the model is regularized. Name some in model.decay_mask.")
    return Weights(
        parameters, weights.numel(), float(weights.norm()), float(weights.abs().sum()), unsaved
    )


def stacks(
    experiment: ResolvedExperiment, asked: bool | None, replicate: Replicate, code: UserCode
) -> bool:
    """Whether to train through torch.func. It follows from the model, never from a timing."""
    training = experiment.training
    parameters = starting_weights(experiment, replicate, code).parameters
    if asked is False:
        return False
    try:
        with _stepped(experiment, replicate, code, 2) as (_, inputs):
            pass
    except (RuntimeError, ValueError, TypeError, AssertionError) as error:
        if asked:
            raise BadInput(
                f"training.stacked is true, but torch.func refuses the model: {error}"
            ) from None
        return False
    small = parameters * training.batch_size < STACK_BELOW_WORK and inputs < STACK_BELOW_INPUTS
    # A pruned member of a stack trains on with the others, so pruning pays only one at a time.
    return bool(asked or ((small or training.device != "cpu") and not experiment.search.prune))
