"""How a table writes its numbers and dates, where that can be told without guessing."""

import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from study.data.tables.encoding import number
from study.data.tables.reading import Raw
from study.errors import BadInput

_CELLS_ASKED = 20  # of each column, for each mark


def find_decimal(raws: Sequence[Raw], unread: Collection[str]) -> str:
    """The mark under which more cells are numbers. `1,234` alone settles nothing."""
    votes: Counter[str] = Counter()
    doubt = None
    for raw in raws:
        for name, cell in _marked_cells(raw.frame, unread):
            marks = [mark for mark in ".," if number(cell, mark) is not None]
            if len(marks) == 1:
                votes[marks[0]] += 1
            elif marks and ("," in cell or raw.separator == ";"):
                doubt = doubt or f"'{cell}' in column '{name}' of {raw.source}"
    if doubt and votes["."] == votes[","]:
        raise BadInput(
            f"{doubt} may have a decimal mark or a thousands mark. "
            "Name the decimal mark: data.decimal=. or data.decimal=,"
        )
    return "," if votes[","] > votes["."] else "."


def _marked_cells(frame: pd.DataFrame, unread: Collection[str]) -> Iterator[tuple[str, str]]:
    for name, column in frame.items():
        if column.dtype.kind == "O" and name not in unread:
            cells = column.to_numpy(dtype=object).tolist()
            for mark in ".,":
                marked = (cell for cell in cells if isinstance(cell, str) and mark in cell)
                yield from ((name, cell) for cell in islice(marked, _CELLS_ASKED))


def rank_times(name: str, labels: pd.Categorical) -> np.ndarray:
    """Each row's rank in time. Dates count only if every reading of them gives the same order."""
    texts = labels.categories.tolist()
    readings = [pd.to_numeric(labels.categories, errors="coerce")]
    if readings[0].hasnans:
        with warnings.catch_warnings(action="ignore"):
            readings = [pd.to_datetime(texts, format="ISO8601", errors="coerce", utc=True)]
            if readings[0].hasnans:
                forms = [guess_datetime_format(texts[0], dayfirst) for dayfirst in (False, True)]
                readings += [
                    pd.to_datetime(texts, format=form, errors="coerce", utc=True)
                    for form in forms
                    if form
                ]
    orders = [pd.factorize(times, sort=True)[0] for times in readings if not times.hasnans]
    advice = "Write the times as numbers, or as year-month-day (2024-01-31)."
    if not orders:
        unread = min((times.isna() for times in readings), key=np.sum).argmax()
        raise BadInput(f"data.time: cannot read '{texts[unread]}' in column '{name}'. {advice}")
    if (differs := orders[0] != orders[-1]).any():
        raise BadInput(
            f"data.time: '{texts[differs.argmax()]}' in column '{name}' may have the day or the "
            f"month first. {advice}"
        )
    return np.asarray(orders[0][labels.codes], dtype=np.int64)
