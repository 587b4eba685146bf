"""Runs an arm's `batch` hook, for one module or for a whole cohort."""

from collections.abc import Mapping, Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor

from study import seeds
from study.data.replicate import Replicate
from study.regularizers.base import BatchHook, Target, TrainingBatch


class BatchChanges:
    """Each replicate has one stream for each purpose, which all its trials and arms share."""

    def __init__(
        self, hook: BatchHook, columns: Mapping[str, Tensor], replicates: Sequence[Replicate]
    ) -> None:
        """`columns` holds each value of the trials' settings as [trial, 1]."""

        @cache
        def streams(purpose: str) -> list[np.random.Generator]:
            return [seeds.stream(replicate.seed, purpose) for replicate in replicates]

        self._hook, self._columns, self._streams = hook, columns, streams
        self._count, self._exempt = len(replicates), replicates[0].unpenalized

    def __call__(self, inputs: Sequence[Tensor], rows: int) -> TrainingBatch:
        """Each input is [replicate, row, ...]."""
        whole = self._columns["lr"].new_ones(1, 1)
        own = torch.arange(rows, device=whole.device).expand(self._count, rows)
        batch = TrainingBatch([x[:, None] for x in inputs], [Target(whole, own)], self._exempt)
        return self._hook(batch, self._columns, self._streams)
