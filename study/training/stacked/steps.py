"""One training step of a cohort, with all that its arm adds to it."""

from collections.abc import Sequence
from functools import partial

from torch import Tensor

from study.training.ascent import Ascent
from study.training.averaging import Average
from study.training.batch_changes import BatchChanges
from study.training.stacked.members import Members, Stacked
from study.training.stacked.parameters import Gradient, dense
from study.training.stacked.updates import Update


class Steps:
    def __init__(self, model: Stacked, members: Members) -> None:
        arm, columns, training = members.regularizer, members.columns, members.experiment.training
        values = [p.value for p in model.parameters]
        self._model, self._update = model, Update(model.parameters, members)
        self.changes = arm.batch and BatchChanges(arm.batch, columns, members.replicates)
        self._ascent = arm.ascent and Ascent(
            values, model.buffers, model.streams, arm.ascent(columns)
        )
        self.average: Average | None = None
        if arm.average:
            per_epoch = training.steps(len(members.replicates[0].x)) // training.epochs
            shares = arm.average(columns, per_epoch)
            match_buffers = partial(model.match_buffers, (shares < 1).nonzero()[:, 0].tolist())
            self.average = Average(values, model.buffers, shares, match_buffers)
        # A step on one row is so short that even a few calls of Python would show.
        self._gradients = self._arms_gradients if arm.batch or arm.ascent else model.gradients
        # All that a member is, each [replicate, trial, ...].
        self.state = [*values, *model.buffers, *(self.average.means if self.average else ())]

    def _arms_gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        if self.changes:
            take = partial(self._model.changed_gradients, self.changes([x], x.shape[1]), y)
        else:
            take = partial(self._model.gradients, x, y)
        return self._ascent.gradients(lambda: [*map(dense, take())]) if self._ascent else take()

    def take(self, x: Tensor, y: Tensor, share: float) -> None:
        """`share` is that of the learning rate. If the arm changes batches, `x` is unprepared."""
        self._update.step(self._gradients(x, y), share)
        if self.average:
            self.average.update()
