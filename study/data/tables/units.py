"""Numbers as spreadsheets save them, such as 13%, $1,425, (1,200), 5 kg and 1:30:00.

The logged model holds a copy of this file, so the file must import nothing from `study`.
"""

import re
from collections.abc import Collection
from datetime import timedelta

import numpy as np
import pandas as pd

DURATION = "duration"  # stands for the unit of a column that is read in seconds
CURRENCY = re.compile(
    r"[A-Z]{0,2}\$|[€£¥￥₹₩₽₺₪฿]|USD|EUR|GBP|JPY|CHF|CAD|AUD|CNY|INR|BRL|SEK|NOK|DKK|PLN|Rs\.?|kr\.?"
)

_WORD = r"(?:sq\.? |fl\.? )?(?:[^\W\d_]|[°²³]|/\d*(?=[^\W\d_])){1,12}[23]?\.?"
_AMOUNT = re.compile(
    rf"(?P<before>(?:[-+−( ]|(?P<prefix>{CURRENCY.pattern}))*)"
    r"(?P<digits>[.,]?\d(?:[\d.,'’ ]*\d)?(?:[eE][-+]?\d+)?|[-–])"
    rf"(?P<after>\)? ?(?P<suffix>{CURRENCY.pattern}|[%‰]|{_WORD})?\)?)"
)
_CLOCK = re.compile(r"(-)?(?:(\d+) days?,? )?(?:(\d+):(?=\d\d:))?(\d+):([0-5]\d(?:[.,]\d+)?)")
_COUNT = r"(\d+(?:[.,]\d+)?) ?"
_SPELLED = re.compile(
    rf"(?i)(?:P(?=[T\d]))?(?:{_COUNT}d(?:ays?)?[ ,]*)?T?(?:{_COUNT}h(?:rs?|ours?)?[ ,]*)?"
    rf"(?:{_COUNT}m(?:ins?|inutes?)?[ ,]*)?(?:{_COUNT}s(?:ecs?|econds?)?)?"
)
_SECONDS = (86_400, 3_600, 60, 1)


def amount(cell: object) -> tuple[str, str] | None:
    """The cell's signed digits and its unit, which may be empty. None for any other text."""
    text = " ".join(str(cell).split())
    if len(text) > 40 or not (match := _AMOUNT.fullmatch(text)):
        return None
    before, digits, prefix, suffix = match.group("before", "digits", "prefix", "suffix")
    if before.count("(") != match["after"].count(")"):
        return None
    unit = (prefix or "") + (suffix or "")
    if digits in "-–":  # the accounting format writes zero as `$ -`
        return ("0", unit) if CURRENCY.fullmatch(unit) else None
    if len(unit) > 2 and unit.islower() and not unit.endswith("/s"):
        unit = unit.removesuffix("s")  # "1 year" and "2 years" have the same unit
    return "-" * any(sign in before for sign in "-−(") + digits, unit


def seconds(cell: object) -> float | None:
    """The seconds in a duration such as 1:30:00 or 1h 30m. 12:34 is read as minutes and seconds."""
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    text = " ".join(str(cell).split())
    match = _CLOCK.fullmatch(text) or _SPELLED.fullmatch(text)
    if not match or not any(counts := match.groups("")[-4:]):
        return None
    parts = zip(counts, _SECONDS, strict=True)
    total = sum(float(count.replace(",", ".")) * each for count, each in parts if count)
    return -total if text.startswith("-") else total


def without_unit(column: pd.Series, unit: str, missing: Collection[str]) -> pd.Series:
    """Removes this unit from the cells that have it. Other cells stay as they are."""

    def plain(cell: object) -> object:
        if str(cell).strip() in missing:
            return cell
        if unit == DURATION:
            return cell if (length := seconds(cell)) is None else length
        found = amount(cell) if isinstance(cell, str) else None
        return found[0] if found and found[1] in (unit, "") else cell

    codes, cells = pd.factorize(column)
    # A missing cell has the code -1, which picks the appended entry.
    plain_cells = np.array([*map(plain, cells.tolist()), None], dtype=object)
    return pd.Series(plain_cells[codes], column.index, dtype=object, name=column.name)
