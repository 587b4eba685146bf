"""Calls a module on batches, and makes sense of what it returns."""

from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from study.errors import BadInput
from study.tasks.base import Predicted, Task
from study.tasks.own_loss import OwnLoss
from study.tasks.tokens import IGNORED, Tokens, has_classes_second
from study.usercode.batches import Batch, Call, called, logits, tensors


def _own_loss(output: Any) -> Tensor | None:
    """What a module computed itself from the labels that it was given."""
    return output.get("loss") if isinstance(output, Mapping) else getattr(output, "loss", None)


class Forward:
    """It learns the module's habits from one batch, on which the module is in evaluation mode."""

    def __init__(self, task: Task, module: nn.Module, batch: Batch) -> None:
        self.task, self.call = task, Call.of(module, batch)
        self.example = batch.to(*placement(module), copy=True)
        output = called(module, self.call.arguments(batch))
        own = _own_loss(output) if self.call.takes_labels else None
        self.trains_on_own_loss = own is not None and not isinstance(task, OwnLoss)
        self.unwraps = logits(output) is not output and not self._loss_takes_all(output, batch.y)
        self._path_to_logits = ".logits" if hasattr(output, "logits") else '["logits"]'
        self.shifts = False
        if isinstance(task, Tokens):
            self.shifts = own is not None and self._is_shifted(logits(output), batch.y, own)
            self._check_hidden(self.example)
        self._first = self._read(output, self.example.y)
        self._check_mean(*self._first)

    def _loss_takes_all(self, output: Any, target: Tensor) -> bool:
        """The user's loss may want the logits, or all that the module returned."""
        if not isinstance(self.task, OwnLoss):
            return False
        try:
            self.task.module_loss(output, target)
        except (TypeError, AttributeError):
            return False
        return True

    def _is_shifted(self, output: Tensor, target: Tensor, own: Tensor) -> bool:
        """A causal language model scores each position against the next position's label."""
        if output.shape[:-1] != target.shape or target.ndim != 2:
            return False
        level, shifted = (output, target), (output[:, :-1], target[:, 1:])
        distances = [(self.task.module_loss(*pair) - own.mean()).abs() for pair in (level, shifted)]
        return bool(distances[1] < distances[0])

    def _check_hidden(self, batch: Batch) -> None:
        counted = batch.y != IGNORED
        for x in tensors(batch.x) if counted.sum() > 16 and not self.shifts else ():
            if x.shape == batch.y.shape and (x == batch.y)[counted].all() and x.max() > 1:
                raise BadInput(
                    "The targets are the same as the input tokens, so the model would only learn "
                    "to copy them. Shift the targets by one position, or let the module take "
                    "'labels' and return its own loss beside its logits."
                )

    def _check_mean(self, output: Any, target: Tensor) -> None:
        once = self.task.module_loss(output, target)
        if isinstance(self.task, OwnLoss) and isinstance(output, Tensor) and output.ndim:
            twice = self.task.module_loss(torch.cat([output] * 2), torch.cat([target] * 2))
            if once.any() and torch.allclose(twice, 2 * once, rtol=1e-3, atol=0):
                raise BadInput("model.loss sums over rows. It must return their mean, or one each.")

    def _read(self, output: Any, target: Tensor) -> tuple[Any, Tensor]:
        output = logits(output) if self.unwraps else output
        return (output[:, :-1], target[:, 1:]) if self.shifts else (output, target)

    def __call__(self, module: Callable[..., Any], batch: Batch) -> tuple[Any, Tensor]:
        """The output and the target, as the task takes them."""
        return self._read(called(module, self.call.arguments(batch)), batch.y)

    def training_loss(self, module: nn.Module, batch: Batch) -> Tensor:
        output = called(module, self.call.arguments(batch))
        if self.trains_on_own_loss and (own := _own_loss(output)) is not None:
            return own.mean()
        return self.task.module_loss(*self._read(output, batch.y))

    @property
    def first_predicted(self) -> Predicted | None:
        return self.task.predicted(logits(self._first[0]), self._first[1])

    @property
    def gives_scores(self) -> bool:
        """Whether the user's own loss gets one value a row, or one for each class."""
        predicted, task = self.first_predicted, self.task
        is_plain = isinstance(task, OwnLoss) and isinstance(self._first[0], Tensor)
        return bool(is_plain and predicted and len(predicted.outputs) <= max(task.classes, 1))

    def lines(self) -> list[str]:
        """From a DataLoader's `batch` to the `loss` of `training_loss`, in torch."""
        start, (first, target) = self.call.lines(self.example), self._first
        if self.trains_on_own_loss:
            return [*start, "loss = output.loss"]
        output, width = f"output{self._path_to_logits * self.unwraps}", 0
        if isinstance(first, Tensor):
            width = first.numel() // target.numel()
        if isinstance(self.task, Tokens) and has_classes_second(first, target):
            output += ".movedim(1, -1)"
        return [*start, f"loss = {self.task.loss_line(output, 'y', width)}"]


def placement(module: nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where the module's inputs belong, and in which precision."""
    first = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))
    return first.device, first.dtype
