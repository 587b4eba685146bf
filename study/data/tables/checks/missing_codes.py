"""Finds numbers such as -999 that seem to stand for a missing value."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
import pandas as pd

from study.config.data import TableData
from study.data.tables import naming
from study.data.tables.encoding import label
from study.errors import AmbiguousTable

_USUAL_CODE = re.compile(
    r"-?(9+[6-9]|9{2,}\.9+|7{3,}|8{3,}|3276[78]|65535|214748364[78])|-([1-9]00+|77|88|[7-9]|666+)"
)
# A code lies at least this far from the other values, as a multiple of their spread.
_FAR_FOR_USUAL_CODE, _FAR_FOR_ANY_NUMBER = 2, 5
_MANY_VALUES = 10


def refuse_missing_codes(numbers: pd.DataFrame, settings: TableData) -> None:
    """Stops the study if a number looks like a code for a missing value.

    Only the user knows whether such a value is real, and the whole result depends on it.
    """
    values = numbers.to_numpy()
    real = {label(code, ".") for code in settings.not_missing}
    columns: dict[float, list[str]] = {}
    cells: Counter[float] = Counter()
    for at in _suspects(values):
        for code, count in _outlying(values[:, at]):
            if label(code, ".") not in real:
                columns.setdefault(code, []).append(numbers.columns[at])
                cells[code] += count
    if not (codes := [code for code in columns if cells[code] > 1]):
        return
    found, entries = [], []
    for code in codes:
        text = f"{code:g}" if abs(code) > 1e15 and float(f"{code:g}") == code else label(code, ".")
        found.append(f"{text} ({cells[code]:,} cells, in {naming.quoted(columns[code])})")
        # If the number is an ordinary value in another column, the advice names the columns.
        is_ordinary_elsewhere = (values == code).sum() > cells[code]
        entries += [f"{n}:{text}" for n in columns[code]] if is_ordinary_elsewhere else [text]
    as_missing = naming.setting("data.missing", [*settings.missing, *entries])
    as_real = naming.setting("data.not_missing", [*real, *(label(code, ".") for code in codes)])
    raise AmbiguousTable(
        f"A value recurs far outside the others, like a code for missing: {naming.listing(found)}. "
        f"If it means missing, add --set {as_missing} to the command. "
        f"If it is a real value, add --set {as_real} instead."
    )


def _suspects(values: np.ndarray) -> np.ndarray:
    """The columns worth a closer look: their least or greatest value could be a code."""
    ends = np.stack([np.fmin.reduce(values), np.fmax.reduce(values)])
    usual = [end for end in np.unique(ends[np.abs(ends) >= 7]).tolist() if _is_usual(end)]
    recur = np.stack([(values == end).sum(axis=0) > 2 for end in ends])
    could_be_any = recur & (ends != 0) & (ends == ends.round()) & (ends[1] - ends[0] > 5)
    return np.flatnonzero((np.isin(ends, usual) | could_be_any).any(axis=0))


def _outlying(column: np.ndarray) -> Iterator[tuple[float, int]]:
    """The codes at either end of a column, with their counts."""
    distinct, counts = np.unique(column[~np.isnan(column)], return_counts=True)
    low, high = 0, len(distinct)
    while low < high and distinct[low] < 0 and _is_usual(distinct[low]):
        low += 1
    while low < high and distinct[high - 1] > 0 and _is_usual(distinct[high - 1]):
        high -= 1
    rest = distinct[low:high]
    if len(rest) < 2:
        return
    are_prices = all(label(value, ".").endswith("9") for value in rest[-_MANY_VALUES:])
    for at in (*range(low), *range(high, len(distinct))):
        nearest = rest[0] if at < low else rest[-1]
        gap, extent = abs(distinct[at] - nearest), abs(nearest - np.median(rest))
        is_only_negative = distinct[at] <= -99 and rest[0] >= 0
        if (gap > _FAR_FOR_USUAL_CODE * extent and not are_prices) or is_only_negative:
            yield float(distinct[at]), int(counts[at])
    if len(rest) > _MANY_VALUES:
        for at, others in ((low, rest[1:]), (high - 1, rest[:-1])):
            code, gap = distinct[at], np.abs(others - distinct[at]).min()
            is_far = gap > _FAR_FOR_ANY_NUMBER * np.ptp(others)
            if is_far and counts[at] > 2 and code != 0 and code == round(code):
                yield float(code), int(counts[at])


def _is_usual(value: float) -> bool:
    return bool(_USUAL_CODE.fullmatch(f"{value:.12g}"))
