"""Features from which the target can be computed, so that there is nothing left to learn."""

import warnings
from collections.abc import Iterator
from math import lgamma, log

import numpy as np
import pandas as pd
from sklearn.linear_model import orthogonal_mp

from study.data.tables import naming
from study.data.tables.encoding import Encoder

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 1_000, 500_000, 100  # of the sample that is looked at
_MOST_FITTED = 100  # from a wider table, a few columns are picked first
_PICKED = 10
_SPARE_ROWS = 8
_FLOAT32_ERROR = 2e-7
_UNEXPLAINED = 0.01  # of the target's deviation; a target may be so coarse that rounding is more
_CHANCE = 1e-6


def leak_cautions(
    features: pd.DataFrame, target: np.ndarray, name: str, classes: bool
) -> list[str]:
    rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // features.shape[1]))
    sample = np.random.default_rng(0).permutation(len(target))[:rows]
    if classes:
        columns = _deciding_columns(features, target, sample)
        how = "decides" if len(columns) == 1 else "each decide"
        claim = f"{naming.quoted(columns)} {how} the class of '{name}' in every row"
    else:
        columns = _formula_columns(features.iloc[sample], target[sample])
        claim = f"'{name}' can be computed from {naming.quoted(columns)}, up to rounding"
    if not columns:
        return []
    return [
        f"The features give the target away: {claim}. So these scores say little about "
        "regularization. Use data.drop to leave out what is not known at the time of prediction."
    ]


def _formula_columns(features: pd.DataFrame, y: np.ndarray) -> list[str]:
    """The columns of which y is a weighted sum or, in logarithms, a product, ratio or power."""
    encoder = Encoder.fit(features)
    x, sources = encoder.transform(features), np.array(encoder.sources, dtype=object)
    numbers = features.select_dtypes("number")
    gaps = features.isna().to_numpy()[:, features.columns.get_indexer(sources)]
    designs = [(x, gaps & np.isin(sources, numbers.columns), sources)]
    if (positive := numbers.loc[:, numbers.min() > 0]).size:
        logs = np.log(positive.to_numpy())
        logs = np.nan_to_num(logs - np.nanmean(logs, axis=0))
        logs /= np.maximum(logs.std(axis=0), 1e-9)
        designs.append((logs, positive.isna().to_numpy(), positive.columns.to_numpy()))
    for values, rounding in _scales(y):
        for x, gaps, sources in designs:
            if (exact := _exact_fit(x, gaps, values, rounding)).size:
                return list(dict.fromkeys(sources[exact]))
    return []


def _scales(y: np.ndarray) -> Iterator[tuple[np.ndarray, float]]:
    """y and its logarithm, each with the error that the rounding of a few terms can leave."""
    steps = (10.0**-digits for digits in range(7) if (y == y.round(digits)).all())
    error = 0.75 * next(steps, 0) + _FLOAT32_ERROR * np.abs(y)
    yield y, _root_mean_square(error)
    if y.min() > 0:
        yield np.log(y), _root_mean_square(error / y)


def _exact_fit(x: np.ndarray, gaps: np.ndarray, y: np.ndarray, rounding: float) -> np.ndarray:
    """The columns of the standardized x that fit y to within `rounding`, or none."""
    columns = np.arange(x.shape[1])
    # Copies of a row are no further evidence, and neither is a target that is mostly one value.
    rows = np.unique(y + x @ np.cos(columns), return_index=True)[1]
    room = len(rows) - np.unique(y[rows], return_counts=True)[1].max() - _SPARE_ROWS
    if room < 2:
        return columns[:0]
    if len(columns) > min(_MOST_FITTED, room / 2):
        count = min(_PICKED, room // 2)
        with warnings.catch_warnings(action="ignore"):  # it warns when the fit is already exact
            picked = orthogonal_mp(x / np.sqrt(len(y)), y - y.mean(), n_nonzero_coefs=count)
        columns = np.flatnonzero(picked)
    weights, error = _fit(x[rows][:, columns], y[rows])
    # The formula cannot hold in the rows where one of its terms is missing.
    terms = columns[weights > 0.2 * weights.max(initial=0)]
    complete = rows[~gaps[rows][:, terms].any(axis=1)]
    if len(rows) > len(complete) > len(rows) - room + 2 * len(columns):
        rows = complete
        weights, error = _fit(x[rows][:, columns], y[rows])
    allowed = min(rounding, _UNEXPLAINED * y[rows].std())
    if error >= allowed:
        return columns[:0]
    for column in columns[np.argsort(weights)]:
        if _fit(x[rows][:, (others := columns[columns != column])], y[rows])[1] < allowed:
            columns = others
    return columns


def _fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, float]:
    """The sizes of the least-squares weights, and the deviation of the residuals."""
    x, y = x - x.mean(axis=0), y - y.mean()
    weights, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
    return np.abs(weights), float(np.linalg.norm(y - x @ weights) / np.sqrt(len(y) - rank - 1))


def _deciding_columns(features: pd.DataFrame, y: np.ndarray, sample: np.ndarray) -> list[str]:
    """The columns whose every level, or every range of values, holds a single class."""
    counts = np.bincount(y)
    # The logarithm of the number of ways to deal out the classes, less the columns tried.
    surprise = lgamma(len(y) + 1) - sum(lgamma(n + 1) for n in counts) - log(features.shape[1])
    numbers = features.select_dtypes("number")
    found = []
    if numbers.size and surprise - lgamma(len(counts) + 1) > -log(_CHANCE):
        values = numbers.to_numpy()
        suspects = np.flatnonzero(_keep_classes_apart(values[sample], y[sample]))
        found += numbers.columns[suspects[_keep_classes_apart(values[:, suspects], y)]].tolist()
    gapped = numbers.columns[numbers.isna().any()]
    levels = {name: numbers[name].isna().to_numpy() for name in gapped}
    levels |= {n: c.cat.codes.to_numpy() for n, c in features.select_dtypes("category").items()}
    for name, codes in levels.items():
        count = len(pd.unique(codes))
        is_pure = len(pd.unique(codes.astype(np.int64) * len(counts) + y)) == count
        if is_pure and surprise - count * log(len(counts)) > -log(_CHANCE):
            found.append(name)
    return list(dict.fromkeys(found))


def _keep_classes_apart(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    """For each column, whether the classes' ranges do not overlap. Gaps count as overlap."""
    ends = np.array(
        [(values[y == k].min(axis=0), values[y == k].max(axis=0)) for k in np.unique(y)]
    )
    lows, highs = np.sort(ends[:, 0], axis=0), np.sort(ends[:, 1], axis=0)
    return np.asarray((highs[:-1] < lows[1:]).all(axis=0))


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
