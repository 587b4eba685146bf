"""The user's rows, read and checked, before any split and before anything is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from study.config.data import TableData
from study.data.tables import limits
from study.data.tables.encoding import Cells, tidy
from study.data.tables.formats import find_decimal, rank_times
from study.data.tables.reading import Raw, read_file, read_frame
from study.data.tables.roles import (
    Names,
    Reading,
    check_numbers,
    is_nested,
    read_feature,
    without_rare_values,
)
from study.data.tables.target import Label, given_labels, read_target
from study.errors import BadInput
from study.records.description import Column, Description, Role

_KEYS: tuple[Role, ...] = ("target", "group", "time")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}
_NESTED = "lists, records or bytes, not single values"
# pandas reads these as missing in a CSV, and so does MLflow's server. Here they are categories.
_MISSING_TO_PANDAS = {"None", "#NA", "#N/A N/A", "-NaN", "-nan"}


@dataclass(frozen=True)
class Table:
    features: pd.DataFrame  # float64 or Categorical columns, with NaN for the missing
    target: np.ndarray  # float64, or int64 indices into `classes`
    classes: tuple[Label, ...]  # sorted; empty for regression
    groups: np.ndarray | None  # codes of data.group
    times: np.ndarray | None  # ranks of data.time; equal times share one
    part: np.ndarray  # 0 the table, 1 the user's validation rows, 2 the user's test rows
    unpenalized: tuple[str, ...]
    missing: tuple[str, ...]
    decimal: str
    description: Description
    labels: tuple[Label, ...] = ()  # `classes` as the user's rows spell them
    # For a column with no missing cell: its level that a CSV reader turns into a missing cell.
    blank_levels: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class _Part:
    """The table, or the validation or test rows that follow it."""

    raw: Raw
    names: Names
    used: np.ndarray

    def column(self, name: str) -> pd.Series:
        return self.whole_column(name)[self.used]

    def whole_column(self, name: str) -> pd.Series:
        column = self.raw.frame[self.names.find(name, "Every file needs the table's columns")]
        if is_nested(column):
            raise BadInput(
                f"Column '{name}' of {self.raw.source} holds {_NESTED}. "
                "Convert it to numbers or text, or use another column."
            )
        return column


def load_table(
    settings: TableData,
    frame: pd.DataFrame | None = None,
    validation: pd.DataFrame | None = None,
    test: pd.DataFrame | None = None,
) -> Table:
    """A frame stands in for the file of the same purpose. Roles follow from the table's rows."""
    if settings.group and settings.time:
        raise BadInput("Set data.group or data.time, not both: folds can follow only one of them.")
    raws = _read(settings, frame, validation, test)
    names = Names(raws[0].frame.columns.tolist(), raws[0].source)
    declared = _declared_roles(settings, names)
    keys = {role: name for name, role in declared.items() if role in _KEYS}
    dropped = {name for name, role in declared.items() if role == "ignored"}
    cells = Cells(settings.missing, settings.decimal or find_decimal(list(raws.values()), dropped))

    rows_dropped: dict[str, int] = {}
    parts = [
        _usable_rows(raw, keys, cells, rows_dropped, 1 if code else limits.FEWEST_ROWS)
        for code, raw in raws.items()
    ]
    part = np.repeat(list(raws), [each.used.sum() for each in parts])
    keyed = {
        role: pd.concat([each.column(name) for each in parts], ignore_index=True)
        for role, name in keys.items()
    }
    target = read_target(keys["target"], keyed["target"], part == 0, cells, settings.task)
    whole = {name: _read_column(name, declared.get(name), parts, cells) for name in names.names}
    fitted = part != 2
    readings = {
        name: each if declared.get(name) == "categorical" else without_rare_values(each, fitted)
        for name, each in whole.items()
    }
    features = _features(readings)
    blank_levels, blank_notes = _blank_levels(features, whole)

    notes = [note for raw in raws.values() for note in raw.notes] + target.notes + blank_notes
    if cells.decimal == ",":
        notes.append("Read numbers with a decimal comma (data.decimal).")
    notes += _duplicates(features, target.values)
    groups = cells.labels(keyed["group"]).codes.astype(np.int64) if settings.group else None
    times = rank_times(keys["time"], cells.labels(keyed["time"])) if settings.time else None
    notes += _own_split_notes(part, groups, times)
    return Table(
        features=features,
        target=target.values,
        classes=target.classes,
        groups=groups,
        times=times,
        part=part,
        unpenalized=_unpenalized(settings.unpenalized, names, readings),
        missing=settings.missing,
        decimal=cells.decimal,
        description=Description(
            task=target.task,
            target=keys["target"],
            classes=[str(label) for label in target.classes],
            rows_used=len(part),
            rows_dropped=rows_dropped,
            columns=[Column(name=n, role=r.role, detail=r.detail) for n, r in readings.items()],
            notes=list(dict.fromkeys(notes)),
        ),
        labels=given_labels(keyed["target"], target, from_text=raws[0].separator is not None),
        blank_levels=blank_levels,
    )


