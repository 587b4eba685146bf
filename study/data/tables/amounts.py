"""Which columns hold amounts in one unit, and those columns as plain numbers."""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import replace

import pandas as pd

from study.data.tables import naming
from study.data.tables.encoding import tidy
from study.data.tables.reading import Raw
from study.data.tables.roles import FEW_WORDS, Names, is_nested
from study.data.tables.units import CURRENCY, DURATION, amount, seconds, without_unit
from study.errors import BadInput

_NOT_PLAIN = re.compile(r"[^-+−\d.,'’eE\s]")
_FULL_HOUR = re.compile(r"([01]?\d|2[0-4]):00(:00)?")
_CELLS_ASKED = 50


def find_units(
    frame: pd.DataFrame, blanks: Collection[str], unread: Collection[str], numeric: Collection[str]
) -> dict[str, str]:
    """The unit of each column that has one. `numeric` names those declared to hold numbers."""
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
    cells = column.to_numpy(dtype=object, na_value="").tolist()
    if not _NOT_PLAIN.search("".join(map(str, cells))) or is_nested(column):
        return None
    rows = Counter(cells)
    filled = sum(count for cell, count in rows.items() if str(cell).strip() not in blanks)
    words = [c for c in rows if _NOT_PLAIN.search(text := str(c).strip()) and text not in blanks]
    if not any(amount(word) or seconds(word) for word in words[:_CELLS_ASKED]):
        return None
    units = Counter(found[1] for found in map(amount, words) if found)
    durations = [word for word in words if seconds(word) is not None]
    unit, count = units.most_common(1)[0] if units else ("", 0)
    if len(durations) > count:
        unit, amounts = DURATION, durations
    else:
        amounts = [word for word in words if (found := amount(word)) and found[1] == unit]
    if 2 * len(amounts) < len(words) and len(words) > FEW_WORDS and not declared:
        return None
    if declared or _is_sign(unit):
        others = sum(rows[word] for word in {*words} - {*amounts})
        return unit if declared or 2 * others < filled else None
    # A few labels such as 2WD and 4WD, or the hours of a day, serve better as categories.
    are_labels = len(amounts) <= min(FEW_WORDS, filled / 2)
    are_hours = all(_FULL_HOUR.fullmatch(str(word)) for word in amounts) and naming.is_time(name)
    is_usual = 2 * sum(rows[word] for word in words) > filled or "0" in rows or 0 in rows
    return unit if is_usual and not are_labels and not are_hours else None


def _is_sign(unit: str) -> bool:
    return unit in ("", "%", "‰") or bool(CURRENCY.fullmatch(unit))


def _check_one_scale(subject: str, column: pd.Series, unit: str, blanks: Collection[str]) -> None:
    """0.13 beside 13%, or 900 beside 1.2k, may be on another scale. A price or a zero is not."""
    cells = [cell for cell in column.dropna().unique().tolist() if tidy(cell) not in blanks]
    marked = [cell for cell in cells if _NOT_PLAIN.search(str(cell))]
    for cell in cells if marked else ():
        digits, own = amount(cell) or ("0", unit)
        if own == unit or (unit == DURATION and seconds(cell) is not None):
            continue
        if own or (unit and not CURRENCY.fullmatch(unit) and digits.strip("0.,-")):
            usual = next((c for c in marked if (amount(c) or ("", unit))[1] == unit), unit)
            raise BadInput(
                f"{subject} mixes units: it has '{tidy(usual)}' and '{tidy(cell)}'. Write all its "
                f"cells in one unit. If '{tidy(cell)}' means missing, add it to data.missing. "
                "If the column is a feature, data.drop leaves it out."
            )
