"""Finds outliers: cells so far from the rest of their column that their rows dominate the loss."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV

from study.data.tables import naming
from study.data.tables.encoding import Encoder

_MOST_CELLS = 5  # in one column; more far cells than this are a long tail or a second cluster
_FEWEST_OTHERS = 9
_FAR = 5  # an outlier is this many times as far from the median as any other cell
_LOGARITHMIC_DEVIATIONS = 5.5
_MOST_ROWS = 1_000  # the loss is estimated on a sample of this size


def extreme_cautions(
    numbers: pd.DataFrame, features: pd.DataFrame, target: np.ndarray, place: Callable[[int], str]
) -> list[str]:
    """`numbers` has the numeric features, and the target if it is a quantity."""
    values = numbers.to_numpy()
    cells = [(row, at) for at in _suspects(values) for row in _far_rows(values[:, at])]
    if not cells:
        return []
    rows = np.unique([row for row, _ in cells])
    if len(target) - len(rows) < _FEWEST_OTHERS:
        return []
    share = dict(zip(rows, _loss_against_the_rest(features, target, rows), strict=True))
    named = [cell for cell in cells if share[cell[0]] > 1 / _MOST_CELLS]
    if sum(share[row] for row in {row for row, _ in named}) < 1:
        return []
    named.sort(key=lambda cell: -share[cell[0]])
    where = naming.listing([f"column '{numbers.columns[at]}' in {place(row)}" for row, at in named])
    subject = "An extreme cell dominates" if len(named) == 1 else "Extreme cells dominate"
    return [
        f"{subject} the loss: {where}. The other rows barely affect this answer. "
        "Correct or empty each cell that is an error, and run the study again."
    ]


def _suspects(values: np.ndarray) -> np.ndarray:
    """The columns whose range shrinks by more than half without their few outermost cells."""
    ordered = np.sort(values.T, axis=1)  # missing cells come last
    last, columns = (~np.isnan(ordered)).sum(axis=1) - 1, np.arange(len(ordered))
    whole, inner = (ordered[columns, last - n] - ordered[:, n] for n in (0, _MOST_CELLS))
    return np.flatnonzero(whole > _FAR / 2 * inner)


def _far_rows(column: np.ndarray) -> list[int]:
    """The rows of the few cells that a wide gap separates from the rest of the column.

    A long-tailed column needs a wider gap.
    """
    distances = np.nan_to_num(np.abs(column - np.nanmedian(column)))
    order = np.argsort(-distances)[: np.count_nonzero(distances)]
    for count in range(min(_MOST_CELLS, len(order) - _FEWEST_OTHERS), 0, -1):
        far, rest = order[:count], distances[order[count:]]
        tail = rest[0] / rest[len(rest) // 4]
        if distances[far[-1]] > max(_FAR, 2 * tail) * rest[0]:
            return [] if _is_skew(column, far) else [int(row) for row in far]
    return []


def _is_skew(column: np.ndarray, far: np.ndarray) -> bool:
    """Whether the cells are ordinary on the logarithmic scale, as the largest incomes are."""
    if np.nanmin(column) < 0 or column[far].min() == 0:
        return False
    rest = np.delete(column, far)
    logs = np.log(rest[rest > 0])
    widened = logs.std() * (1 + 10 / len(logs))  # a few cells understate the spread
    return bool(np.abs(np.log(column[far]) - logs.mean()).max() < _LOGARITHMIC_DEVIATIONS * widened)


def _loss_against_the_rest(features: pd.DataFrame, y: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The squared error of each of the `rows`, divided by the total of all other rows.

    The errors are those of a ridge regression that is fitted to the other rows.
    """
    others = np.delete(np.arange(len(y)), rows)
    sample = np.random.default_rng(0).permutation(others)[:_MOST_ROWS]
    encoder, x = Encoder.fit_transform(features.iloc[sample])
    ridge = RidgeCV(np.logspace(-3, 3, 7)).fit(x, y[sample])
    errors = (ridge.predict(encoder.transform(features.iloc[rows])) - y[rows]) ** 2
    return np.asarray(errors / max(-ridge.best_score_ * len(others), np.finfo(float).tiny ** 0.25))
