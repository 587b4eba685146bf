"""Works out a table's decimal mark and the format of its dates, and refuses to guess either."""

import re
import warnings
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

import numpy as np
import pandas as pd
from pandas.tseries.api import guess_datetime_format

from study.data.tables.encoding import number
from study.data.tables.months import MONTH_DOT_YEAR
from study.data.tables.reading import Raw, may_match
from study.data.tables.units import CURRENCY
from study.errors import AmbiguousTable, BadInput

_CELLS_SAMPLED = 20  # in each column, for each decimal mark
_DECISIVE_LEAD = 2_000  # counting stops once one decimal mark leads by this many cells
# The forms of a date that pandas does not guess.
_SHORT_YEARS = [
    f"{first}{mark}{second}{mark}%y{clock}"
    for first, second in (("%m", "%d"), ("%d", "%m"), ("%d", "%b"))
    for mark in "/.-"
    for clock in ("", " %H:%M", " %H:%M:%S")
]
_MONTHS = ["%b-%y", "%b %Y", "%b-%Y", "%B %Y", "%m/%Y"]
_PERIOD = re.compile(r"^(\d{4})[ -]?[QMW](\d\d?)$")  # 2024Q1, 2024-W05


def find_decimal(raws: Sequence[Raw], unread: Collection[str], units: Mapping[str, str]) -> str:
    """The decimal mark under which more cells are numbers. A cell like `1,234` fits both marks."""
    votes: Counter[str] = Counter()
    doubt = None
    for raw in raws:
        for name, cell in _marked_cells(raw.frame, unread):
            marks = [mark for mark in ".," if number(cell, mark) is not None]
            if len(marks) == 1:
                votes[marks[0]] += 1
                if abs(votes["."] - votes[","]) >= _DECISIVE_LEAD:
                    break
            elif marks and "," in cell and _has_thousands_commas(units.get(name), raw.separator):
                continue
            elif marks and ("," in cell or raw.separator == ";"):
                doubt = doubt or f"'{cell}' in column '{name}' of {raw.source}"
    if doubt and votes["."] == votes[","]:
        raise BadInput(
            f"{doubt} could have a decimal mark or a thousands separator. "
            "Name the decimal mark: data.decimal=. or data.decimal=,"
        )
    return "," if votes[","] > votes["."] else "."


def _has_thousands_commas(unit: str | None, separator: str | None) -> bool:
    """Whether the commas separate thousands.

    They do in money and in amounts in parentheses. But in a file separated by semicolons, 1,459 €
    may have a decimal comma.
    """
    is_money = unit is not None and (not unit or bool(CURRENCY.fullmatch(unit)))
    return unit in ("$", "£") or (is_money and separator != ";")


def _marked_cells(frame: pd.DataFrame, unread: Collection[str]) -> Iterator[tuple[str, str]]:
    for name, column in frame.items():
        if column.dtype.kind == "O" and name not in unread:
            for mark in ".,":
                if may_match(column, f"[{mark}]"):
                    marked = (cell for cell in column if isinstance(cell, str) and mark in cell)
                    yield from ((name, cell) for cell in islice(marked, _CELLS_SAMPLED))


def date_orders(texts: pd.Index) -> list[np.ndarray]:
    """The texts' ranks in time, once for each date format that fits all of the texts."""
    return [pd.factorize(times, sort=True)[0] for times in _readings(texts) if not times.hasnans]


def rank_times(name: str, labels: pd.Categorical) -> np.ndarray:
    """Each row's rank in time. Refuses dates whose order depends on the format assumed."""
    texts, orders = labels.categories, date_orders(labels.categories)
    advice = "Write the times as numbers, or as year-month-day (2024-01-31)."
    if all(map(MONTH_DOT_YEAR.fullmatch, texts)) and len({t.split(".")[1] for t in texts}) > 1:
        raise AmbiguousTable(
            f"data.time: column '{name}' may hold numbers, or months and years as in {texts[0]}, "
            "and the two give different orders. Write months as 2024-01, or name the column "
            "'month'. If they are numbers, multiply them by 10,000."
        )
    if not orders:
        unread = min((times.isna() for times in _readings(texts)), key=np.sum).argmax()
        raise BadInput(f"data.time: cannot read '{texts[unread]}' in column '{name}'. {advice}")
    if (differs := (np.array(orders) != orders[0]).any(axis=0)).any():
        raise BadInput(
            f"data.time: '{texts[differs.argmax()]}' in column '{name}' may have the day or the "
            f"month first. {advice} To split the rows at random instead, leave data.time unset "
            "and set data.independent=true."
        )
    return np.asarray(orders[0][labels.codes], dtype=np.int64)


def _readings(texts: pd.Index) -> list[pd.Index]:
    """Parses the texts as numbers, as ISO dates, or else in each format that fits the first."""

    def dates(cells: pd.Index, form: str) -> pd.Index:
        return pd.to_datetime(cells, format=form, errors="coerce", utc=True)

    if _PERIOD.match(texts[0]):
        texts = texts.str.replace(_PERIOD, lambda found: f"{found[1]}{found[2]:0>2}", regex=True)
    numbers = pd.to_numeric(texts, errors="coerce")
    if not numbers.hasnans:
        return [numbers]
    with warnings.catch_warnings(action="ignore"):
        if not (iso := dates(texts, "ISO8601")).hasnans:
            return [iso]
        forms = {guess_datetime_format(texts[0], dayfirst) for dayfirst in (False, True)} - {None}
        if not forms and re.search(r"\d\d", texts[0]):
            forms = {f for f in (*_SHORT_YEARS, *_MONTHS) if not dates(texts[:1], f).hasnans}
        return [iso, *(dates(texts, form) for form in sorted(forms))]
