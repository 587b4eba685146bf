"""Builds the user's module for a fit. One with pretrained weights is built once in a process."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import nn
from torch.nn.parameter import is_lazy

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.errors import BadInput
from study.regularizers.base import Setting
from study.training.plain.rows import Rows
from study.usercode.batches import Call, called
from study.usercode.code import UserCode
from study.usercode.export import preserved
from study.usercode.failures import refuse_lightning
from study.usercode.randomness import Randomness

_TEMPLATE = "template"  # in `UserCode.kept`
TEMPLATE_SEED = 0


def keywords(experiment: ResolvedExperiment, setting: Setting) -> dict[str, float]:
    """The user's own strengths that go to the factory.

    Those of other arms have their neutral value.
    """
    values = experiment.complete(setting)
    return {name: values[name] for name, own in experiment.regularizers.items() if not own.penalty}


def build(
    experiment: ResolvedExperiment, replicate: Replicate, code: UserCode, setting: Setting
) -> nn.Module:
    """Calls `factory()`, `factory(inputs)` or `factory(inputs, outputs)`, as it asks."""
    factory, own = code.functions["model.factory"], keywords(experiment, setting)
    parameters = inspect.signature(factory).parameters
    if all(p.kind != p.VAR_KEYWORD for p in parameters.values()):
        for name in own.keys() - parameters.keys():
            raise BadInput(
                f"regularizers.{name} has no penalty, so its strength goes to the model factory. "
                f"But the factory takes no keyword '{name}'."
            )
    shape = replicate.x.shape[1:]
    offered = (shape[0] if len(shape) == 1 else shape, replicate.task.classes or 1)
    needed = [
        name
        for name, p in parameters.items()
        if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD and name not in own
    ]
    module = factory(*offered[: len(needed)], **own)
    if not isinstance(module, nn.Module):
        raise BadInput(
            f"The model factory returned {type(module).__name__}, not a torch.nn.Module."
        )
    refuse_lightning(module)
    training = experiment.training
    module.to(training.device, getattr(torch, training.dtype))
    if any(map(is_lazy, (*module.parameters(), *module.buffers()))):
        first = Rows(replicate.x[:2], replicate.y[:2], training).first(2)
        with torch.no_grad():  # lazy layers take their shapes from a first input
            called(module.eval(), Call.of(module, first).arguments(first))
    if not any(parameter.requires_grad for parameter in module.parameters()):
        raise BadInput("The model has no parameter to train.")
    return module


def template(
    experiment: ResolvedExperiment, replicate: Replicate, code: UserCode, setting: Setting
) -> nn.Module:
    """The module from one fixed seed. It is built again only for other arguments."""
    training = experiment.training
    key = keywords(experiment, setting), replicate.x.shape[1:], training.device, training.dtype
    if code.kept.get(_TEMPLATE, (None,))[0] != key:
        forget_template(code)
        with Randomness(code.functions).seeded(TEMPLATE_SEED, training.device):
            code.kept[_TEMPLATE] = key, build(experiment, replicate, code, setting)
    module: nn.Module = code.kept[_TEMPLATE][1]
    return module


def forget_template(code: UserCode) -> None:
    code.kept.pop(_TEMPLATE, None)


@contextmanager
def started(
    experiment: ResolvedExperiment, replicate: Replicate, code: UserCode, setting: Setting
) -> Iterator[nn.Module]:
    """The module at its starting weights, which follow from torch's global generator."""
    if not experiment.model.pretrained:
        yield build(experiment, replicate, code, setting)
        return
    module = template(experiment, replicate, code, setting)
    with preserved(module):
        state = module.state_dict()
        for name in filter(state.__contains__, experiment.model.new_parameters):
            # Shuffling random weights amounts to drawing them anew, without knowing their
            # distribution.
            rows = state[name].reshape(len(state[name]) if state[name].ndim > 1 else 1, -1)
            shuffled = rows[:, torch.randperm(rows.shape[1]).to(rows.device)]
            state[name].copy_(shuffled.view(state[name].shape))
        try:
            yield module
        finally:
            module.zero_grad()
