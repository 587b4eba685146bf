"""Tries the user's optimizer and schedule on a toy parameter, to see what they do."""

from typing import Literal

import torch
from torch import nn

from study.config.resolved import ResolvedExperiment
from study.errors import BadInput
from study.training.plain.steps import make_optimizer, make_scheduler
from study.usercode.code import UserCode
from study.usercode.failures import refused

_STEPS = 30


def _moved(
    experiment: ResolvedExperiment, code: UserCode, gradient: float, decay: float, rate: float
) -> float:
    """How far a weight goes under a steady gradient, in the later half of a short run."""
    weight = nn.Parameter(torch.linspace(0.5, 1.5, 16, dtype=torch.float64).view(4, 4))
    bias = nn.Parameter(torch.ones(4, dtype=torch.float64))
    groups = [{"params": [weight], "weight_decay": decay}, {"params": [bias], "weight_decay": 0.0}]
    optimizer = make_optimizer(experiment.training, code, groups, rate)
    own_schedule = "training.schedule" in code.functions
    scheduler = own_schedule and make_scheduler(experiment.training, code, optimizer, 10_000)

    def closure() -> torch.Tensor:
        weight.grad, bias.grad = (torch.full_like(each, gradient) for each in (weight, bias))
        return gradient * (weight.sum() + bias.sum()).detach()

    places = []
    for _ in range(_STEPS):
        closure()
        optimizer.step(*[closure] * isinstance(optimizer, torch.optim.LBFGS))
        if scheduler:
            scheduler.step()
        places.append(weight.detach().clone())
    return float((places[-1] - places[_STEPS // 2]).norm())


def behaviour(experiment: ResolvedExperiment, code: UserCode) -> Literal["sgd", "adam", "adamw"]:
    """The built-in optimizer that the user's resembles, and whose default ranges it gets.

    Raises BadInput if the user's code ignores the learning rate or the weight decay.
    """

    def moved(gradient: float = 1, decay: float = 0, rate: float = 1e-3) -> float:
        with refused("training.optimizer or training.schedule failed"):
            return _moved(experiment, code, gradient, decay, rate)

    if moved(gradient=0):
        raise BadInput(
            "training.optimizer decays the weights even in the control. Pass it the parameter "
            "groups as they are, since each carries its own weight_decay."
        )
    decays = [name for name in experiment.arms if experiment.regularizer(name).decay]
    if decays and moved(0.01, decay=0.5) == moved(0.01) and not moved(0, decay=0.5):
        raise BadInput(
            f"training.optimizer ignores the weight_decay of its parameter groups, so the arm "
            f"'{decays[0]}' would be the same as the control. Pass it the groups as they are."
        )
    if moved(rate=2e-3) == moved() != 0 and not experiment.search.pins("lr", experiment.arms):
        raise BadInput(
            "Your optimizer or schedule ignores the learning rate that it is given, so the search "
            'over it would be noise. Use lr, or optimizer.param_groups[0]["lr"] in a schedule. Or '
            "state your fixed rate, as in search.ranges.lr=0.001."
        )
    if moved(gradient=0.01) < 0.1 * moved():
        return "sgd"
    return "adamw" if moved(0, decay=0.2) > 1.5 * moved(0, decay=0.1) else "adam"
