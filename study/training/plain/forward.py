"""Calls a module on batches, and makes sense of what it returns."""

from collections.abc import Callable, Mapping, Sequence
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor, nn

from study.errors import BadInput
from study.records.lines import BatchLines
from study.regularizers.base import Target
from study.tasks.base import Predicted, Task
from study.tasks.own_loss import OwnLoss
from study.tasks.tokens import IGNORED, Tokens, has_classes_second
from study.training.plain.inputs import Inputs
from study.usercode.batches import LABELS, Batch, Call, called, logits, mapped, tensors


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
        self._path_to_loss = ".loss" if hasattr(output, "loss") else '["loss"]'
        self.shifts = False
        if isinstance(task, Tokens):
            self.shifts = own is not None and self._is_shifted(logits(output), batch.y, own)
            self._check_hidden(self.example)
        self._first = self._read(output, self.example.y)
        self._check_mean(*self._first)
        self.inputs = Inputs(self.example)
        self.inputs.set_ids_aside(module, lambda own: self(module, own))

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

    def _loss(self, output: Any, target: Tensor) -> Tensor:
        if self.trains_on_own_loss and (own := _own_loss(output)) is not None:
            return own.mean()
        return self.task.module_loss(*self._read(output, target))

    def training_loss(self, module: Callable[..., Any], batch: Batch) -> Tensor:
        return self._loss(called(module, self.call.arguments(batch)), batch.y)

    def mixed_loss(
        self,
        module: Callable[..., Any],
        batch: Batch,
        targets: Sequence[Target],
        uniform: Tensor | None,
    ) -> Tensor:
        """The loss of a `TrainingBatch` of one member.

        A module that computes its own loss from the labels is called again for each target.
        """
        output, terms = None, []
        for share, rows in targets:
            own = Batch(batch.x, *mapped(itemgetter(rows[0]), batch[1:]))
            if output is None or self.trains_on_own_loss:
                output = called(module, self.call.arguments(own))
            terms.append(share * self._loss(output, own.y))
        if uniform is not None:
            terms.append(uniform * self.task.uniform_loss(*self._read(output, batch.y)))
        return torch.stack(terms).sum()

    @property
    def first_predicted(self) -> Predicted | None:
        return self.task.predicted(logits(self._first[0]), self._first[1])

    @property
    def gives_scores(self) -> bool:
        """Whether the user's own loss gets one value a row, or one for each class."""
        predicted, task = self.first_predicted, self.task
        is_plain = isinstance(task, OwnLoss) and isinstance(self._first[0], Tensor)
        return bool(is_plain and predicted and len(predicted.outputs) <= max(task.classes, 1))

    def lines(self) -> BatchLines:
        """`training_loss` and the parts of `mixed_loss`, in torch."""
        (*unpack, call), (first, target) = self.call.lines(self.example), self._first
        output, y, width = f"output{self._path_to_logits * self.unwraps}", "y", 0
        if isinstance(first, Tensor):
            width = first.numel() // target.numel()
        if isinstance(self.task, Tokens) and has_classes_second(first, target):
            output += ".movedim(1, -1)"
        if self.shifts:
            output, y = f"{output}[:, :-1]", "y[:, 1:]"
        loss, partner = (self.task.loss_line(output, each, width) for each in ("y", "y[partner]"))
        if self.trains_on_own_loss:
            outputs = "output", f"model(**x, {LABELS}=y[partner])"
            loss, partner = (each + self._path_to_loss for each in outputs)
        return BatchLines(
            unpack=unpack,
            call=call,
            loss=loss,
            partner_loss=partner,
            uniform_loss=self.task.uniform_line(output, y, width) * self.task.has_classes,
            inputs=self.inputs.real,
        )


def placement(module: nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where the module's inputs belong, and in which precision."""
    first = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))
    return first.device, first.dtype