def _read(settings: TableData, *frames: pd.DataFrame | None) -> dict[int, Raw]:
    paths = (settings.path, settings.validation, settings.test)
    sources = ("the table", "the validation set", "the test set")
    raws = {}
    for code, (frame, path, source) in enumerate(zip(frames, paths, sources, strict=True)):
        if frame is not None:
            raws[code] = read_frame(frame, source, settings)
        elif path:
            raws[code] = read_file(path, settings)
        elif code == 0:
            raise BadInput("Name the table's file with --data (data.path).")
    return raws


def _declared_roles(settings: TableData, names: Names) -> dict[str, Role]:
    if not settings.target:
        raise BadInput("Name the column to predict with --target (data.target), or say `last`.")
    target = settings.target
    if target.casefold() == "last" and names.names and names.get(target) is None:
        target = names.names[-1]
    advice = " If the header was misread, set data.header, data.skip_rows or data.separator."
    roles: dict[str, Role] = {names.find(target, "data.target", advice): "target"}
    claims: list[tuple[str, Role, Iterable[str]]] = [
        ("data.group", "group", filter(None, [settings.group])),
        ("data.time", "time", filter(None, [settings.time])),
        ("data.drop", "ignored", settings.drop),
        ("data.categorical", "categorical", settings.categorical),
        ("data.numeric", "numeric", settings.numeric),
    ]
    for setting, role, words in claims:
        for word in words:
            name = names.find(word, setting)
            earlier = roles.setdefault(name, role)
            # A group or time column is no feature anyway, so dropping it contradicts nothing.
            if earlier != role and not (role == "ignored" and earlier != "target"):
                hint = " data.task says what the target holds." * (earlier == "target")
                raise BadInput(f"{setting}: column '{name}' already has the role {earlier}.{hint}")
    return roles


def _usable_rows(
    raw: Raw, keys: dict[Role, str], cells: Cells, dropped: dict[str, int], fewest: int
) -> _Part:
    """The rows that have a target, and a group or time if one is set. Counts the others."""
    everything = _Part(raw, Names(raw.frame.columns, raw.source), np.ones(len(raw.frame), bool))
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
    return _Part(raw, everything.names, used)


def _is_summary(frame: pd.DataFrame) -> np.ndarray:
    rows = np.zeros(len(frame), dtype=bool)
    if frame.size and tidy(word := frame.iat[-1, 0]).casefold().rstrip(":") in _SUMMARIES:
        rows[-1] = (frame.iloc[:, 0] == word).sum() == 1
    return rows


