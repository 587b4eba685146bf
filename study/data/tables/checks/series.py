"""Finds a date column that the target follows. With random folds, a model would see the future."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from study.data.tables import naming
from study.data.tables.encoding import Cells
from study.data.tables.formats import date_orders, rank_times

_FEWEST_TIMES = 12
# The target's autocorrelation must exceed both this value and this many standard errors.
_LEAST_CORRELATION, _STANDARD_ERRORS = 0.3, 4.5
_CELLS_SAMPLED = 20


def find_series(
    columns: Mapping[str, pd.Series], cells: Cells, target: np.ndarray, own: np.ndarray
) -> tuple[str, np.ndarray] | None:
    """The column that the target follows most closely in the `own` rows, and each row's rank."""
    best, found = 1.0, None
    for name, column in columns.items():
        if naming.is_birth(name) or not _holds_times(name, column[own], cells):
            continue
        labels = _with_digits(cells.labels(column))
        dated = own & (labels.codes >= 0)
        if len(np.unique(labels.codes[dated])) < _FEWEST_TIMES or 2 * dated.sum() < own.sum():
            continue
        for order in date_orders(labels.categories):
            if (ratio := _autocorrelation_ratio(target[dated], order[labels.codes[dated]])) > best:
                best, found = ratio, (name, labels)
    if found is None:
        return None
    name, labels = found
    times = pd.Series(rank_times(name, labels)).where(labels.codes >= 0)
    # A row of the table without a date goes with the row above it. Validation and test rows
    # without a date come after all others.
    times[own] = times[own].ffill().bfill()
    return name, times.fillna(times.max() + times.isna().cumsum()).to_numpy(np.int64)


def _with_digits(labels: pd.Categorical) -> pd.Categorical:
    """Treats the labels that have no digit, such as `unknown`, as missing dates."""
    return labels.remove_categories(labels.categories[~labels.categories.str.contains(r"\d")])


def _holds_times(name: str, column: pd.Series, cells: Cells) -> bool:
    if column.dtype.kind == "M" or naming.is_date(name):
        return True
    head = _with_digits(cells.labels(column.dropna().head(_CELLS_SAMPLED)))
    if cells.numbers(pd.Series(head))[1]:
        return bool(date_orders(head.categories))
    # Numbers under a name like `day` or `year` are times if they count the rows in even steps.
    steps = np.diff(np.sort(cells.numbers(column)[0])) if naming.is_time(name) else np.zeros(1)
    return bool(steps.min() > 0 and (steps == steps.min()).mean() > 0.9)


def _autocorrelation_ratio(target: np.ndarray, times: np.ndarray) -> float:
    """The rank correlation of each target with the next in time, divided by its threshold."""
    # Rows with the same time are shuffled, since a file may be sorted by its target.
    order = np.lexsort((np.random.default_rng(0).permutation(len(times)), times))
    ranks = pd.Series(target[order]).rank()
    # A target that is mostly one value has only its other rows to show a pattern.
    rows = min(len(ranks), 4 * (len(ranks) - ranks.value_counts().max()))
    if rows < _STANDARD_ERRORS**2:
        return 0.0
    return float(ranks.autocorr() / max(_LEAST_CORRELATION, _STANDARD_ERRORS / np.sqrt(rows)))
