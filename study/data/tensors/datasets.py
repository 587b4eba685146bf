"""One of the user's Datasets or DataLoaders, and how a batch is taken from it."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from numbers import Number
from typing import Any, Self

import numpy as np
import torch
from torch.utils import data as torch_data

from study.digests import digest
from study.errors import BadInput
from study.usercode.batches import LABELS, Batch, tensors

MAX_BYTES = 4 * 2**30  # the limit for rows that are held in memory
_TARGET_KEYS = (LABELS, "label")
_WHOLE_SAMPLERS = (torch_data.SequentialSampler, torch_data.RandomSampler)


def _arrays(value: Any) -> Any:
    """Prepares an item for `default_collate`.

    Lists of numbers become arrays, because torch would collate each position as a separate field.
    In a mapping, text fields other than the target are left out.
    """
    if isinstance(value, Mapping):
        kept = (key for key in value if key in _TARGET_KEYS or not isinstance(value[key], str))
        return {key: _arrays(value[key]) for key in kept}
    if isinstance(value, list) and value and isinstance(value[0], Number | list):
        return np.asarray(value)
    if isinstance(value, np.ndarray) and not value.flags.writeable:
        return value.copy()
    return [_arrays(part) for part in value] if isinstance(value, tuple) else value


def _collated(items: Sequence[Any]) -> Any:
    items = [_arrays(tuple(item) if isinstance(item, list) else item) for item in items]
    try:
        return torch_data.default_collate(items)
    except RuntimeError as error:
        raise BadInput(
            f"The Dataset's items do not form a batch: {error}. For items of varying length, pass "
            "a DataLoader with a collate_fn that pads them."
        ) from None


def _split(batch: Any) -> Batch:
    if isinstance(batch, Mapping) and (keys := [key for key in _TARGET_KEYS if key in batch]):
        x = {key: value for key, value in batch.items() if key != keys[0]}
        return Batch(x, batch[keys[0]], batch[keys[0]])
    if isinstance(batch, tuple | list) and len(batch) > 1:
        return Batch(batch[0] if len(batch) == 2 else list(batch[:-1]), batch[-1])
    raise BadInput(
        f"Each item of a Dataset must be a pair (input, target), or a mapping with '{LABELS}'."
    )


def contents(batch: Batch) -> list[Any]:
    """The values of the batch that the data's checksum covers."""
    parts = [part.float() if part.dtype == torch.bfloat16 else part for part in tensors(batch[:2])]
    text: list[str] = [] if isinstance(batch.y, torch.Tensor) else [repr(batch.y)]
    return [*(part.to_dense().numpy(force=True) for part in parts), *text]


@dataclass(frozen=True)
class Part:
    """The training, the validation or the test rows."""

    dataset: Any  # it has a length, and an item at each position
    collate_fn: Callable[[Any], Any] | None = None
    batch_size: int | None = None
    loader_workers: int = 0

    @classmethod
    def of(cls, data: Any, collate_fn: Callable[[Any], Any] | None = None) -> Self:
        """`collate_fn` applies unless `data` is a DataLoader, which has its own."""
        if not isinstance(data, torch_data.DataLoader):
            return cls(_indexed(data, collate_fn), collate_fn)
        if data.batch_size is None:
            raise BadInput(
                "This DataLoader has a batch_sampler or no batch_size. regstudy splits the rows "
                "and forms the batches, so pass one with a batch_size."
            )
        own = None if data.collate_fn is torch_data.default_collate else data.collate_fn
        return cls(_indexed(_sampled(data), own), own, data.batch_size, data.num_workers)

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def is_tensors(self) -> bool:
        """Whether the rows are plain pairs of tensors, which are the same in every epoch."""
        inner = self.dataset
        while type(inner) is torch_data.Subset:
            inner = inner.dataset
        is_plain = type(inner) is torch_data.TensorDataset and len(inner.tensors) == 2
        return is_plain and self.collate_fn is None

    def batch(self, positions: Sequence[int]) -> Batch:
        """The batch of the items at these positions. Its targets are still the user's labels."""
        dataset = self.dataset
        if self.is_tensors and type(dataset) is torch_data.TensorDataset:
            return _split(dataset[torch.as_tensor(positions)])
        several = getattr(dataset, "__getitems__", None)
        items = several(list(positions)) if several else [dataset[at] for at in positions]
        return _split((self.collate_fn or _collated)(items))


def _sampled(loader: Any) -> Any:
    """The rows that a DataLoader draws from."""
    sampler, dataset = loader.sampler, loader.dataset
    if isinstance(sampler, torch_data.SubsetRandomSampler | list | range | np.ndarray):
        return torch_data.Subset(dataset, [int(at) for at in getattr(sampler, "indices", sampler)])
    if isinstance(dataset, torch_data.IterableDataset):
        return dataset
    if type(sampler) in _WHOLE_SAMPLERS and len(sampler) == len(dataset):
        return dataset
    raise BadInput(
        f"This DataLoader draws its rows with a {type(sampler).__name__}, which regstudy would "
        "ignore. Pass its dataset, and sample from fit.data inside training.loop."
    )


def _indexed(data: Any, collate_fn: Callable[[Any], Any] | None) -> Any:
    """The data with a length and an item at each position, which splitting needs.

    An iterable Dataset is read into a list.
    """
    has_positions = hasattr(data, "__len__") and hasattr(data, "__getitem__")
    if isinstance(data, np.ndarray | torch.Tensor | Mapping) or not (
        has_positions or isinstance(data, Iterable)
    ):
        raise BadInput(
            "data= takes a file name, a DataFrame, a pair (x, y), a Dataset or a DataLoader."
        )
    if has_positions and not isinstance(data, torch_data.IterableDataset):
        return data

    def digests(items: Iterable[Any]) -> list[str]:
        return sorted(digest(contents(Part([item], collate_fn).batch([0]))) for item in items)

    items, size = [], 0
    for item in data:
        items.append(item)
        size += 256 + sum(t.nbytes for t in tensors(Part([item], collate_fn).batch([0])))
        if size > MAX_BYTES:
            raise BadInput(
                f"An iterable Dataset is held in memory, and this one is past the limit of "
                f"{MAX_BYTES >> 30} GB. Give it __len__ and __getitem__, and it is read live."
            )
    if (again := digests(islice(data, len(items)))) and again != digests(items):
        raise BadInput(
            "The iterable Dataset gives different items each time, and reading it only once "
            "would freeze them. Give it __len__ and __getitem__, so that it can be read anew "
            "in each epoch."
        )
    return items