def _read_column(name: str, role: Role | None, parts: list[_Part], cells: Cells) -> Reading:
    """The role that the table's rows show, and the values in all parts."""
    if role == "ignored":
        return Reading(role, "in data.drop")
    if role in _KEYS:
        return Reading(role)
    table, *others = parts
    column = table.raw.frame[name] if role is None else table.whole_column(name)
    if is_nested(column):
        return Reading("ignored", _NESTED)
    reading = read_feature(name, column, table.used, cells, role)
    if reading.values is None or not others:
        return reading
    pieces = [reading.values, *(_more(name, reading.role, each, cells) for each in others)]
    if reading.role == "numeric":
        return replace(reading, values=np.concatenate(pieces))
    return replace(reading, values=union_categoricals(pieces, sort_categories=True))


def _features(readings: dict[str, Reading]) -> pd.DataFrame:
    columns = {name: each.values for name, each in readings.items() if each.values is not None}
    if all(readings[name].detail.startswith("constant") for name in columns):
        why = [f"'{name}': {each.detail or each.role}" for name, each in readings.items()]
        raise BadInput(f"No column can serve as a feature. {'. '.join(why[:6])}.")
    features = pd.DataFrame(columns)
    levels = (len(each.categories) for each in columns.values() if hasattr(each, "categories"))
    width = len(columns) + sum(count - 1 for count in levels if count > 2)
    advice = "Use fewer rows, or put columns with many categories in data.drop."
    limits.check(
        "With a column per category, the table", len(features) * width, "encoded cells", advice
    )
    return features


def _more(name: str, role: Role, part: _Part, cells: Cells) -> np.ndarray | pd.Categorical:
    if role == "categorical":
        return cells.labels(part.column(name))
    values, strays = cells.numbers(part.column(name))
    check_numbers(f"Column '{name}' of {part.raw.source}", values, strays, "")
    return values


def _blank_levels(
    features: pd.DataFrame, readings: dict[str, Reading]
) -> tuple[dict[str, str], list[str]]:
    """The level that a missing cell must have been, and a note where that cannot be known."""
    levels, notes = {}, []
    for name, reading in readings.items():
        if not isinstance(reading.values, pd.Categorical) or name not in features:
            continue
        words = sorted(_MISSING_TO_PANDAS.intersection(features[name].cat.categories))
        if len(words) == 1 and not reading.values.isna().any():
            levels[name] = words[0]
        elif words:
            notes.append(
                f"pandas cannot tell the level '{words[0]}' of '{name}' from the missing cells "
                "of a CSV. Send the served model JSON, or read with keep_default_na=False."
            )
    return levels, notes


def _unpenalized(
    words: Iterable[str], names: Names, readings: dict[str, Reading]
) -> tuple[str, ...]:
    found = tuple(dict.fromkeys(names.find(word, "data.unpenalized") for word in words))
    for name in found:
        if (reading := readings[name]).values is None:
            why = reading.detail or f"the {reading.role}"
            raise BadInput(f"data.unpenalized: column '{name}' is no feature ({why}).")
    return found


def _own_split_notes(
    part: np.ndarray, groups: np.ndarray | None, times: np.ndarray | None
) -> list[str]:
    """The user's own splits are used as given, even where they cross groups or run back in time."""
    notes = []
    for code, name in ((1, "validation"), (2, "test")):
        own, training = part == code, part == 0
        if groups is not None and np.isin(groups[own], groups[training]).any():
            notes.append(
                f"Your {name} set shares groups with the table, so it does not test new groups."
            )
        if times is not None and (times[own] <= times[training].max()).any():
            notes.append(
                f"Your {name} set is not later than the table, so it does not test a forecast."
            )
    return notes


def _duplicates(features: pd.DataFrame, target: np.ndarray) -> list[str]:
    hashes = pd.util.hash_pandas_object(features, index=False)
    if not (count := pd.DataFrame({"features": hashes, "target": target}).duplicated().sum()):
        return []
    return [
        f"{count:,} row(s) repeat an earlier row and are kept. If they are copies, not new "
        "observations, held-out losses will look better than they are."
    ]
