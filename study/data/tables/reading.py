"""Reads a file or a DataFrame into named columns of raw cells. No cell is interpreted here."""

import csv
import re
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from python_calamine import CalamineError

from study.config.data import TableData
from study.data.tables import limits
from study.data.tables.encoding import tidy
from study.data.tables.layout import Row, find_layout
from study.errors import BadInput, suggestion

UNNAMED = "Unnamed: "  # as in pandas, so that a file and its DataFrame have the same names

_WORKBOOKS = {".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"}
_PARQUET = {".parquet", ".pq"}
# In order of preference: where commas and semicolons both recur, the commas are decimal marks.
_SEPARATORS = ["\t", ";", ",", "|", " "]
_SPELLED = {"tab": "\t", "\\t": "\t", "semicolon": ";", "comma": ",", "pipe": "|", "space": " "}
# pandas would read integer columns with nulls as floats, which round integers above 2⁵³.
_EXACT = {pa.int64(): pd.Int64Dtype(), pa.uint64(): pd.UInt64Dtype()}
_HEAD = 60
_BATCH_CELLS = 500_000

Lines = Iterator[tuple[int, Row]]


@dataclass(frozen=True)
class Raw:
    """One file or DataFrame, with its cells as they were given."""

    source: str  # its name in messages
    frame: pd.DataFrame
    separator: str | None = None
    notes: list[str] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # each row's line in a text file or a sheet
    # The levels of a DataFrame's index. They can be the group or the time, but never a feature.
    index: pd.DataFrame = field(default_factory=pd.DataFrame)


def read_file(name: str, settings: TableData) -> Raw:
    path = Path(name).expanduser()
    source = f"'{path.name}'"
    try:
        megabytes = path.stat().st_size / 1e6
        limits.check(source, megabytes, "MB")
        if path.suffix.lower() in _PARQUET:
            return _read_parquet(path, source, settings)
        if path.suffix.lower() in _WORKBOOKS:
            limits.check(source, megabytes, "MB of workbook", "Save it as CSV or Parquet.")
            return _read_workbook(path, source, settings)
        return _read_text(path, source, settings)
    except (OSError, CalamineError, pa.ArrowException) as error:
        raise BadInput(f"Cannot read '{name}': {getattr(error, 'strerror', 0) or error}.") from None


def read_frame(frame: pd.DataFrame, source: str, settings: TableData) -> Raw:
    limits.check_shape(source, *frame.shape)
    names = [tidy(name) or f"{UNNAMED}{at}" for at, name in enumerate(frame.columns)]
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise BadInput(
            f"Two columns of {source} are named '{twice[0]}'. Rename one. If that row is not "
            "the header, set data.skip_rows or data.header."
        )
    columns = frame.set_axis(names, axis=1).reset_index(drop=True)
    levels = _index_levels(frame.index, columns)
    # A level becomes a column only if a setting names it as the target, the group or the time.
    keys = filter(None, (settings.target, settings.group, settings.time))
    wanted = {tidy(key).casefold() for key in keys}
    if named := {name: levels.pop(name) for name in [*levels] if name.casefold() in wanted}:
        columns = pd.concat([pd.DataFrame(named), columns], axis=1)
    return Raw(source, columns, index=pd.DataFrame(levels))


def only_numbers_rows(index: pd.Index) -> bool:
    return index.nlevels == 1 and index.name is None and index.dtype.kind in "iuf"


def _index_levels(index: pd.Index, columns: pd.DataFrame) -> dict[str, pd.Series]:
    """The levels that are not also columns. An unnamed one is named as `reset_index` names it."""
    if only_numbers_rows(index):
        return {}
    levels = {}
    taken = {name.casefold(): name for name in columns}
    for at, given in enumerate(index.names):
        unnamed = "index" if index.nlevels == 1 else f"level_{at}"
        name = unnamed if given is None else tidy(given) or unnamed
        values = pd.Series(index.get_level_values(at))
        if (twin := taken.get(name.casefold())) and values.equals(columns[twin]):
            continue
        # The prefix leaves the end of the name, which says what the level holds, as it is.
        while name.casefold() in taken or name in levels:
            name = f"index {name}"
        levels[name] = values
    return levels


def may_match(column: pd.Series, pattern: str) -> bool:
    """A quick test that lets callers skip most columns. False means that no cell matches."""
    if not isinstance(column.dtype, pd.StringDtype):
        return True
    return bool(pc.any(pc.match_substring_regex(pa.array(column.array), pattern)).as_py())


def _read_parquet(path: Path, source: str, settings: TableData) -> Raw:
    with pq.ParquetFile(path) as file:
        limits.check_shape(source, file.metadata.num_rows, file.metadata.num_columns)
        return read_frame(file.read().to_pandas(types_mapper=_EXACT.get), source, settings)


