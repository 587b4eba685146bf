"""Scores a module on its own device, and leaves its mode and all random state as they were."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from study import seeds
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.errors import BadInput
from study.tasks.metrics import LOSS
from study.tasks.own_loss import OwnLoss
from study.training.held_outputs import HeldOutputs, kept_outputs
from study.training.outcome import HELD_OUT, TRAIN
from study.training.plain.forward import Forward, placement
from study.training.plain.rows import Rows
from study.training.plain.scores import Scores, as_array
from study.usercode.batches import Batch, logits, tensors
from study.usercode.randomness import Randomness

# Until a fit's last epoch, its training loss is measured on this many rows. The report shows
# the curves of a confirmation, so those get more rows.
SAMPLED_ROWS, SAMPLED_ROWS_IN_FULL = 256, 2_048
_CACHED_BYTES = 2**27  # of each part's batches that are scored in every epoch


@dataclass(frozen=True)
class Point:
    columns: list[float]  # as in `Outcome.curves`
    scores: tuple[Scores, Scores]  # on TRAIN and on HELD_OUT rows
    is_complete: bool  # it covers all training rows


class Member(NamedTuple):
    """A module with one set of parameters, which need not be its own."""

    run: Callable[..., Any]
    weights: Sequence[Tensor]  # the penalized ones


@contextmanager
def evaluating(module: nn.Module, seed: int) -> Iterator[Callable[[], None]]:
    """Yields a function that seeds the generators again."""
    modes = [(layer, layer.training) for layer in module.modules()]
    device = placement(module)[0]
    try:
        with (
            Randomness().seeded(seed, device) as reseed,
            torch.no_grad(),
            torch.autocast(device.type, enabled=False),
        ):
            module.eval()
            yield reseed
    finally:
        module.train(modes[0][1])  # a module may do more in this call than set its flag
        for layer, mode in modes:
            layer.training = mode


class Scorer:
    def __init__(self, experiment: ResolvedExperiment, replicate: Replicate, in_full: bool) -> None:
        """`in_full` asks for all that a confirmation reports, and not only what a search needs."""
        self.experiment, self.replicate, self.in_full = experiment, replicate, in_full
        self.parts = (
            Rows(replicate.x, replicate.y, experiment.training),
            Rows(replicate.x_held, replicate.y_held, experiment.training),
        )
        self._held_metrics = replicate.reported if in_full else replicate.metrics
        self._sampled = SAMPLED_ROWS_IN_FULL if in_full else SAMPLED_ROWS
        self._seed = seeds.derived(replicate.seed, "scoring")
        self._forward: Forward | None = None
        self._cached: dict[tuple[int, bool], list[tuple[np.ndarray, Batch]]] = {}

    def forward(self, module: nn.Module) -> Forward:
        if self._forward is None:
            with evaluating(module, self._seed):
                first = self.parts[TRAIN].first(min(self.experiment.training.batch_size, 32) + 1)
                self._forward = Forward(self.replicate.task, module, first.to(*placement(module)))
            searched = self.replicate.metrics[:1] if self.experiment.search.metric != LOSS else ()
            if any(not m.function for m in searched) and not self._forward.first_predicted:
                raise BadInput(
                    f"search.metric is {searched[0].name}, but under your own loss regstudy cannot "
                    "tell what the model's outputs mean. Give the metric as a function."
                )
        return self._forward

    def points(
        self, module: nn.Module, members: Iterable[Member], is_complete: bool
    ) -> list[Point]:
        """The scores of each member. All get the same random numbers."""
        forward, (device, dtype) = self.forward(module), placement(module)
        is_complete = is_complete or self.parts[TRAIN].count <= self._sampled

        def scores(run: Callable[..., Any], part: int) -> Scores:
            batches = self._batches(part, is_sampled=part == TRAIN and not is_complete)
            outputs = (
                (rows, *forward(run, batch.to(device, dtype, copy=True))) for rows, batch in batches
            )
            metrics = self._held_metrics if part == HELD_OUT else self.replicate.metrics
            return Scores(self.replicate, metrics, outputs)

        result = []
        with evaluating(module, self._seed) as reseed:
            for run, weights in members:
                reseed()
                both = scores(run, TRAIN), scores(run, HELD_OUT)
                norm = torch.nn.utils.get_total_norm(weights).item()
                errors = [part.error(metric) for metric in self.replicate.metrics for part in both]
                losses = (part.loss() for part in both)
                result.append(Point([*losses, norm, *errors], both, is_complete))
        return result

    def held_outputs(self, module: nn.Module) -> HeldOutputs | None:
        forward, (device, dtype) = self.forward(module), placement(module)
        if not (first := forward.first_predicted):
            return None
        width, count = first.outputs.shape

        def batches() -> Iterator[tuple[np.ndarray, np.ndarray]]:
            for _, batch in self._batches(HELD_OUT, is_sampled=False):
                output, target = forward(module, batch.to(device, dtype, copy=True))
                if predicted := forward.task.predicted(logits(output), target):
                    yield as_array(predicted.outputs), as_array(predicted.y)

        shape = width, count * self.parts[HELD_OUT].count / len(forward.example.y)
        with evaluating(module, self._seed):
            return kept_outputs(self.experiment, self.replicate, shape, batches())

    def _positions(self, part: int, is_sampled: bool) -> list[np.ndarray]:
        rows, blocks = self.parts[part], self.replicate.blocks
        groups = [np.arange(rows.count)]
        if is_sampled:
            sample = seeds.stream(self._seed, "sample").choice(rows.count, self._sampled, False)
            groups = [np.sort(sample)]
        elif blocks and blocks[part] and isinstance(self.replicate.task, OwnLoss):
            # Then each block has a loss, even if only batches have one.
            groups = [block for block in blocks[part] if len(block)]
        # Equal sizes, so that no batch is left with a single row.
        return [b for g in groups for b in np.array_split(g, -(-len(g) // rows.scoring_size))]

    def _batches(self, part: int, is_sampled: bool) -> Iterator[tuple[np.ndarray, Batch]]:
        """The batches to score.

        They are seeded, so a random Dataset gives the same rows each time.
        """
        if (key := (part, is_sampled)) in self._cached:
            yield from self._cached[key]
            return
        is_read_once = part == TRAIN and not is_sampled and self.parts[TRAIN].count > self._sampled
        positions, kept, size = self._positions(part, is_sampled), [], 0
        for rows, batch in zip(
            positions, self.parts[part].read(positions, self._seed), strict=True
        ):
            size += 1 + sum(tensor.nbytes for tensor in tensors(batch))
            # An object of another kind cannot be measured or copied.
            is_plain = isinstance(batch.x, Tensor | Mapping | list)
            if is_plain and size <= _CACHED_BYTES and not is_read_once:
                kept.append((rows, batch))
            yield rows, batch
        if len(kept) == len(positions):
            self._cached[key] = kept
