"""regstudy's own loop for one module."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import torch
from torch import Tensor, nn

from study import seeds
from study.regularizers.base import Regularizer, Setting
from study.training import order, pulse
from study.training.ascent import Ascent
from study.training.averaging import Average
from study.training.batch_changes import BatchChanges
from study.training.dropout import dropping
from study.training.outcome import TRAIN
from study.training.plain.batch_norm import match_batch_norm
from study.training.plain.forward import Forward
from study.training.plain.history import History
from study.training.plain.steps import Steps
from study.usercode.batches import Batch
from study.usercode.code import UserCode


def train(
    module: nn.Module,
    code: UserCode,
    arm: Regularizer,
    setting: Setting,
    history: History,
    others: Sequence[tuple[Setting, History]] = (),
) -> None:
    """Gradients must be off, and torch's global generator seeded for the module's own dropout.

    `others` are further averages of the weights, which are scored along the way.
    """
    scorer = history.scorer
    experiment, seed, rows = scorer.experiment, scorer.replicate.seed, scorer.parts[TRAIN]
    training, forward = experiment.training, scorer.forward(module)
    count, stream = training.steps(rows.count), seeds.stream(seed, "dropout")
    values = [p for p in module.parameters() if p.requires_grad]
    # Sparse and expanded buffers are constants, and cannot be written to.
    buffers = [b for b in module.buffers() if b.layout == torch.strided and b.is_contiguous()]

    def columns(setting: Setting) -> dict[str, Tensor]:
        as_column = partial(torch.tensor, dtype=rows.dtype, device=training.device)
        return {name: as_column([[value]]) for name, value in setting.items()}

    changes = arm.batch and BatchChanges(arm.batch, columns(setting), [scorer.replicate])
    ascent = arm.ascent and Ascent(values, buffers, [stream], arm.ascent(setting))

    def average_of(setting: Setting) -> Average | None:
        per_epoch = count // training.epochs
        share = arm.average(columns(setting), per_epoch).item() if arm.average else 1
        match_buffers = partial(match_batch_norm, scorer, module, module)
        return Average(values, buffers, share, match_buffers) if share < 1 else None

    scored = [(own, average_of(each)) for each, own in (*others, (setting, history))]
    steps = Steps(module, experiment, code, arm, setting, count, ascent)
    history.begin(module)
    with dropping(module, stream, partial(arm.dropout, setting)) if arm.dropout else nullcontext():
        for epoch, batches in enumerate(order.epochs(seed, rows.count, training.batch_size), 1):
            module.train()
            reading = rows.read(batches, seeds.derived(seed, "augmentation", epoch))
            for read in pulse.following(reading, epoch, len(batches)):
                batch = read.to(training.device, rows.dtype)
                steps.take(*_loss_of(module, forward, batch, changes))
                for _, average in scored:
                    if average:
                        average.update()
            for own, average in scored:
                with average.applied() if average and own.scores(epoch) else nullcontext():
                    own.record(module, epoch)
            if epoch >= history.last or history.has_failed:
                break
    if average := scored[-1][1]:
        average.apply()


def _loss_of(
    module: nn.Module, forward: Forward, batch: Batch, changes: BatchChanges | None
) -> tuple[Callable[[Batch], Tensor], Batch]:
    """The training loss as a function, and the batch to give it."""
    if changes is None:
        return partial(forward.training_loss, module), batch
    changed = changes([x[None] for x in forward.inputs.of(batch)], len(batch.y))
    loss = partial(forward.mixed_loss, module, targets=changed.targets, uniform=changed.uniform)
    return loss, forward.inputs.replaced(batch, [x[0, 0] for x in changed.inputs])
