"""Finds target leakage: features from which the target can be computed exactly."""

import warnings
from math import lgamma, log

import numpy as np
import pandas as pd
from sklearn.linear_model import orthogonal_mp

from study.data.tables import naming
from study.data.tables.encoding import Encoder

_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 1_000, 500_000, 100  # the size of the checked sample
# With more columns than `_MOST_FITTED`, orthogonal matching pursuit first picks a few of them.
_MOST_FITTED, _PICKED = 100, 10
_SPARE_ROWS = 8
_FLOAT32_ERROR = 2e-7
# The most error that a formula may leave, as a share of the target's standard deviation. A coarsely
# rounded target's rounding error can exceed it.
_UNEXPLAINED = 0.01
_CHANCE = 1e-6  # a column decides the class only if chance would do so less often than this
_MISTYPED = 0.03  # the share of rows that may break a formula
_GAPS = 0.1  # the share of a class's rows that may be missing in a column that decides the class


def leak_cautions(
    features: pd.DataFrame, target: np.ndarray, name: str, classes: bool
) -> list[str]:
    rows = min(_MOST_ROWS, max(_FEWEST_ROWS, _MOST_CELLS // features.shape[1]))
    sample = np.random.default_rng(0).permutation(len(target))[:rows]
    if classes:
        columns = _deciding_columns(features, target, sample)
        how = "decides" if len(columns) == 1 else "each decide"
        claim = f"{naming.quoted(columns)} {how} the class of '{name}'"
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
    encoder, x = Encoder.fit_transform(features)
    sources = np.array(encoder.sources, dtype=object)
    numbers = features.select_dtypes("number")
    gaps = features.isna().to_numpy()[:, features.columns.get_indexer(sources)]
    designs = [(x, gaps & pd.Index(sources).isin(numbers.columns), sources)]
    if numbers.size:
        logs = pd.DataFrame(_log_size(numbers.to_numpy()))
        standardized = ((logs - logs.mean()) / logs.std().clip(1e-9)).fillna(0).to_numpy()
        designs.append((standardized, logs.isna().to_numpy(), numbers.columns.to_numpy()))
    rounding = _rounding(y)
    for values, errors in ((y, rounding), (_log_size(y), rounding / np.abs(np.where(y, y, 1)))):
        known = ~np.isnan(values)
        for x, gaps, sources in designs:
            if (exact := _exact_fit(x[known], gaps[known], values[known], errors[known])).size:
                return list(dict.fromkeys(sources[exact]))
    return []


def _log_size(values: np.ndarray) -> np.ndarray:
    return np.asarray(np.log(np.where(values == 0, np.nan, np.abs(values))))


def _rounding(y: np.ndarray) -> np.ndarray:
    """For each y, the error that rounding a few terms to y's digits can leave."""
    steps = (10.0**-digits for digits in range(7) if (y == y.round(digits)).all())
    return np.asarray(0.75 * next(steps, 0) + _FLOAT32_ERROR * np.abs(y))


def _exact_fit(x: np.ndarray, gaps: np.ndarray, y: np.ndarray, rounding: np.ndarray) -> np.ndarray:
    """The columns of the standardized `x` that fit `y` to within `rounding`. It may be empty."""
    columns = np.arange(x.shape[1])
    # Copies of a row are no further evidence, and neither is a target that is mostly one value.
    rows = np.unique(y + x @ np.cos(columns), return_index=True)[1]
    room = len(rows) - np.unique(y[rows], return_counts=True)[1].max(initial=0) - _SPARE_ROWS
    if room < 2:
        return columns[:0]
    if len(columns) > min(_MOST_FITTED, room / 2):
        count = min(_PICKED, room // 2)
        with warnings.catch_warnings(action="ignore"):  # it warns when the fit is already exact
            picked = orthogonal_mp(x / np.sqrt(len(y)), y - y.mean(), n_nonzero_coefs=count)
        columns = np.flatnonzero(picked)
    weights, residuals = _fit(x[rows][:, columns], y[rows])
    # A formula cannot hold where one of its terms is missing, and a few rows may be mistyped.
    terms = columns[weights > 0.2 * weights.max(initial=0)]
    is_kept = np.asarray(~gaps[rows][:, terms].any(axis=1))
    if is_kept.sum() < len(rows) - room + 2 * len(columns):
        is_kept[:] = True
    is_kept[np.argsort(-residuals * is_kept)[: int(_MISTYPED * room)]] = False
    x, y, rounding = x[rows[is_kept]], y[rows[is_kept]], rounding[rows[is_kept]]
    allowed = min(float(np.sqrt(np.mean(rounding**2))), _UNEXPLAINED * y.std())
    weights, residuals = _fit(x[:, columns], y)
    if np.linalg.norm(residuals) >= allowed:
        return columns[:0]
    for column in columns[np.argsort(weights)]:
        if np.linalg.norm(_fit(x[:, (others := columns[columns != column])], y)[1]) < allowed:
            columns = others
    return columns


def _fit(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fits least squares, and returns the absolute weights and the absolute residuals.

    The residuals are scaled so that their norm estimates the standard deviation of the noise.
    """
    x, y = x - x.mean(axis=0), y - y.mean()
    weights, _, rank, _ = np.linalg.lstsq(x, y, rcond=1e-10)
    return np.abs(weights), np.abs(y - x @ weights) / np.sqrt(len(y) - rank - 1)


def _deciding_columns(features: pd.DataFrame, y: np.ndarray, sample: np.ndarray) -> list[str]:
    """The columns whose every level, or every range of values, holds a single class."""
    counts = np.bincount(y)
    # The logarithm of the number of ways to assign the classes to the rows, minus that of the
    # number of columns tried.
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
    """For each column, whether the ranges of the classes do not overlap."""
    classes = [values[y == label] for label in np.unique(y)]
    lows = np.sort([np.fmin.reduce(own) for own in classes], axis=0)
    highs = np.sort([np.fmax.reduce(own) for own in classes], axis=0)
    gaps = np.max([np.isnan(own).mean(axis=0) for own in classes], axis=0)
    return np.asarray((highs[:-1] < lows[1:]).all(axis=0) & (gaps <= _GAPS))
