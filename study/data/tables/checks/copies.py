"""Finds rows that were duplicated or oversampled, as opposed to rows that agree by chance."""

import numpy as np
import pandas as pd

_FEWEST_COPIED_ROWS = 3
_TIMES_CHANCE = 3
# A long table's copies are left alone if they are few and cannot move a linear fit's loss by 1%.
_LONG, _FEW_COPIES, _NEGLIGIBLE = 1_000, 0.2, 0.01


def find_copies(features: pd.DataFrame, target: np.ndarray, linear: bool) -> np.ndarray | None:
    """A group number for each row, which it shares with its copies. None if no copies matter."""
    rows = features.reset_index(drop=True).set_axis(range(features.shape[1]), axis=1)
    rows = rows.assign(target=target)
    codes = pd.factorize(pd.util.hash_pandas_object(rows, index=False))[0]
    sizes = np.bincount(codes)
    copied = int((sizes > 1).sum())
    if copied < _FEWEST_COPIED_ROWS or (linear and _are_harmless(sizes, features)):
        return None
    distinct = rows.iloc[np.unique(codes, return_index=True)[1]]
    return (
        codes if copied > _most_by_chance(distinct, len(rows)) + _FEWEST_COPIED_ROWS - 1 else None
    )


def _are_harmless(sizes: np.ndarray, features: pd.DataFrame) -> bool:
    """Whether the copies are too few to matter to a linear model.

    With p weights and n rows, a copy among the training rows lowers a row's loss by a share of
    2p/n.
    """
    weights = 1 + sum(len(getattr(dtype, "categories", "x")) for dtype in features.dtypes)
    rows = int(sizes.sum())
    optimism = (sizes * (sizes - 1)).sum() / rows * 2 * weights / rows
    return bool(rows >= _LONG and 1 - len(sizes) / rows < _FEW_COPIES and optimism < _NEGLIGIBLE)


def _most_by_chance(distinct: pd.DataFrame, rows: int) -> float:
    """How many pairs of rows could agree in every column by chance, if none were copied.

    Multiplying the columns' chances of agreement gives too low a number, because columns depend on
    each other. Near misses correct for that: where rows agree by chance, many more rows agree in
    all columns but one.
    """
    codes = np.stack([pd.factorize(column)[0] + 1 for _, column in distinct.items()])
    keys = np.random.default_rng(0).integers(2**63, size=(len(codes), 1))
    hashes = codes * keys  # they overflow on purpose, and their sum tells rows apart
    whole = hashes.sum(axis=0)
    chances = np.array([((np.bincount(own) / len(own)) ** 2).sum() for own in codes])
    from_near_misses = [
        _TIMES_CHANCE * _pairs(whole - own) * chance / (1 - chance)
        for own, chance in zip(hashes, chances, strict=True)
        if chance < 1
    ]
    return float(max([rows**2 / 2 * chances.prod(), *from_near_misses]))


def _pairs(values: np.ndarray) -> int:
    counts = np.unique(values, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())
