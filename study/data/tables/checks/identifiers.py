"""Finds columns whose values repeat because several rows come from one person, site or device."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from study.data.tables import naming, privacy
from study.data.tables.encoding import Cells
from study.data.tables.roles import DATE
from study.errors import AmbiguousTable

FEWEST_GROUPS = 5
# Thresholds for the share of rows whose value repeats. Below the first, the repeats may be
# accidents, such as two people of one name.
_REPEATS_OF_IDENTIFIER, _REPEATS_OF_TEXT = 0.1, 0.5
_ALIKE = 0.3  # a group's rows are alike if this share of the variance lies between the groups


def find_identifier(
    columns: Mapping[str, pd.Series], cells: Cells, numbers: pd.DataFrame, target: np.ndarray
) -> tuple[str, np.ndarray] | None:
    """The name of the column that groups the rows, and each row's group. None if no column does."""
    found = {
        name: groups
        for name, column in columns.items()
        if (groups := _groups(name, column, cells, numbers)) is not None
    }
    if not found:
        return None
    by_size = sorted(found, key=lambda name: found[name].max())
    coarsest = by_size[0]
    # If the identifiers are nested, such as patients within hospitals, the outer one is the group.
    if merged(*found.values()).max() == found[coarsest].max():
        return coarsest, found[coarsest]
    outcome = pd.DataFrame(target)
    alike = [n for n in by_size if _are_alike(numbers, found[n]) or _are_alike(outcome, found[n])]
    name = alike[0] if alike else by_size[-1]
    if alike and merged(*(found[each] for each in alike)).max() < found[name].max():
        choices = " or ".join(f"--set {naming.setting('data.group', [each])}" for each in alike)
        raise AmbiguousTable(
            f"The identifiers {naming.quoted(alike)} each tie rows together, and folds can follow "
            f"only one. Name the one whose new values the model must predict for: {choices} "
            "(or --set data.independent=true to split the rows at random)."
        )
    return name, found[name]


def merged(*groupings: np.ndarray) -> np.ndarray:
    """The finest grouping that keeps every group of each of these groupings together."""
    rows = np.arange(len(groupings[0]))
    leaders = [np.unique(groups, return_index=True)[1][groups] for groups in groupings]
    ends = np.tile(rows, len(leaders)), np.concatenate(leaders)
    links = coo_array((np.ones(len(ends[0])), ends), shape=(len(rows), len(rows)))
    return np.asarray(connected_components(links, directed=False)[1], dtype=np.int64)


def _groups(name: str, column: pd.Series, cells: Cells, numbers: pd.DataFrame) -> np.ndarray | None:
    if column.duplicated(keep=False).mean() < _REPEATS_OF_IDENTIFIER:
        return None
    labels = cells.labels(column)
    levels = labels.categories.tolist()
    if len(levels) < FEWEST_GROUPS:
        return None
    groups = labels.codes.astype(np.int64)
    # Each row without a value is a group of its own.
    groups[groups < 0] = len(levels) + np.arange((groups < 0).sum())
    repeats = (np.bincount(groups)[groups] > 1).mean()
    if (
        naming.ID.fullmatch(name)
        or naming.INDIVIDUAL.fullmatch(name)
        or _are_contacts(name, levels)
    ):
        return groups if repeats >= _REPEATS_OF_IDENTIFIER else None
    # Other text may be a town or a make of car, so the rows must show that they belong together.
    is_text = bool(cells.numbers(column)[1]) and not DATE.fullmatch(levels[0])
    return (
        groups if is_text and repeats > _REPEATS_OF_TEXT and _are_alike(numbers, groups) else None
    )


def _are_contacts(name: str, levels: list[str]) -> bool:
    return privacy.are_contacts(levels) or bool(privacy.NUMBER_NAME.fullmatch(name))


def _are_alike(numbers: pd.DataFrame, groups: np.ndarray) -> bool:
    """Whether the rows of a group resemble each other more than chance explains.

    The measure is the intraclass correlation of ranks, averaged over the columns.
    """
    ranks = numbers.rank()
    by_group = ranks.groupby(groups)
    within = ((ranks - by_group.transform("mean")) ** 2).sum() / (ranks.count() - by_group.ngroups)
    correlation = (1 - within / ranks.var()).where(within >= 0).mean()
    return bool(correlation > max(_ALIKE, 4 / np.sqrt(min(by_group.ngroups, len(ranks) / 2) * 4)))
