"""The scores of one fit from epoch to epoch, and whether it should go on."""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from torch import nn

from study.training import pulse
from study.training.decay_mask import penalized
from study.training.outcome import NORM, TRAIN, Watch, checkpoints, judged_column
from study.training.plain.scorer import Member, Point, Scorer


class Ending(NamedTuple):
    """A fit as it is when a trial ends."""

    curves: np.ndarray  # [checkpoint, column]
    point: Point  # the final scores
    l1_norm: float
    nonzeros: float


class History:
    def __init__(
        self, scorer: Scorer, last: int, watch: Watch | None = None, stops: Collection[int] = ()
    ) -> None:
        """The fit ends after the epoch `last`, which `watch` may lower.

        `stops` are the last epochs of other trials that share this training.
        """
        self.scorer, self.last, self._watch = scorer, last, watch
        self._marks = checkpoints(scorer.experiment.training.epochs)
        self._points: dict[int, list[float]] = {}
        self._latest: Point | None = None  # None if the module has changed since
        self._stops, self.endings = set(stops), dict[int, Ending]()
        self.epoch, self.is_pruned, self.has_failed = 0, False, False
        self.start = math.nan  # the size of the loss before training
        self.layer_norms: dict[int, dict[str, float]] = {}  # by epoch, in a confirmation
        self.reads_stop = False  # whether the user's loop has looked at the last epoch

    def _point(self, module: nn.Module, is_complete: bool) -> Point:
        # The weights are looked up each time, since a loop may change its layers.
        weights = penalized(module, self.scorer.experiment)
        if self.scorer.in_full:
            self.layer_norms[self.epoch] = {
                name.removesuffix(".weight"): weight.detach().norm().item()
                for name, weight in weights.items()
            }
        return self.scorer.points(module, [Member(module, [*weights.values()])], is_complete)[0]

    def begin(self, module: nn.Module) -> None:
        self.start = float(np.abs(self._point(module, False).columns[:NORM]).max())

    def scores(self, epoch: int) -> bool:
        return epoch in self._marks or epoch in self._stops

    def record(self, module: nn.Module, epoch: int) -> None:
        self.epoch, self._latest = epoch, None
        pulse.reached(epoch)
        if epoch in self._marks:
            self._score(module, epoch)
        if due := {stop for stop in self._stops if stop <= epoch}:
            self.endings |= dict.fromkeys(due, self.finish(module))
            self._stops -= due

    def _score(self, module: nn.Module, epoch: int) -> None:
        self._latest = self._point(module, is_complete=epoch == self.last)
        columns = self._points[epoch] = self._latest.columns
        self.has_failed = math.isnan(columns[TRAIN])
        if self._watch and epoch < self.last:
            judged = columns[judged_column(self.scorer.experiment.search.metric)]
            if self._watch(epoch, np.array([judged]))[0]:
                self.last, self.is_pruned = epoch, True

    def finish(self, module: nn.Module) -> Ending:
        """A checkpoint that was not scored repeats the last one that was."""
        final = self._latest
        if final is None or not (final.is_complete or self.is_pruned or self.has_failed):
            final = self._point(module, is_complete=True)
        curves, columns = [], next(iter(self._points.values()), final.columns)
        for epoch in self._marks:
            columns = final.columns if epoch >= self.epoch else self._points.get(epoch, columns)
            curves.append(columns)
        curves[-1] = final.columns
        weights = penalized(module, self.scorer.experiment).values()
        l1_norm = sum(weight.abs().sum().item() for weight in weights)
        return Ending(
            np.array(curves), final, l1_norm, sum(int(w.count_nonzero()) for w in weights)
        )

    @property
    def first_loss(self) -> float:
        return next((columns[TRAIN] for columns in self._points.values()), math.nan)
