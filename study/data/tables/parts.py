"""The table and the user's validation and test sets, and which of their rows can be used."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from study.config.data import TableData
from study.data.tables.encoding import Cells, tidy
from study.data.tables.reading import Raw, read_file, read_frame
from study.data.tables.roles import NESTED, Names, is_nested
from study.errors import BadInput
from study.records.description import Role

# The values of `Table.part`: the table itself, and the user's own validation and test sets.
OWN_ROWS, OWN_VALIDATION, OWN_TEST = range(3)
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


@dataclass(frozen=True)
class Part:
    """The table, the validation set or the test set. `used` marks the rows that are not dropped."""

    raw: Raw
    names: Names
    used: np.ndarray

    def column(self, name: str) -> pd.Series:
        return self.whole_column(name)[self.used]

    def whole_column(self, name: str) -> pd.Series:
        column = self.raw.frame[self.names.find(name, "Every file needs the table's columns")]
        if is_nested(column):
            raise BadInput(
                f"Column '{name}' of {self.raw.source} holds {NESTED}. "
                "Convert it to numbers or text, or use another column."
            )
        return column


def read_parts(settings: TableData, *frames: pd.DataFrame | None) -> dict[int, Raw]:
    """Reads the table and any validation and test sets. The keys are the codes of `Table.part`."""
    paths = (settings.path, settings.validation, settings.test)
    sources = ("the table", "the validation set", "the test set")
    raws = {}
    for code, (frame, path, source) in enumerate(zip(frames, paths, sources, strict=True)):
        if frame is not None:
            raws[code] = read_frame(frame, source, settings)
        elif path:
            raws[code] = read_file(path, settings)
        elif code == OWN_ROWS:
            raise BadInput("Name the table's file with --data (data.path).")
    return raws


def split_codes(missing: tuple[str, ...], names: Names) -> tuple[list[str], dict[str, list[str]]]:
    """Splits `data.missing` into the codes for all columns, and each column's `COLUMN:CODE`s."""
    everywhere: list[str] = []
    by_column: dict[str, list[str]] = {}
    for entry in missing:
        word, _, code = entry.rpartition(":")
        if name := names.get(word):
            by_column.setdefault(name, []).append(code)
        else:
            everywhere.append(entry)
    return everywhere, by_column


def without_codes(raw: Raw, codes: Mapping[str, list[str]], decimal: str) -> Raw:
    frame, names = raw.frame.copy(deep=False), Names(raw.frame.columns, raw.source)
    for word, own in codes.items():
        if (name := names.get(word)) and not is_nested(frame[name]):
            frame[name] = frame[name].mask(Cells(own, decimal).blank(frame[name]))
    return replace(raw, frame=frame)


def usable_rows(
    raw: Raw, keys: dict[Role, str], cells: Cells, dropped: dict[str, int], fewest: int
) -> Part:
    """Keeps the rows that have a target, and a group or a time if one is set.

    A closing row of totals is dropped too. The dropped rows are counted in `dropped`, by reason.
    """
    everything = Part(raw, Names(raw.frame.columns, raw.source), np.ones(len(raw.frame), bool))
    faults = {"a closing row of totals": _is_summary(raw.frame)}
    for role, name in keys.items():
        faults[f"missing {role}"] = cells.blank(everything.column(name))
    used = everything.used.copy()
    for reason, fault in faults.items():
        if count := int((used & fault).sum()):
            dropped[reason] = dropped.get(reason, 0) + count
        used &= ~fault
    if used.sum() < fewest:
        raise BadInput(
            f"Too few rows: {raw.source} has {used.sum()} with a {' and a '.join(keys)}, "
            f"and needs at least {fewest}."
        )
    return Part(raw, everything.names, used)


def joined(parts: list[Part], name: str) -> pd.Series:
    """The column's cells in the used rows of all parts. A part that lacks it has missing cells."""
    columns = [
        part.column(name) if part.names.get(name) else pd.Series([None] * part.used.sum())
        for part in parts
    ]
    return pd.concat(columns, ignore_index=True)


def with_index(part: Part) -> Part:
    """The part with its index's levels as further columns."""
    if part.raw.index.empty:
        return part
    frame = pd.concat([part.raw.frame, part.raw.index], axis=1)
    return Part(replace(part.raw, frame=frame), Names(frame.columns, part.raw.source), part.used)


def place(parts: list[Part], row: int) -> str:
    """Says where one of the used rows is in the user's file or DataFrame."""
    for part in parts:
        if row < part.used.sum():
            break
        row -= part.used.sum()
    at, raw = np.flatnonzero(part.used)[row], part.raw
    line = f"line {raw.lines[at]}" if raw.lines else f"position {at}"
    return f"row {at + 1} ({line}) of {raw.source}"


def _is_summary(frame: pd.DataFrame) -> np.ndarray:
    rows = np.zeros(len(frame), dtype=bool)
    if frame.size and tidy(word := frame.iat[-1, 0]).casefold().rstrip(":") in _SUMMARIES:
        rows[-1] = (frame.iloc[:, 0] == word).sum() == 1
    return rows
