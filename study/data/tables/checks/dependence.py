"""Finds the rows that belong together, which decides how the folds are made."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from study.data.tables import naming
from study.data.tables.checks.copies import find_copies
from study.data.tables.checks.identifiers import FEWEST_GROUPS, find_identifier, merged
from study.data.tables.checks.series import find_series
from study.data.tables.encoding import Cells
from study.data.tables.parts import OWN_ROWS, OWN_TEST, OWN_VALIDATION
from study.errors import AmbiguousTable
from study.records.description import Role

_TURN_OFF = "data.independent=true splits the rows at random."


@dataclass(frozen=True)
class Dependence:
    groups: np.ndarray | None = None  # each row's group number
    times: np.ndarray | None = None  # each row's rank in time
    are_copies: bool = False  # each group is one row and its copies
    roles: dict[str, Role] = field(default_factory=dict)  # names the group or time column
    notes: list[str] = field(default_factory=list)


def find_dependence(
    candidates: dict[str, pd.Series],
    features: pd.DataFrame,
    target: np.ndarray,
    own: np.ndarray,
    cells: Cells,
    linear: bool,
) -> Dependence:
    """Finds the groups, copies or time order that the folds must respect.

    `candidates` has the raw columns that may be a group or a time. `own` marks the rows of the
    table itself, as opposed to the user's validation and test rows.
    """
    ignored = {name: column for name, column in candidates.items() if name not in features}
    series = find_series(candidates, cells, target, own)
    identifier = find_identifier(ignored, cells, features.select_dtypes("number"), target)
    if identifier and not _can_fold(identifier[1][own]):
        identifier = None
    if series and identifier and not _lie_at_one_time(identifier[1], series[1]):
        raise AmbiguousTable(
            f"The rows repeat by '{identifier[0]}', and the target also follows '{series[0]}'. "
            "Folds can respect only one of these. To score predictions for new groups, add --set "
            f"{naming.setting('data.group', [identifier[0]])} to the command. To score forecasts, "
            f"add --set {naming.setting('data.time', [series[0]])} instead."
        )
    if series:
        name, times = series
        note = f"The target follows '{name}', so it is scored forward in time. {_TURN_OFF}"
        return Dependence(times=times, roles={name: "time"}, notes=[note])
    found = Dependence()
    if identifier:
        name, groups = identifier
        note = (
            f"'{name}' repeats, so the rows of each of its {len(np.unique(groups[own])):,} values "
            f"share a fold. {_TURN_OFF}"
        )
        found = Dependence(groups, roles={name: "group"}, notes=[note])
    return _with_copies(found, find_copies(features, target, linear), own)


def _with_copies(found: Dependence, copies: np.ndarray | None, own: np.ndarray) -> Dependence:
    if copies is None:
        return found
    groups = copies if found.groups is None else merged(found.groups, copies)
    adds_nothing = found.groups is not None and groups.max() == found.groups.max()
    if adds_nothing or not _can_fold(groups[own]):
        return found
    note = (
        f"{len(copies) - copies.max() - 1:,} row(s) repeat an earlier row, which cannot be chance, "
        f"so copies share a fold. {_TURN_OFF}"
    )
    return Dependence(groups, None, found.groups is None, found.roles, [*found.notes, note])


def _can_fold(groups: np.ndarray) -> bool:
    return len(np.unique(groups)) >= FEWEST_GROUPS


def _lie_at_one_time(groups: np.ndarray, times: np.ndarray) -> bool:
    """Whether no group spans two times, so that folds forward in time keep each group whole."""
    return bool(pd.Series(times).groupby(groups).nunique().max() == 1)


def own_split_notes(part: np.ndarray, dependence: Dependence) -> list[str]:
    """Notes for the user's own splits, if they share groups with the table or go back in time.

    The splits are still used as given.
    """
    groups, times, notes = dependence.groups, dependence.times, []
    shared = "copies of rows" if dependence.are_copies else "groups"
    for code, name in ((OWN_VALIDATION, "validation"), (OWN_TEST, "test")):
        own, training = part == code, part == OWN_ROWS
        if groups is not None and np.isin(groups[own], groups[training]).any():
            notes.append(
                f"Your {name} set shares {shared} with the table, so it does not test new "
                f"{'rows' if dependence.are_copies else 'groups'}."
            )
        if times is not None and (times[own] <= times[training].max()).any():
            notes.append(
                f"Your {name} set is not later than the table, so it does not test a forecast."
            )
    return notes
