"""One step of one module: penalty, clipping, a torch optimizer, the constraint, the schedule."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from study.config.resolved import ResolvedExperiment, ResolvedTraining
from study.errors import BadInput
from study.regularizers.base import Regularizer, Setting
from study.regularizers.penalties import soft_threshold
from study.training.decay_mask import penalized
from study.training.schedules import schedule
from study.usercode.code import UserCode

Groups = list[dict[str, Any]]


def make_optimizer(training: ResolvedTraining, code: UserCode, groups: Groups, rate: float) -> Any:
    if own := code.functions.get("training.optimizer"):
        optimizer = own(groups, rate)
        if not isinstance(optimizer, torch.optim.Optimizer):
            kind = type(optimizer).__name__
            raise BadInput(f"training.optimizer returned {kind}, not a torch.optim.Optimizer.")
        return optimizer
    algorithm = training.algorithm
    options = {name: getattr(training, name) for name in algorithm.options}
    parameters = [parameter for group in groups for parameter in group["params"]]
    if algorithm.stacks and algorithm.adaptive and all(map(_can_fuse, parameters)):
        options["fused"] = True  # one pass over memory
    return getattr(torch.optim, algorithm.label)(groups, lr=rate, **options)


def _can_fuse(parameter: Tensor) -> bool:
    return parameter.is_floating_point() and parameter.is_contiguous() and not parameter.is_mps


def make_scheduler(training: ResolvedTraining, code: UserCode, optimizer: Any, steps: int) -> Any:
    if own := code.functions.get("training.schedule"):
        return own(optimizer, steps)
    if training.schedule == "constant" and not training.warmup_epochs:
        return None
    share = partial(schedule, training, steps // training.epochs)
    return torch.optim.lr_scheduler.LambdaLR(optimizer, share)


def _gain(optimizer: Any, parameter: Tensor) -> Any:
    """The step that a steady gradient of 1 leads to, as a multiple of the learning rate."""
    group, state = optimizer.param_groups[0], optimizer.state.get(parameter)
    if isinstance(optimizer, torch.optim.SGD):
        return 1 / (1 - group["momentum"])
    if not state:
        return 0.0
    correction = 1 - group["betas"][1] ** float(state["step"])
    return 1 / ((state["exp_avg_sq"] / correction).sqrt() + group["eps"])


class Steps:
    def __init__(
        self,
        module: nn.Module,
        experiment: ResolvedExperiment,
        code: UserCode,
        regularizer: Regularizer,
        setting: Setting,
        count: int,
    ) -> None:
        """`count` is the number of steps that the schedule spans."""
        self.module, self.regularizer, self.setting = module, regularizer, setting
        self.training = training = experiment.training
        self.weights = penalized(module, experiment)
        chosen = {id(weight) for weight in self.weights}
        others = [p for p in module.parameters() if p.requires_grad and id(p) not in chosen]
        l1, l2 = regularizer.coefficients(setting)
        self.l2_in_loss = l2 if training.has_l2_in_loss else 0
        # The proximal step needs each weight's step size, which only the built-in rules tell.
        self.threshold = l1 if training.algorithm.stacks else 0
        self.l1_in_loss = l1 - self.threshold
        groups = [
            {"params": self.weights, "weight_decay": l2 - self.l2_in_loss},
            {"params": others, "weight_decay": 0.0},
        ]
        self.optimizer = make_optimizer(training, code, groups, setting["lr"])
        self.scheduler = make_scheduler(training, code, self.optimizer, count)
        closure = inspect.signature(self.optimizer.step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is closure.empty

    def _backward(self, batch_loss: Callable[[], Tensor]) -> Tensor:
        self.module.zero_grad()
        with torch.enable_grad():
            loss = batch_loss()
            if self.l2_in_loss:
                loss = loss + self.l2_in_loss * sum(w.square().sum() for w in self.weights) / 2
            if self.l1_in_loss:
                loss = loss + self.l1_in_loss * sum(w.abs().sum() for w in self.weights)
            if self.regularizer.penalty:
                loss = loss + self.regularizer.penalty(self.module, self.setting)
            loss.backward()
        if self.training.clip_norm:
            nn.utils.clip_grad_norm_(self.module.parameters(), self.training.clip_norm)
        return loss

    def take(self, batch_loss: Callable[[], Tensor]) -> None:
        if self._needs_closure:
            self.optimizer.step(partial(self._backward, batch_loss))
        else:
            self._backward(batch_loss)
            self.optimizer.step()
        for weight in self.weights if self.threshold else ():
            rate = self.optimizer.param_groups[0]["lr"] * _gain(self.optimizer, weight)
            weight.copy_(soft_threshold(weight, self.threshold * rate))
        if self.regularizer.project:
            flat = torch.cat([weight.flatten() for weight in self.weights])
            columns = {name: flat.new_tensor([value]) for name, value in self.setting.items()}
            parts = self.regularizer.project(flat, columns).split([w.numel() for w in self.weights])
            for weight, part in zip(self.weights, parts, strict=True):
                weight.copy_(part.view(weight.shape))
        if self.scheduler is not None:
            self.scheduler.step()
