"""Rows that stay in the user's Datasets, and are read each time that they are needed."""

import pickle
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from multiprocessing import current_process
from typing import Any

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset

from study import seeds
from study.data.tensors.datasets import Part
from study.usercode.batches import Batch
from study.usercode.pickling import mapped_file, pickled
from study.usercode.randomness import Randomness
from study.usercode.reach import held_by

_PICKLED_AT_ONCE = 2**28  # bytes


class Datasets:
    """The training, validation and test Datasets, with their rows numbered consecutively."""

    def __init__(self, parts: Sequence[Part], saved: bytes | None = None) -> None:
        self.parts, self._saved = parts, saved
        self.starts = np.cumsum([0, *map(len, parts)])

    @cached_property
    def randomness(self) -> Randomness:
        return Randomness(self.parts)

    @cached_property
    def memory(self) -> int:
        """The bytes of the arrays that each worker would hold a copy of."""
        return sum(
            each.nbytes
            for each in held_by(self.parts)
            if (isinstance(each, torch.Tensor) and each.layout == torch.strided)
            or (isinstance(each, np.ndarray) and mapped_file(each) is None)
        )

    def save_before_reading(self) -> None:
        """Pickles the Datasets before any item is read.

        Many Datasets open a file at their first item, and cannot be pickled after that.
        """
        if self.memory < _PICKLED_AT_ONCE:
            self.why_unsendable()

    def why_unsendable(self) -> str:
        try:
            self._saved = self._saved or pickled(self.parts)
        except Exception as error:  # pickling the user's class can raise anything
            return f"The Dataset cannot be sent to workers: {error}."
        return ""

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickled, (self._saved or pickled(self.parts),)


def _unpickled(saved: bytes) -> Datasets:
    return Datasets(pickle.loads(saved))


@dataclass(frozen=True)
class LiveRows:
    """Some rows of one Dataset, which take the place of an array of inputs.

    Indexing selects rows without reading them. `batch` and `read` need all of the selected rows to
    lie in the same Dataset.
    """

    datasets: Datasets
    numbers: np.ndarray
    row_shape: tuple[int, ...]  # the shape of the first tensor of the first row
    dtype: np.dtype[Any]
    is_uniform: bool  # every input is one tensor of that shape
    codes: dict[Any, int]  # each label's class number; empty if the labels are 0, 1, 2, … already

    size = 0  # like an array's `size`, the number of values in memory

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, chosen: Any) -> "LiveRows":
        return replace(self, numbers=self.numbers[chosen])

    @property
    def shape(self) -> tuple[int, ...]:
        return len(self), *self.row_shape

    @cached_property
    def _located(self) -> tuple[Part, np.ndarray]:
        at = int(np.searchsorted(self.datasets.starts, self.numbers[0], "right")) - 1
        return self.datasets.parts[at], self.numbers - self.datasets.starts[at]

    @property
    def part(self) -> Part:
        return self._located[0]

    def subset(self) -> Dataset[Any]:
        """These rows, with their items as the user made them."""
        return Subset(self.part.dataset, self._located[1].tolist())

    def batch(self, rows: np.ndarray, seed: int) -> Batch:
        """One batch.

        Its random draws depend on `seed` alone, and the generators are restored afterwards.
        """
        part, positions = self._located
        with self.datasets.randomness.seeded(seed):
            batch = part.batch(positions[rows].tolist())
        if self.codes:
            labels = np.asarray(batch.y).reshape(-1).tolist()
            return batch._replace(y=torch.tensor([self.codes[label] for label in labels]))
        y = torch.as_tensor(batch.y)
        return batch._replace(y=y if y.is_floating_point() else y.long())

    def read(self, batches: Sequence[np.ndarray], seed: int, is_cpu: bool) -> Iterator[Batch]:
        """Reads the batches.

        A DataLoader's worker processes are worth their cost only when a GPU trains. A Dask worker
        cannot start any.
        """
        workers = 0 if is_cpu or current_process().daemon else self.part.loader_workers
        drawn = seeds.stream(seed, "batches").integers(2**32, size=len(batches)).tolist()
        # With a generator of its own, a DataLoader leaves torch's global one alone.
        loader = DataLoader(
            _Batched(self, batches, drawn),
            batch_size=None,
            collate_fn=_unchanged,
            num_workers=workers,
            generator=torch.Generator(),
        )
        return iter(loader)


@dataclass(frozen=True)
class _Batched(Dataset[Batch]):
    rows: LiveRows
    batches: Sequence[np.ndarray]
    seeds: Sequence[int]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, at: int) -> Batch:
        return self.rows.batch(self.batches[at], self.seeds[at])


def _unchanged(batch: Any) -> Any:
    return batch
