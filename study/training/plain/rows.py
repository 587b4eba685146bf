"""A replicate's training rows or its held-out rows, as batches."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, TensorDataset

from study.config.resolved import ResolvedTraining
from study.usercode.batches import Batch

_SCORED_VALUES = 2**17  # inputs in one batch of an evaluation
_VALUES_OF_A_TOKEN = 256


class Rows:
    def __init__(self, x: Any, y: np.ndarray, training: ResolvedTraining) -> None:
        """`x` is an array, or `LiveRows`."""
        self.count, self.training = len(y), training
        self.dtype: torch.dtype = getattr(torch, training.dtype)
        self.live = None if isinstance(x, np.ndarray) else x
        if self.live is None:
            self._whole = Batch(torch.as_tensor(x), torch.as_tensor(y)).to(
                training.device, self.dtype
            )
        width = math.prod(x.shape[1:]) * (1 if x.dtype.kind == "f" else _VALUES_OF_A_TOKEN)
        self.scoring_size = max(training.batch_size, min(1024, _SCORED_VALUES // max(width, 1)))

    def read(self, batches: Sequence[np.ndarray], seed: int) -> Iterator[Batch]:
        """The batches are copies, which a module may change. `seed` is that of the augmentation."""
        if self.live is not None:
            yield from self.live.read(batches, seed, self.training.device == "cpu")
            return
        for rows in batches:
            index = torch.from_numpy(rows).to(self._whole.y.device)
            yield Batch(self._whole.x.index_select(0, index), self._whole.y.index_select(0, index))

    def first(self, count: int) -> Batch:
        """On the experiment's device."""
        batch = next(self.read([np.arange(min(count, self.count))], 0))
        return batch.to(self.training.device, self.dtype)

    def dataset(self) -> Dataset[Any]:
        if self.live is None:
            return TensorDataset(*self._whole.to("cpu", self.dtype, copy=True)[:2])
        subset: Dataset[Any] = self.live.subset()
        return subset
