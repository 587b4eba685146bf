"""Finds the header and the first row of data among the first rows of a file."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median_high

from study.config.data import TableData
from study.data.tables.encoding import MISSING, number, tidy
from study.data.tables.units import CURRENCY, amount

Row = Sequence[object]


@dataclass(frozen=True)
class Layout:
    names: list[str] | None  # None without a header; "" for a column that the header leaves out
    start: int  # the first row of data
    width: int
    notes: list[str]


def find_layout(head: Sequence[Row], settings: TableData) -> Layout:
    """`head` is the first few dozen rows that are not empty."""
    titles = 0 if settings.skip_rows is not None else _count_titles(head)
    first, *body = head[titles:]
    notes = [f"Skipped {titles} line(s) above the table (data.skip_rows)."] if titles else []
    width = median_high(map(len, body or [first]))
    # R writes no name above its row names, so its header is one field short. A separator at the
    # end of each data row has the same effect, but then the last field is always empty.
    short = len(first) == width - 1 and any(tidy(row[-1]) for row in body)
    header = settings.header
    if header is None and not (header := short or _is_header(first, body, settings)):
        notes.append("Found no header, so the columns are numbered from 1 (data.header).")
    if not header:
        return Layout(None, titles, width, notes)
    names = [""] * short + [tidy(cell) for cell in first]
    while len(names) > width and not names[-1]:
        names.pop()
    return Layout(names + [""] * (width - len(names)), titles + 1, max(width, len(names)), notes)


def _count_titles(head: Sequence[Row]) -> int:
    """The number of title rows above the header.

    A title row begins with a word, and fills at most half as many cells as the table's rows do.
    """
    filled = [[cell for cell in row if tidy(cell)] for row in head]
    width = median_high(map(len, filled))
    return next(at for at, row in enumerate(filled) if len(row) > width / 2 or _is_number(row[0]))


def _is_header(first: Row, body: Sequence[Row], settings: TableData) -> bool:
    blanks = MISSING | {*settings.missing}
    names = [tidy(cell) for cell in first if tidy(cell)]
    positions = [str(at) for at in range(len(first) + 1)]
    target = tidy(settings.target).casefold()
    if target not in positions and target in (name.casefold() for name in names):
        return True
    if len(names) > 2 and names in (positions[: len(names)], positions[1 : len(names) + 1]):
        return True
    recurs = False
    for at, cell in enumerate(first):
        if tidy(cell) in blanks or _is_number(cell):
            continue
        below = [row[at] for row in body if at < len(row) and tidy(row[at]) not in blanks]
        if sum(map(_is_number, below)) > len(below) / 2:
            return True
        recurs |= cell in below
    return not recurs and not any(map(_is_number, names))


def _is_number(cell: object) -> bool:
    digits, unit = amount(cell) or ("", "")
    if unit == "%" or CURRENCY.fullmatch(unit):
        cell = digits
    return number(cell, ".") is not None or number(cell, ",") is not None
