"""The order in which rows are trained on. It follows from a replicate's seed alone."""

from collections.abc import Iterator

import numpy as np

from study import seeds


def batch_sizes(rows: int, size: int) -> list[int]:
    """Batch norm cannot train on one row, so a single row left over joins the last batch."""
    size = min(size, rows)
    sizes = [size] * (rows // size) + [rows % size] * (rows % size > 1)
    sizes[-1] += rows - sum(sizes)
    return sizes


def shuffles(seed: int, rows: int) -> Iterator[np.ndarray]:
    """The orders of a few epochs at a time: [epoch, row]."""
    stream, in_order = (
        seeds.stream(seed, "order"),
        np.tile(np.arange(rows), (max(1, 512 // rows), 1)),
    )
    while True:
        yield stream.permuted(in_order, axis=1)


def epochs(seed: int, rows: int, size: int) -> Iterator[list[np.ndarray]]:
    """The rows of each epoch's batches. A single batch is not shuffled."""
    while size >= rows:
        yield [np.arange(rows)]
    bounds = np.cumsum(batch_sizes(rows, size))[:-1]
    for orders in shuffles(seed, rows):
        yield from (np.split(order, bounds) for order in orders)
