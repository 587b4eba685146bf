"""Finds the columns of months written as 01.2024, which would otherwise pass for numbers."""

import re
from collections.abc import Collection, Iterable, Mapping

import pandas as pd

from study.data.tables import naming
from study.data.tables.encoding import Cells, label
from study.data.tables.roles import is_nested
from study.errors import AmbiguousTable
from study.records.description import Role

# A month may have been through a number, which turns 01.2020 into 1.202.
MONTH_DOT_YEAR = re.compile(r"(0?[1-9]|1[0-2])\.(19\d{0,2}|2|20\d{0,2})")
_IN_FULL = re.compile(r"\d\d?\.\d{4}")
_DIGIT = re.compile(r"\d")
_CELLS_SAMPLED = 20


def find_months(
    frame: pd.DataFrame, blanks: Collection[str], declared: Mapping[str, Role]
) -> set[str]:
    """The names of the columns of months. Refuses a feature that may just as well hold numbers."""
    return {
        name
        for name, column in frame.items()
        if declared.get(name) in (None, "time", "ignored")
        and column.dtype.kind in "Of"
        and _holds_months(name, column, blanks, declared.get(name))
    }


def year_first(column: pd.Series, cells: Cells) -> pd.Series:
    """Rewrites 01.2024 as 2024-01, and leaves other cells as they are."""

    def rewritten(text: str) -> str:
        found = MONTH_DOT_YEAR.fullmatch(text)
        return f"{found[2]:0<4}-{found[1]:0>2}" if found else text

    return pd.Series(cells.labels(column)).map(rewritten, na_action="ignore").astype(object)


def _holds_months(name: str, column: pd.Series, blanks: Collection[str], role: Role | None) -> bool:
    def with_digits(cells: Iterable[object]) -> list[str]:
        texts = (str(cell).strip() for cell in cells)
        return [t for t in texts if _DIGIT.search(t) and label(t, ".") not in blanks]

    head = with_digits(column.array[:_CELLS_SAMPLED])
    if not all(map(MONTH_DOT_YEAR.fullmatch, head)) or is_nested(column):
        return False
    texts = with_digits(column.unique())
    # Without a year of four digits, these are ordinary numbers such as 1.2 and 3.19.
    if not all(map(MONTH_DOT_YEAR.fullmatch, texts)) or not any(map(_IN_FULL.fullmatch, texts)):
        return False
    if any(text[0] == "0" for text in texts) or naming.is_month(name) or naming.is_date(name):
        return True
    # An exchange rate may stay between 1.19 and 1.21.
    if len({text.partition(".")[0] for text in texts}) == 1:
        return False
    if role is None and column.dtype != "category":
        raise AmbiguousTable(
            f"Column '{name}' may hold numbers, or months and years as in {texts[0]}. If they are "
            "months, write them as 2024-01, or name the column 'month'. If they are numbers, "
            f"say so (--set {naming.setting('data.numeric', [name])})."
        )
    # Any other column is not used as numbers. But as the time, `rank_times` must settle the doubt.
    return role != "time"
