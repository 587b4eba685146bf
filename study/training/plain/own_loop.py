"""Runs the user's own training loop, and scores the models that it reports."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.data import Dataset

from study.config.resolved import ResolvedExperiment
from study.errors import BadInput
from study.regularizers import REGULARIZERS
from study.regularizers.base import Regularizer, Setting
from study.regularizers.procedures import STOP_EPOCH
from study.tasks.classification import Classification
from study.training.outcome import TRAIN
from study.training.plain.history import History
from study.usercode.code import UserCode

# A loop may also read the strength of a built-in arm that is not in the study.
_TURNED_OFF = {
    name: float(value) for arm in REGULARIZERS.values() for name, value in arm.neutral.items()
}


class _Stop(BaseException):
    """Ends a loop from inside `report`. The loop's own `except Exception` lets it pass."""


class _WatchedSetting(Mapping[str, float]):
    """A setting that records which of its values the user's loop reads."""

    def __init__(self, experiment: ResolvedExperiment, setting: Setting) -> None:
        self._values, self.read = experiment.complete(setting), set[str]()

    def __getitem__(self, name: str) -> float:
        self.read.add(name)
        return self._values[name] if name in self._values else _TURNED_OFF[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __repr__(self) -> str:
        return repr(self._values)


class Fit:
    """What `training.loop` is given."""

    def __init__(self, history: History, setting: Mapping[str, float], seed: int) -> None:
        rows, training = history.scorer.parts[TRAIN], history.scorer.experiment.training
        self.data: Dataset[Any] = rows.dataset()  # the training rows
        self.setting, self.seed, self.epochs = setting, seed, training.epochs
        self.batch_size = training.batch_size
        self.collate_fn: Callable[[Any], Any] | None = None  # of the user's DataLoader
        if rows.live is not None:
            self.collate_fn = rows.live.part.collate_fn
        self._history, self._model = history, nn.Module()
        self._state: list[Tensor] = []

    def report(self, model: nn.Module, epoch: int | None = None) -> None:
        """Scores the model after an epoch, by default the next. It may end the loop."""
        history = self._history
        if not isinstance(model, nn.Module):
            raise BadInput(f"fit.report takes the torch.nn.Module, not a {type(model).__name__}.")
        if not history.epoch:
            _check_logits(history, model)
        history.record(model, history.epoch + 1 if epoch is None else max(1, int(epoch)))
        # The loop may change the model after its last report.
        own = (*model.parameters(), *model.buffers())
        self._model, self._state = model, [t.detach().to("cpu", copy=True) for t in own]
        if history.has_failed or history.last <= history.epoch < self.epochs:
            raise _Stop

    def _reported(self) -> nn.Module:
        """The last model reported, as it was then."""
        now = (*self._model.parameters(), *self._model.buffers())
        if [t.shape for t in now] != [saved.shape for saved in self._state]:
            raise BadInput("training.loop changed the model's layers after its last fit.report.")
        for tensor, saved in zip(now, self._state, strict=True):
            if not torch.equal(tensor.cpu(), saved):
                tensor.data = saved.to(tensor.device)
        return self._model


def _check_logits(history: History, model: nn.Module) -> None:
    """Refuses a model that returns probabilities.

    The loop trains with a loss of its own, so nothing else would reveal that they are scored as
    logits.
    """
    forward = history.scorer.forward(model)
    if not isinstance(forward.task, Classification) or not (predicted := forward.first_predicted):
        return
    outputs, (*_, last) = predicted.outputs, model.modules()
    sum_to_one = len(outputs) > 1 and bool(((outputs.sum(0) - 1).abs() < 1e-4).all())
    if (sum_to_one or isinstance(last, nn.Sigmoid)) and 0 <= outputs.min() <= outputs.max() <= 1:
        raise BadInput(
            "The reported model returns probabilities, and regstudy scores logits. Report it "
            "without its last softmax or sigmoid, or give the loss to score it by as model.loss."
        )


def _check_read(experiment: ResolvedExperiment, regularizer: Regularizer, read: set[str]) -> None:
    """Refuses a loop that ignores a searched value.

    Even the control's fit must read every arm's strength, so that the mistake shows in the first
    fit.
    """
    for name in experiment.arms:
        for part in map(experiment.regularizer, experiment.regularizer(name).parts or (name,)):
            strengths = part.neutral.keys() & {part.strength, *regularizer.neutral}
            for strength in sorted(strengths - read) if not part.last_epoch else ():
                raise BadInput(
                    f"training.loop never read fit.setting[\"{strength}\"], so the arm '{name}' "
                    "would be the same as the control. Use that value, or leave the arm out."
                )
    if "lr" not in read and not experiment.search.pins("lr", experiment.arms):
        raise BadInput(
            'training.loop never read fit.setting["lr"], so the search over it would be noise. '
            "Use that value, or state your fixed rate, as in search.ranges.lr=0.001."
        )


def run_loop(
    code: UserCode, regularizer: Regularizer, setting: Setting, history: History, seed: int
) -> nn.Module:
    """The generators must be seeded with `seed`. Returns the last model reported."""
    experiment = history.scorer.experiment
    watched = _WatchedSetting(experiment, setting)
    fit, is_whole = Fit(history, watched, seed), False
    with suppress(_Stop), torch.enable_grad():
        code.functions["training.loop"](fit)
        is_whole = True
    if not history.epoch:
        raise BadInput(
            "training.loop never called fit.report(model), so there is nothing to score. Call it "
            "after each epoch."
        )
    history.reads_stop = STOP_EPOCH.name in watched.read
    if is_whole:  # a loop that was stopped early may not have read every value yet
        _check_read(experiment, regularizer, watched.read)
    return fit._reported()
