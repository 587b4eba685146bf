"""The user's rows, read and checked, before any split and before anything is fitted."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd
from pandas.api.types import union_categoricals

from study.config.data import TableData
from study.data.tables import limits, naming
from study.data.tables.amounts import find_units, unit_notes, without_units
from study.data.tables.checks.dependence import Dependence, find_dependence, own_split_notes
from study.data.tables.checks.extremes import extreme_cautions
from study.data.tables.checks.gaps import blank_levels, gap_notes
from study.data.tables.checks.leaks import leak_cautions
from study.data.tables.checks.missing_codes import refuse_missing_codes
from study.data.tables.encoding import MISSING, Cells
from study.data.tables.formats import find_decimal, rank_times
from study.data.tables.months import find_months, year_first
from study.data.tables.parts import (
    OWN_ROWS,
    OWN_TEST,
    Part,
    joined,
    place,
    read_parts,
    split_codes,
    usable_rows,
    with_index,
    without_codes,
)
from study.data.tables.reading import Raw
from study.data.tables.roles import (
    NESTED,
    Names,
    Reading,
    check_numbers,
    is_nested,
    read_feature,
    read_months,
    without_rare_values,
)
from study.data.tables.target import Label, given_labels, read_target
from study.errors import BadInput
from study.records.description import IN_INDEX, RULES, Column, Description, Role

_KEYS: tuple[Role, ...] = ("target", "group", "time")
_OR_DROP = "To leave the column out, add it to data.drop."


@dataclass(frozen=True)
class Table:
    features: pd.DataFrame  # float64 or Categorical columns, with NaN for missing cells
    target: np.ndarray  # float64, or int64 indices into `classes`
    classes: tuple[Label, ...]  # sorted; empty for regression
    groups: np.ndarray | None  # each row's group number; a group stays in one fold
    times: np.ndarray | None  # each row's rank in time; equal times have the same rank
    part: np.ndarray  # OWN_ROWS, OWN_VALIDATION or OWN_TEST, for each row
    unpenalized: tuple[str, ...]
    missing: tuple[str, ...]
    decimal: str
    description: Description
    labels: tuple[Label, ...] = ()  # `classes` as the user's rows spell them
    # For a column with no missing cell: a level, such as "None", that pandas reads as missing.
    blank_levels: dict[str, str] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)  # the unit of each column that has one
    # The codes for a missing value that apply to one column. `missing` applies to all columns.
    column_codes: dict[str, list[str]] = field(default_factory=dict)
    missing_indicators: bool = True
    groups_are_copies: bool = False


def load_table(
    settings: TableData,
    frame: pd.DataFrame | None = None,
    validation: pd.DataFrame | None = None,
    test: pd.DataFrame | None = None,
    linear: bool = False,
) -> Table:
    """Reads and checks the table. A DataFrame that is passed replaces the corresponding file.

    The columns' roles follow from the table's rows, not from the validation or test rows. `linear`
    says that the model is linear, and so cannot memorize single rows of a long table.
    """
    if settings.group and settings.time:
        raise BadInput("Set data.group or data.time, not both: folds can follow only one of them.")
    raws = read_parts(settings, frame, validation, test)
    names = Names(raws[0].frame.columns.tolist(), raws[0].source)
    declared = _declared_roles(settings, names)
    keys = {role: name for name, role in declared.items() if role in _KEYS}
    missing, column_codes = split_codes(settings.missing, names)
    blanks = MISSING.union(missing, *column_codes.values())
    months = find_months(raws[0].frame, blanks, declared)
    months |= find_months(raws[0].index, blanks, dict.fromkeys(raws[0].index, "ignored"))
    raws, cells, units = _with_plain_numbers(
        raws, settings, declared, missing, column_codes, months
    )

    rows_dropped: dict[str, int] = {}
    parts = [
        usable_rows(raw, keys, cells, rows_dropped, limits.FEWEST_ROWS if code == OWN_ROWS else 1)
        for code, raw in raws.items()
    ]
    part = np.repeat(list(raws), [each.used.sum() for each in parts])
    own, target_name = part == OWN_ROWS, keys["target"]
    target_cells = joined(parts, target_name)
    # Joining parts whose categories differ loses the type, so the table's own type is asked.
    is_category = raws[0].frame[target_name].dtype == "category"
    task = settings.task or ("classification" if is_category else None)
    target = read_target(target_name, target_cells, own, cells, task)
    readings = {
        name: _read_column(name, declared.get(name), parts, cells, name in months)
        for name in names.names
    }
    for name, reading in readings.items():
        if declared.get(name) != "categorical":
            readings[name] = without_rare_values(reading, part != OWN_TEST)
    features = _features(readings)

    # The checks need a numeric target. The commonest class counts as 1, and the others as 0.
    y = target.values
    outcome = (y == np.bincount(y).argmax()).astype(float) if target.classes else y
    numbers = features.select_dtypes("number")
    numbers = (
        numbers if target.classes else pd.concat([numbers, pd.Series(y, name=target_name)], axis=1)
    )
    refuse_missing_codes(numbers, settings)
    dependence = _declared_dependence(keys, parts, cells, months)
    if len(keys) == 1 and not settings.independent:
        candidates = _group_or_time_candidates(readings, declared, parts)
        candidates |= {n: year_first(candidates[n], cells) for n in months & candidates.keys()}
        dependence = find_dependence(candidates, features, outcome, own, cells, linear)
    for name, role in dependence.roles.items():
        if name not in features:
            readings[name] = Reading(role, IN_INDEX if name in raws[0].index else "")
    cautions = leak_cautions(features, y, target_name, bool(target.classes))
    cautions += extreme_cautions(numbers, features, outcome, partial(place, parts))

    gaps = features.isna().sum().loc[lambda counts: counts > 0].to_dict()
    levels_for_blanks, blank_notes = blank_levels(features, gaps)
    notes = [note for raw in raws.values() for note in raw.notes] + target.notes + blank_notes
    if cells.decimal == ",":
        notes.append("Read numbers with a decimal comma (data.decimal).")
    notes += unit_notes({n: unit for n, unit in units.items() if n in (*features, target_name)})
    notes += [reading.note for reading in readings.values() if reading.note]
    notes += gap_notes(gaps, settings.missing_indicators)
    notes += dependence.notes + own_split_notes(part, dependence)
    return Table(
        features=features,
        target=y,
        classes=target.classes,
        groups=dependence.groups,
        times=dependence.times,
        part=part,
        unpenalized=_unpenalized(settings.unpenalized, names, readings),
        missing=tuple(missing),
        decimal=cells.decimal,
        description=Description(
            task=target.task,
            target=target_name,
            classes=[str(label) for label in target.classes],
            rows_used=len(part),
            rows_dropped=rows_dropped,
            columns=[Column(name=n, role=r.role, detail=r.detail) for n, r in readings.items()],
            notes=list(dict.fromkeys(notes)),
            cautions=cautions,
            rules=RULES,
        ),
        labels=given_labels(target_cells, target, from_text=raws[0].separator is not None),
        blank_levels=levels_for_blanks,
        units={name: unit for name, unit in units.items() if name in features},
        column_codes={name: codes for name, codes in column_codes.items() if name in features},
        missing_indicators=settings.missing_indicators,
        groups_are_copies=dependence.are_copies,
    )


def _declared_roles(settings: TableData, names: Names) -> dict[str, Role]:
    if not settings.target:
        raise BadInput(
            "Name the column to predict with --target (data.target). "
            "`--target last` means the last column."
        )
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
            # A group or time column is not a feature anyway, so it may also be in data.drop.
            if earlier != role and not (role == "ignored" and earlier != "target"):
                hint = " To say what the target holds, set data.task." * (earlier == "target")
                raise BadInput(f"{setting}: column '{name}' already has the role {earlier}.{hint}")
    return roles


def _with_plain_numbers(
    raws: dict[int, Raw],
    settings: TableData,
    declared: dict[str, Role],
    missing: list[str],
    column_codes: dict[str, list[str]],
    months: set[str],
) -> tuple[dict[int, Raw], Cells, dict[str, str]]:
    """Removes units from the cells, and blanks out each column's own codes for a missing value.

    Returns the cleaned parts, a reader for their cells, and the unit of each column that had one.
    """
    as_target = {"regression": "numeric", "classification": "categorical"}.get(settings.task or "")
    roles = {name: as_target if role == "target" else role for name, role in declared.items()}
    numeric = {name for name, role in roles.items() if role == "numeric"}
    unread = {name for name, role in roles.items() if role not in (None, "numeric")}
    dropped = {name for name, role in roles.items() if role == "ignored"}
    blanks = MISSING.union(missing, *column_codes.values())
    units = find_units(raws[0].frame, blanks, unread, numeric)
    raws = {code: without_units(raw, units, blanks) for code, raw in raws.items()}
    decimal = settings.decimal or find_decimal(list(raws.values()), dropped | months, units)
    raws = {code: without_codes(raw, column_codes, decimal) for code, raw in raws.items()}
    return raws, Cells(missing, decimal), units


def _declared_dependence(
    keys: dict[Role, str], parts: list[Part], cells: Cells, months: set[str]
) -> Dependence:
    if name := keys.get("group"):
        return Dependence(groups=cells.labels(joined(parts, name)).codes.astype(np.int64))
    if name := keys.get("time"):
        times = year_first(joined(parts, name), cells) if name in months else joined(parts, name)
        return Dependence(times=rank_times(name, cells.labels(times)))
    return Dependence()


def _group_or_time_candidates(
    readings: dict[str, Reading], declared: dict[str, Role], parts: list[Part]
) -> dict[str, pd.Series]:
    """What may turn out to be the group or the time, including `data.drop` and the index."""
    columns = {
        name: joined(parts, name)
        for name, reading in readings.items()
        if declared.get(name) in (None, "ignored")
        and (reading.role == "ignored" or naming.is_date(name) or naming.is_time(name))
        and not is_nested(parts[0].raw.frame[name])
    }
    levels = [name for name, level in parts[0].raw.index.items() if not is_nested(level)]
    return columns | {name: joined([*map(with_index, parts)], name) for name in levels}


def _read_column(
    name: str, role: Role | None, parts: list[Part], cells: Cells, holds_months: bool
) -> Reading:
    """Decides the column's role from the table's rows, and reads its values in all parts."""
    if role == "ignored":
        return Reading(role, "in data.drop")
    if role in _KEYS:
        return Reading(role)
    table, *others = parts
    column = table.raw.frame[name] if role is None else table.whole_column(name)
    if is_nested(column):
        return Reading("ignored", NESTED)
    if holds_months:
        reading = read_months(name, column[table.used], cells)
    else:
        reading = read_feature(name, column, table.used, cells, role)
    if reading.values is None or not others:
        return reading
    pieces = [reading.values, *(_read_part(name, reading.role, each, cells) for each in others)]
    if reading.role == "numeric":
        return replace(reading, values=np.concatenate(pieces))
    return replace(reading, values=union_categoricals(pieces, sort_categories=True))


def _features(readings: dict[str, Reading]) -> pd.DataFrame:
    columns = {name: each.values for name, each in readings.items() if each.values is not None}
    if all(readings[name].detail == "constant" for name in columns):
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


def _read_part(name: str, role: Role, part: Part, cells: Cells) -> np.ndarray | pd.Categorical:
    """The column's values in a validation or test set, under the role that it has in the table."""
    if role == "categorical":
        return cells.labels(part.column(name))
    values, strays = cells.numbers(part.column(name))
    check_numbers(f"Column '{name}' of {part.raw.source}", values, strays, _OR_DROP)
    return values


def _unpenalized(
    words: Iterable[str], names: Names, readings: dict[str, Reading]
) -> tuple[str, ...]:
    found = tuple(dict.fromkeys(names.find(word, "data.unpenalized") for word in words))
    for name in found:
        if (reading := readings[name]).values is None:
            why = reading.detail or f"the {reading.role}"
            raise BadInput(f"data.unpenalized: column '{name}' is not a feature ({why}).")
    return found
