"""Reads a Dataset once before the study starts, for its targets, shapes and checksum."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch

from study.data.tensors.datasets import MAX_BYTES, Part, contents
from study.digests import digest
from study.errors import BadInput
from study.usercode.batches import Batch, tensors
from study.usercode.failures import refused
from study.usercode.randomness import Randomness

_BATCH = 32
_ROWS_READ_AGAIN = 512


@dataclass(frozen=True)
class Scan:
    # The targets, [row]. If a row has several targets, only those of one row are kept, [1, ...].
    y: np.ndarray
    first: Batch
    is_uniform: bool  # every input is one tensor of one shape
    is_random: bool  # its rows differ from one reading to the next
    follows_seed: bool  # the same seed gives the same rows
    digest: str


def _batches(part: Part, seed: int, most: int | None = None) -> Iterator[Batch]:
    """Batches of all rows in order, or of `most` rows that are spread over the Dataset."""
    randomness, size = Randomness(part), min(part.batch_size or _BATCH, 256)
    rows = range(0, len(part), -(-len(part) // (most or len(part))))
    for at in range(0, len(rows), size):
        with refused("Reading the Dataset failed"), randomness.seeded(seed + at):
            batch = part.batch(rows[at : at + size])
        if len(batch.y) != len(rows[at : at + size]):
            raise BadInput(
                f"A batch of {len(rows[at : at + size])} items has {len(batch.y)} targets. The "
                "rows must be the first dimension, as with batch_first=True."
            )
        yield batch


def _sample(part: Part, seed: int) -> str:
    """The checksum of a sample of the rows, read with this seed."""
    batches = _batches(part, seed, _ROWS_READ_AGAIN)
    return digest(array for batch in batches for array in contents(batch))


def _targets(batch: Batch) -> np.ndarray:
    y = batch.y
    if isinstance(y, torch.Tensor):
        return y.numpy(force=True).copy()
    if isinstance(y, tuple | list) and all(isinstance(label, str | int | float) for label in y):
        return np.array(y)
    if isinstance(y, np.ndarray):
        return y
    raise BadInput(f"A batch's targets must be one tensor, and they are a {type(y).__name__}.")


def scan(part: Part) -> Scan:
    if not len(part):
        raise BadInput("A Dataset has no rows.")
    sample = "" if part.is_tensors else _sample(part, 0)
    follows_seed = part.is_tensors or _sample(part, 0) == sample
    is_random = not part.is_tensors and (not follows_seed or _sample(part, 2**31) != sample)
    first, ys, several, shapes, digests = next(_batches(part, 0)), [], None, set(), []
    for batch in _batches(part, 0):
        if (y := _targets(batch)).size == len(y):
            ys.append(y.reshape(-1))
        elif several is None:
            several = y[:1]
        shapes.add(batch.x.shape[1:] if isinstance(batch.x, torch.Tensor) else None)
        digests.append(digest(contents(batch)) if follows_seed else "")
    y = np.concatenate(ys) if several is None else several
    is_uniform = len(shapes) == 1 and None not in shapes
    return Scan(y, first, is_uniform, is_random, follows_seed, digest(digests))


def collected(part: Part) -> tuple[np.ndarray, np.ndarray]:
    """All inputs and targets, for a study that reads its rows only once."""
    if not len(part):
        raise BadInput("A Dataset has no rows.")
    remedy = "Only your own model or loop reads a Dataset live, and only with data.live: true."
    first = next(_batches(part, 0))
    if sum(each.nbytes for each in tensors(first)) / len(first.y) * len(part) > MAX_BYTES:
        raise BadInput(f"The Dataset is past the limit of {MAX_BYTES >> 30} GB. {remedy}")
    if not part.is_tensors and _sample(part, 0) != _sample(part, 2**31):
        raise BadInput(
            f"The Dataset is random, and reading it once would freeze its augmentation. {remedy}"
        )
    batches = list(_batches(part, 0))
    try:
        x = torch.cat([batch.x for batch in batches]).numpy(force=True)
        return x, np.concatenate([_targets(batch) for batch in batches])
    except (TypeError, RuntimeError, ValueError):
        raise BadInput(f"The Dataset's inputs are not tensors of one shape. {remedy}") from None
