"""regstudy's own loop for one module."""

from contextlib import nullcontext
from functools import partial

from torch import nn

from study import seeds
from study.regularizers.base import Regularizer, Setting
from study.training import order, pulse
from study.training.dropout import dropping
from study.training.outcome import TRAIN
from study.training.plain.history import History
from study.training.plain.steps import Steps
from study.usercode.code import UserCode


def train(
    module: nn.Module, code: UserCode, regularizer: Regularizer, setting: Setting, history: History
) -> None:
    """Gradients must be off, and torch's global generator seeded for the module's own dropout."""
    scorer = history.scorer
    experiment, seed, rows = scorer.experiment, scorer.replicate.seed, scorer.parts[TRAIN]
    training, forward = experiment.training, scorer.forward(module)
    steps = Steps(module, experiment, code, regularizer, setting, training.steps(rows.count))
    rate = regularizer.dropout
    history.begin(module)
    with dropping(module, seed, partial(rate, setting)) if rate else nullcontext():
        for epoch, batches in enumerate(order.epochs(seed, rows.count, training.batch_size), 1):
            module.train()
            for batch in pulse.following(
                rows.read(batches, seeds.derived(seed, "augmentation", epoch)), epoch, len(batches)
            ):
                steps.take(
                    partial(forward.training_loss, module, batch.to(training.device, rows.dtype))
                )
            history.record(module, epoch)
            if epoch >= history.last or history.has_failed:
                return
