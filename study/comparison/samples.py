"""Reads the losses and errors of one confirmed setting, with what their intervals need."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from study.comparison.intervals import OutOfFold, Sample, deviations
from study.data.schemes import SCHEMES
from study.records import Design
from study.tasks.metrics import Metric
from study.training.outcome import HELD_OUT, Outcome, error_column

# A diverged replicate gets this many times the largest error among the other replicates.
DIVERGED_ERROR = 100


@dataclass(frozen=True)
class Samples:
    """The scores of one confirmed setting in each replicate.

    A replicate that diverged is not dropped. It gets the loss at which it was declared diverged.
    """

    design: Design
    outcome: Outcome  # of one trial

    @property
    def overlap(self) -> float:
        """The folds' overlap, for Nadeau and Bengio's correction.

        Training on fewer rows through `data.train_rows` does not raise the overlap.
        """
        design = self.design
        is_forward = design.folds == "forward"
        others = design.train_rows if is_forward else design.final_rows - design.test_rows
        return design.test_rows / others if SCHEMES[design.scheme].repeats_search else 0.0

    def loss(self, part: int) -> Sample:
        """The loss on the TRAIN rows or on the HELD_OUT rows."""
        outcome = self.outcome
        values = np.where(outcome.diverged[0], outcome.ceiling[0], outcome.final[0, :, part])
        return self._sample(values, np.array([fit.blocks[part] for fit in outcome.fitted[0]]), part)

    def errors(self, metrics: Sequence[Metric]) -> dict[str, Sample]:
        """The test errors, by each metric that is defined on the test rows."""
        result, diverged, design = {}, self.outcome.diverged[0], self.design
        for at, metric in enumerate(metrics):
            values = self.outcome.curves[0, :, -1, error_column(at, HELD_OUT)]
            sound = values[np.isfinite(values) & ~diverged]
            if not sound.size and not diverged.all():
                continue
            worst = 1 if metric.is_share else DIVERGED_ERROR * np.abs(sound).max(initial=1)
            # A fold with one class has no AUC, and counts as an average one.
            usual = np.where(np.isfinite(values), values, sound.mean() if sound.size else worst)
            none = np.empty((0, 2))
            blocks = [fit.error_blocks.get(metric.name, none) for fit in self.outcome.fitted[0]]
            sample = self._sample(np.where(diverged, worst, usual), np.array(blocks), HELD_OUT)
            rows = sample.out_of_fold.rows if sample.out_of_fold else design.test_rows
            losses = self.outcome.final[0, :, HELD_OUT]
            # Rows of one group or one stretch of time are not independent, but their blocks are.
            are_tied = design.folds in ("grouped", "forward") and len(blocks[0])
            independent = int(np.array(blocks)[..., 1].any(0).sum()) if are_tied else rows
            result[metric.name] = replace(
                sample, step=metric.is_share / rows, independent_rows=independent, losses=losses
            )
        return result

    def _sample(self, values: np.ndarray, blocks: np.ndarray, part: int) -> Sample:
        """`blocks` is [replicate, block, value | rows]."""
        if not blocks.size:
            return Sample(values, self.overlap)
        scheme, sizes = SCHEMES[self.design.scheme], blocks[..., 1]
        is_scored = np.isfinite(blocks[..., 0]) & ~self.outcome.diverged.T
        errors = np.where(is_scored, blocks[..., 0], values[:, None])
        squares = sizes * (errors - np.average(errors, 1, sizes)[:, None]) ** 2
        variances = squares.sum(1) / ((sizes > 0).sum(1) - 1).clip(1)
        sample = Sample(values, self.overlap, row_spread=float(np.sqrt(variances.mean())))
        if scheme.shares_rows:
            # Each sample has both parts, so that a gap can be taken between them.
            rows = [np.zeros(len(each)) for each in self.outcome.fitted[0, 0].blocks]
            rows[part] = deviations(errors.mean(0), sizes[0])
            return replace(sample, rows=tuple(rows))
        if scheme.repeats_search and self.design.folds != "forward":
            return replace(sample, out_of_fold=OutOfFold(errors, sizes))
        return sample
