"""Finds the columns that hold numbers with a unit, such as 72 kg, and removes the unit."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from study.data.tables import naming
from study.data.tables.encoding import tidy
from study.data.tables.reading import Raw, may_match
from study.data.tables.roles import FEW_WORDS, Names, is_nested
from study.data.tables.units import CURRENCY, DURATION, amount, seconds, without_unit
from study.errors import BadInput

_NOT_PLAIN = re.compile(r"[^-+−\d.,'’eE\s]")
_FULL_HOUR = re.compile(r"([01]?\d|2[0-4]):00(:00)?")
_CELLS_SAMPLED = 50


def find_units(
    frame: pd.DataFrame, blanks: Collection[str], unread: Collection[str], numeric: Collection[str]
) -> dict[str, str]:
    """The unit of each column that has one.

    The columns in `unread` are skipped. `numeric` names those that the user declared as numeric.
    """
    units = {}
    for name, column in frame.items():
        if column.dtype.kind in "Om" and name not in unread:
            unit = _unit(name, column, blanks, name in numeric)
            if unit is not None and (name in numeric or not naming.is_label(name)):
                units[name] = unit
    return units


def without_units(raw: Raw, units: Mapping[str, str], blanks: Collection[str]) -> Raw:
    frame, names = raw.frame.copy(deep=False), Names(raw.frame.columns, raw.source)
    for word, unit in units.items():
        if (name := names.get(word)) is None or is_nested(frame[name]):
            continue
        _check_one_scale(f"Column '{name}' of {raw.source}", frame[name], unit, blanks)
        frame[name] = without_unit(frame[name], unit, blanks)
    return replace(raw, frame=frame)


def unit_notes(units: Mapping[str, str]) -> list[str]:
    spelled = {DURATION: "durations, in seconds", "": "negative in parentheses"}
    columns = [f"'{name}' ({spelled.get(unit, f'in {unit}')})" for name, unit in units.items()]
    note = f"Read as numbers: {naming.listing(columns)}. data.categorical reads a column as text."
    return [note] if units else []


def _unit(name: str, column: pd.Series, blanks: Collection[str], declared: bool) -> str | None:
    if column.dtype.kind == "m":
        return DURATION
    if column.dtype == "category" and not declared:
        return None
    if not may_match(column, _NOT_PLAIN.pattern) or is_nested(column):
        return None
    cells = column.to_numpy(dtype=object, na_value="").tolist()
    rows = Counter(cell for cell in cells if str(cell).strip() not in blanks)
    words = [cell for cell in rows if _NOT_PLAIN.search(str(cell))]
    if not any(amount(word) or seconds(word) for word in words[:_CELLS_SAMPLED]):
        return None
    unit, amounts = _commonest_unit(words)
    if declared:
        return unit
    marked = sum(rows[cell] for cell in amounts)
    plain = {cell: rows[cell] for cell in rows.keys() - {*words}}
    fitting = marked + sum(count for cell, count in plain.items() if _goes_with(unit, str(cell)))
    if 2 * fitting <= rows.total():
        return None
    if unit in ("%", "‰") or CURRENCY.match(unit) or (not unit and plain):
        return unit
    # A few labels such as 2WD and 4WD, or the hours of a day, serve better as categories.
    are_labels = len(amounts) <= min(FEW_WORDS, rows.total() / 2)
    are_hours = naming.is_time(name) and all(_FULL_HOUR.fullmatch(str(each)) for each in amounts)
    return None if are_labels or are_hours else unit


def _commonest_unit(words: list[object]) -> tuple[str, list[object]]:
    """The most common unit among these cells, and the cells that have it."""
    by_unit: dict[str, list[object]] = {}
    for word in words:
        if found := amount(word):
            by_unit.setdefault(found[1], []).append(word)
    # Durations are added last, so that they lose a tie. A column of cells like "90 min" then stays
    # in minutes, and "5 m" is read as metres.
    by_unit[DURATION] = [word for word in words if seconds(word) is not None]
    return max(by_unit.items(), key=lambda item: len(item[1]))


def _goes_with(unit: str, digits: str) -> bool:
    """Whether plain numbers may stand in a column with this unit.

    A plain 0.13 beside 13%, or 900 beside 1.2k, may be on another scale. A plain number among
    prices cannot be, and neither can a zero.
    """
    return not unit or bool(CURRENCY.fullmatch(unit)) or not digits.strip("0.,- ")


def _check_one_scale(subject: str, column: pd.Series, unit: str, blanks: Collection[str]) -> None:
    cells = [cell for cell in column.dropna().unique().tolist() if tidy(cell) not in blanks]
    if not any(_NOT_PLAIN.search(str(cell)) for cell in cells):
        return  # a validation or test set may hold plain numbers throughout
    for cell in cells:
        digits, own = amount(cell) or ("0", unit)
        is_duration = unit == DURATION and seconds(cell) is not None
        if own != unit and not is_duration and (own or not _goes_with(unit, digits)):
            usual = "durations" if unit == DURATION else f"in {unit or 'no unit'}"
            raise BadInput(
                f"{subject} mixes units: most cells are {usual}, but one is '{tidy(cell)}'. Write "
                "them all in one unit. If that cell means missing, add it to data.missing. "
                "A feature can also go in data.categorical, or in data.drop."
            )