def _read_workbook(path: Path, source: str, settings: TableData) -> Raw:
    # pandas uses a deprecated call of calamine. The user can do nothing about that warning.
    quiet = warnings.catch_warnings(action="ignore", category=DeprecationWarning)
    with quiet, pd.ExcelFile(path, engine="calamine") as book:
        if settings.sheet is not None and settings.sheet not in book.sheet_names:
            hint = suggestion(settings.sheet, book.sheet_names)
            raise BadInput(f"data.sheet: {source} has no sheet '{settings.sheet}'. {hint}")
        sheet = settings.sheet or _first_table(book, settings.target)
        cells = pd.read_excel(book, sheet, header=None, dtype=object, na_filter=False)
        several = len(book.sheet_names) > 1
    lines = enumerate(cells.fillna("").to_numpy().tolist(), 1)
    raw = _assemble(islice(lines, settings.skip_rows, None), source, settings, None)
    if several:
        raw.notes.append(f"Read the sheet '{sheet}' of {source} (data.sheet).")
    return raw


def _first_table(book: pd.ExcelFile, target: str | None) -> str:
    """The first sheet that names the target, or else the first that holds anything."""
    if len(book.sheet_names) == 1:
        return str(book.sheet_names[0])
    heads = pd.read_excel(book, None, header=None, dtype=object, nrows=_HEAD)
    words = {
        str(sheet): {tidy(cell).casefold() for cell in head.to_numpy().flat}
        for sheet, head in heads.items()
    }
    wanted = tidy(target).casefold()
    return max(words, key=lambda sheet: (wanted in words[sheet], bool(words[sheet])))


def _read_text(path: Path, source: str, settings: TableData) -> Raw:
    try:
        with path.open(encoding=settings.encoding) as file:
            separator = _separator(file, source, settings)
            file.seek(0)
            lines = _split(file, source, separator, settings.skip_rows or 0)
            return _assemble(lines, source, settings, separator)
    except (UnicodeError, LookupError):
        raise BadInput(
            f"{source} is not {settings.encoding} text. Set data.encoding to its encoding, such "
            "as cp1252 or utf-16, or save it as CSV in UTF-8, Parquet or Excel."
        ) from None


def _separator(file: TextIO, source: str, settings: TableData) -> str:
    advice = "Set data.separator to one character, or to comma, semicolon, tab, pipe or space."
    if settings.separator is not None:
        separator = _SPELLED.get(settings.separator.lower(), settings.separator)
        if len(separator) != 1 or separator in '"\r\n':
            raise BadInput(f"'{separator}' cannot separate columns. {advice}")
        return separator
    head = "".join(islice(filter(str.strip, islice(file, settings.skip_rows, None)), _HEAD))
    if not head:
        return ","
    # The sniffer counts the characters in each line, and quoted text or a title would mislead it.
    # So quoted text is masked, and it sees only the later half of these lines.
    bare = re.sub(r'"[^"]*"|["\']', "x", head)
    lines = [re.sub(" +", " ", line).strip(" ") for line in bare.splitlines()]
    sniffer = csv.Sniffer()
    sniffer.preferred = _SEPARATORS
    try:
        return sniffer.sniff("\n".join(lines[len(lines) // 2 :]), "".join(_SEPARATORS)).delimiter
    except csv.Error:
        raise BadInput(
            f"No separator splits the lines of {source} into the same columns. {advice}"
        ) from None


def _split(file: TextIO, source: str, separator: str, skip: int) -> Lines:
    # Without `strict`, an unclosed quote would silently swallow the rows after it.
    rows = csv.reader(
        islice(file, skip, None), delimiter=separator, skipinitialspace=True, strict=True
    )
    line = skip + 1
    try:
        for row in rows:
            yield line, row
            line = skip + rows.line_num + 1
    except csv.Error as error:
        raise BadInput(f"Line {line} of {source} has a stray or unclosed quote: {error}.") from None


def _assemble(lines: Lines, source: str, settings: TableData, separator: str | None) -> Raw:
    lines = ((line, row) for line, row in lines if any(str(cell).strip() for cell in row))
    head = list(islice(lines, _HEAD))
    if not head:
        raise BadInput(f"{source} is empty{' after data.skip_rows' if settings.skip_rows else ''}.")
    limits.check(source, len(head[-1][1]), "columns")
    layout = find_layout([row for _, row in head], settings)
    rows = _of_width(chain(head[layout.start :], lines), layout.width, source)
    # Rows are converted in batches, because a cell takes three times the memory as a Python string.
    batches = []
    numbers: list[int] = []
    while batch := list(islice(rows, _BATCH_CELLS // layout.width)):
        numbers += [line for line, _ in batch]
        limits.check_shape(source, len(numbers), layout.width)
        batches.append(
            pd.DataFrame([row for _, row in batch], dtype="str" if separator else object)
        )
    if not batches:
        raise BadInput(f"{source} has a header and no rows.")
    frame = pd.concat(batches, ignore_index=True)
    names = layout.names or [""] * layout.width
    kept = [at for at, name in enumerate(names) if name or any(map(tidy, frame[at]))]
    frame = frame.iloc[:, kept]
    frame.columns = [names[at] if layout.names else at + 1 for at in kept]
    return Raw(source, read_frame(frame, source, settings).frame, separator, layout.notes, numbers)


def _of_width(lines: Lines, width: int, source: str) -> Lines:
    for line, row in lines:
        if len(row) < width or any(map(tidy, row[width:])):
            raise BadInput(
                f"Line {line} of {source} has {len(row)} field(s) where the table has {width}. "
                "Mend that line, or check data.separator and data.skip_rows."
            )
        yield line, row[:width]
