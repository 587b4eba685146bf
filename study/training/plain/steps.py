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
from study.training.ascent import Ascent
from study.training.decay_mask import penalized
from study.training.schedules import schedule
from study.training.start_decay import StartDecay
from study.usercode.batches import Batch, mapped
from study.usercode.code import UserCode

Groups = list[dict[str, Any]]
BatchLoss = Callable[[Batch], Tensor]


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
        ascent: Ascent | None,
    ) -> None:
        """`count` is the number of steps that the schedule spans."""
        self.module, self.regularizer, self.setting = module, regularizer, setting
        self.training = training = experiment.training
        self.weights = [*penalized(module, experiment).values()]
        chosen = {id(weight) for weight in self.weights}
        others = [p for p in module.parameters() if p.requires_grad and id(p) not in chosen]
        l1, l2 = regularizer.coefficients(setting)
        self.l2_in_loss = l2 if training.has_l2_in_loss else 0
        # The proximal step needs each weight's step size, which is known only for the built-in
        # optimizers.
        self.threshold = l1 if training.algorithm.stacks else 0
        self.l1_in_loss = l1 - self.threshold
        self.ascent, hook = ascent, regularizer.decay_to_start
        to_start = [StartDecay(weight, hook(setting)) for weight in self.weights] if hook else []
        is_decoupled = training.algorithm.decoupled
        self.start_shrinks, self.start_terms = (to_start, []) if is_decoupled else ([], to_start)
        groups = [
            {"params": self.weights, "weight_decay": l2 - self.l2_in_loss},
            {"params": others, "weight_decay": 0.0},
        ]
        self.optimizer = make_optimizer(training, code, groups, setting["lr"])
        self.scheduler = make_scheduler(training, code, self.optimizer, count)
        closure = inspect.signature(self.optimizer.step).parameters.get("closure")
        self._needs_closure = closure is not None and closure.default is closure.empty

    def _batch_backward(self, batch_loss: BatchLoss, batch: Batch) -> Tensor:
        """The user's penalty goes with the batch's loss, since it may read the activations."""
        self.module.zero_grad()
        with torch.enable_grad():
            loss = batch_loss(batch)
            if self.regularizer.penalty:
                loss = loss + self.regularizer.penalty(self.module, self.setting)
            loss.backward()
        return loss

    def _uphill_backward(self, ascent: Ascent, batch_loss: BatchLoss, batch: Batch) -> Tensor:
        losses = []

        def gradients() -> list[Tensor]:
            # A module may change its input in place.
            x = mapped(lambda part: part.clone() if isinstance(part, Tensor) else part, batch.x)
            losses.append(self._batch_backward(batch_loss, batch._replace(x=x)))
            return [
                torch.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in ascent.values
            ]

        ascent.gradients(gradients)
        return losses[-1]

    def _backward(self, batch_loss: BatchLoss, batch: Batch) -> Tensor:
        if self.ascent:
            loss = self._uphill_backward(self.ascent, batch_loss, batch)
        else:
            loss = self._batch_backward(batch_loss, batch)
        if self.l2_in_loss or self.l1_in_loss or self.start_terms:
            with torch.enable_grad():
                terms = [decay.penalty for decay in self.start_terms]
                if self.l2_in_loss:
                    terms += [self.l2_in_loss * w.square().sum() / 2 for w in self.weights]
                if self.l1_in_loss:
                    terms += [self.l1_in_loss * w.abs().sum() for w in self.weights]
                (total := torch.stack(terms).sum()).backward()
            loss = loss + total
        if self.training.clip_norm:
            nn.utils.clip_grad_norm_(self.module.parameters(), self.training.clip_norm)
        return loss

    def _shrink_to_start(self) -> None:
        for decay in self.start_shrinks:
            decay.shrink(self.optimizer.param_groups[0]["lr"])

    def take(self, batch_loss: BatchLoss, batch: Batch) -> None:
        if self._needs_closure:
            self._shrink_to_start()
            self.optimizer.step(partial(self._backward, batch_loss, batch))
        else:
            self._backward(batch_loss, batch)
            self._shrink_to_start()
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
