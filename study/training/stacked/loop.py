"""The loop that trains all members of a cohort at once."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from study.tasks.base import BuiltInTask
from study.training import pulse
from study.training.order import batch_sizes, shuffles
from study.training.outcome import Watch, judged_column
from study.training.schedules import schedule
from study.training.stacked.members import Members, Stacked
from study.training.stacked.parameters import penalized_weights
from study.training.stacked.steps import Steps

_EVALUATED_AT_ONCE = 2**20


@dataclass(frozen=True)
class Rows:
    """[replicate, row, ...]"""

    x: Tensor
    y: Tensor

    def take(self, rows: np.ndarray) -> "Rows":
        index = torch.from_numpy(rows).to(self.x.device)
        return Rows(self.x[:, index], self.y[:, index])


class Cohort:
    """A stacked model with its members' rows."""

    def __init__(self, model: Stacked, members: Members) -> None:
        self.model, self.members = model, members
        stack, replicates = members.tensor, members.replicates
        self.train_rows = Rows(
            model.prepare(stack([r.x for r in replicates])), stack([r.y for r in replicates])
        )
        self.held_rows = Rows(
            model.prepare(stack([r.x_held for r in replicates])),
            stack([r.y_held for r in replicates]),
        )
        self.chunk = max(32, _EVALUATED_AT_ONCE // (np.prod(members.shape).item() * model.width))

    def loss(self, rows: Rows) -> Tensor:
        """[replicate, trial]"""
        count = rows.x.shape[1]
        if count <= self.chunk:
            return self.model.losses(rows.x, rows.y)
        parts = zip(rows.x.split(self.chunk, 1), rows.y.split(self.chunk, 1), strict=True)
        return torch.stack([self.model.losses(x, y) * (x.shape[1] / count) for x, y in parts]).sum(
            0
        )

    def outputs(self, rows: Rows) -> Tensor:
        return torch.cat([self.model.outputs(x) for x in rows.x.split(self.chunk, 1)], -1)

    def _scores(self, rows: Rows) -> Tensor:
        """The loss, and the error by each metric: [replicate, trial, score]."""
        task, replicates = self.members.task, self.members.replicates
        assert isinstance(task, BuiltInTask)
        outputs = self.outputs(rows)
        loss = task.mean_loss(outputs, rows.y.view(len(replicates), 1, 1, -1))
        arrays = zip(replicates, outputs.numpy(force=True), rows.y.numpy(force=True), strict=True)
        errors = [[m.error(r.row_values(m, own, y), y) for m in r.metrics] for r, own, y in arrays]
        return torch.cat([loss[..., None], torch.from_numpy(np.array(errors)).mT.to(loss)], -1)

    def measure(self, is_last: bool) -> Tensor:
        """One point of the curves: [replicate, trial, column]."""
        if (own := self.model.measure(is_last)) is not None:
            return own
        norm = torch.linalg.vector_norm(penalized_weights(self.model.parameters), dim=-1)
        if not self.members.replicates[0].metrics:
            return torch.stack([self.loss(self.train_rows), self.loss(self.held_rows), norm], -1)
        scores = torch.stack([self._scores(self.train_rows), self._scores(self.held_rows)], -1)
        return torch.cat([scores[:, :, 0], norm[..., None], scores[:, :, 1:].flatten(2)], -1)

    def epochs(self, is_prepared: bool = True) -> Iterator[list[tuple[Tensor, Tensor]]]:
        """Each epoch's batches. A replicate's order depends on its seed alone."""
        x, y = self.train_rows.x, self.train_rows.y
        if not is_prepared:
            x = self.members.tensor([replicate.x for replicate in self.members.replicates])
        replicates, count = x.shape[:2]
        size = self.members.experiment.training.batch_size
        while size >= count:
            yield [(x, y)]
        sizes, offsets = batch_sizes(count, size), count * np.arange(replicates)[:, None]
        for shuffled in zip(
            *(shuffles(r.seed, count) for r in self.members.replicates), strict=True
        ):
            orders = np.stack(shuffled, 1)
            for order in torch.from_numpy(orders + offsets).flatten(1).to(x.device):
                xs, ys = (t.flatten(0, 1).index_select(0, order).view(t.shape) for t in (x, y))
                yield list(
                    zip(xs.split_with_sizes(sizes, 1), ys.split_with_sizes(sizes, 1), strict=True)
                )


def train(
    cohort: Cohort,
    checkpoints: list[int],
    last: np.ndarray,
    watch: Watch | None,
    observe: Callable[[int], None] = lambda epoch: None,
) -> Tensor:
    """Trains each trial up to its `last` epoch, which `watch` may lower, in place.

    Returns `Cohort.measure` at each checkpoint: [replicate, trial, checkpoint, column].
    `observe` is called at each of them, while the model is as it is scored.
    """
    steps, training = Steps(cohort.model, cohort.members), cohort.members.experiment.training
    state, average = steps.state, steps.average
    # Members do not affect one another. So a member that has stopped can keep training with the
    # rest, and is restored afterwards.
    stopped: dict[int, list[Tensor]] = {}
    points: list[Tensor] = []
    step, marks = 0, set(checkpoints)
    judged = judged_column(cohort.members.experiment.search.metric)
    steady = training.schedule == "constant" and not training.warmup_epochs
    for epoch, batches in enumerate(cohort.epochs(is_prepared=not steps.changes), 1):
        for x, y in batches:
            share = 1.0 if steady else schedule(training, len(batches), step)
            steps.take(x, y, share)
            step += 1
        pulse.reached(epoch)
        is_planned_end = epoch >= last.max()
        if epoch in marks:
            with average.applied() if average else nullcontext():
                points.append(cohort.measure(is_last=is_planned_end))
                observe(epoch)
            if watch is not None:
                hopeless = watch(epoch, points[-1][0, :, judged].numpy(force=True))
                last[hopeless & (last > epoch)] = epoch
        if epoch >= last.max() or (points and points[-1][..., 0].isnan().all()):
            break
        for trial in np.flatnonzero(last == epoch).tolist():
            stopped[trial] = [tensor[:, trial].clone() for tensor in state]
    for trial, saved in stopped.items():
        for tensor, values in zip(state, saved, strict=True):
            tensor[:, trial] = values
    if average:
        average.apply()
    is_scored = is_planned_end and epoch in marks and not stopped
    final = points[-1] if is_scored else cohort.measure(is_last=True)
    curves = torch.stack(points + [final] * (len(checkpoints) - len(points)), 2)
    over = torch.from_numpy(np.array(checkpoints) >= last[:, None]).to(curves.device)
    return torch.where(over[..., None], final[:, :, None], curves)
