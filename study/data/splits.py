"""Splits a table into the training rows and the held-out rows of each replicate."""

import warnings
from typing import Literal

import numpy as np
from sklearn.model_selection import GroupKFold, KFold, StratifiedKFold

from study import seeds
from study.config.data import TableData
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw
from study.data.tables.parts import OWN_ROWS, OWN_TEST, OWN_VALIDATION
from study.data.tables.table import Table
from study.errors import BadInput

Split = tuple[np.ndarray, np.ndarray]
MAX_BLOCKS = 200
TIME_BLOCKS = 20


def fold_kind(table: Table) -> Literal["random", "stratified", "grouped", "forward"]:
    if table.times is not None:
        return "forward"
    if table.groups is not None:
        return "grouped"
    return "stratified" if table.classes else "random"


class Splits:
    def __init__(self, table: Table, experiment: ResolvedExperiment) -> None:
        assert isinstance(experiment.data, TableData)
        self.table, self.experiment, self.data = table, experiment, experiment.data

    def rows(self, draw: Draw) -> Split:
        """The numbers of the training rows and of the held-out rows."""
        if draw.purpose == "final":
            train = np.flatnonzero(self.table.part != OWN_TEST)
            return train, train[:2]  # the final fit is not scored
        train, held = (
            self._confirm(draw.number) if draw.purpose == "confirm" else self._search(draw)
        )
        return self._capped(train, draw), held

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Positions within `rows`, in blocks that can be taken as independent of one another."""
        if self.table.times is not None:
            order = np.argsort(self.table.times[rows], kind="stable")
            return np.array_split(order, min(TIME_BLOCKS, len(rows)))
        units = rows if self.table.groups is None else self.table.groups[rows]
        names, unit = np.unique(units, return_inverse=True)
        block = seeds.stream(self.experiment.seed, "blocks").permutation(len(names))[unit]
        block %= MAX_BLOCKS
        return [np.flatnonzero(block == number) for number in range(block.max() + 1)]

    def confirmation_blocks(
        self, train: np.ndarray, held: np.ndarray
    ) -> tuple[list[np.ndarray], list[np.ndarray]] | None:
        """The value of `Replicate.blocks`. It is None for outer folds that run forward in time."""
        if self.experiment.confirm.scheme != "nested":
            return self.blocks(train), self.blocks(held)
        if self.table.times is not None:
            return None
        position = np.full(len(self.table.part), -1)
        position[held] = np.arange(len(held))
        shared = (position[block] for block in self.blocks(np.arange(len(position))))
        return [], [block[block >= 0] for block in shared]

    def _part(self, part: int) -> np.ndarray:
        return np.flatnonzero(self.table.part == part)

    def _confirm(self, number: int) -> Split:
        rows, confirm = self._part(OWN_ROWS), self.experiment.confirm
        if confirm.scheme == "nested":
            return self._fold(rows, number, confirm.replicates, "outer folds")
        own = self._part(OWN_TEST)
        return (rows, own) if len(own) else self._fold(rows, 0, 1, "test set")

    def _search(self, draw: Draw) -> Split:
        on_all_rows = self.experiment.confirm.scheme == "nested" and draw.outer is None
        rows = self._part(OWN_ROWS) if on_all_rows else self._confirm(draw.outer or 0)[0]
        if len(own := self._part(OWN_VALIDATION)):
            return rows, own
        count = self.experiment.search.replicates
        return self._fold(rows, draw.number, count, f"search folds {draw.outer}")

    def _fold(self, rows: np.ndarray, number: int, count: int, purpose: str) -> Split:
        """Fold `number` of `count`. After every `data.folds` folds, the rows are split anew."""
        table = self.table
        if table.times is not None:
            return self._forward(rows, table.times[rows], number, count)
        groups = None if table.groups is None else table.groups[rows]
        if groups is not None and table.groups_are_copies and table.classes:
            return self._stratified_copies(rows, groups, number, purpose)
        return self._shuffled(rows, groups, number, purpose)

    def _stratified_copies(
        self, rows: np.ndarray, groups: np.ndarray, number: int, purpose: str
    ) -> Split:
        """A fold that is stratified by class and keeps copied rows together.

        All copies of a row have one class. So the originals are split, and the copies follow them.
        """
        originals = rows[np.unique(groups, return_index=True)[1]]
        held = self._shuffled(originals, None, number, purpose)[1]
        is_held = np.isin(groups, groups[np.searchsorted(rows, held)])
        return rows[~is_held], rows[is_held]

    def _shuffled(
        self, rows: np.ndarray, groups: np.ndarray | None, number: int, purpose: str
    ) -> Split:
        table = self.table
        if groups is not None:
            splitter, most = GroupKFold, len(np.unique(groups))
        elif table.classes:
            splitter, most = StratifiedKFold, int(np.bincount(table.target[rows]).max())
        else:
            splitter, most = KFold, len(rows)
        if most < 2:
            raise BadInput(
                f"There are too few {'rows' if groups is None else 'groups in data.group'} to "
                "keep some for testing and then some for validation."
            )
        folds = min(self.data.folds, most)
        seed = seeds.derived(self.experiment.seed, purpose, number // folds)
        with warnings.catch_warnings(action="ignore"):  # a fold may lack a rare class
            splits = splitter(folds, shuffle=True, random_state=seed).split(
                rows, table.target[rows], groups
            )
            train, held = list(splits)[number % folds]
        return rows[train], rows[held]

    def _forward(self, rows: np.ndarray, times: np.ndarray, number: int, count: int) -> Split:
        """A fold that runs forward in time.

        Up to the later half of the times is cut into `count` periods of equal length. Each period
        is held out in turn, and the model trains on all earlier rows.
        """
        distinct = np.unique(times)
        length = max(1, len(distinct) // max(2 * count, self.data.folds))
        if len(distinct) <= max(count, 2):
            raise BadInput(
                f"The time column has too few distinct values ({len(distinct)} in one split) for "
                f"{count} folds forward in time. "
                "Lower search.replicates, confirm.replicates or data.folds."
            )
        start = len(distinct) - (count - number) * length
        held = distinct[start : start + length]
        return rows[times < held[0]], rows[np.isin(times, held)]

    def _capped(self, train: np.ndarray, draw: Draw) -> np.ndarray:
        """Keeps `data.train_rows` rows: the latest of a time series, or else a random sample."""
        if (cap := self.data.train_rows) is None:
            return train
        if cap > len(train):
            raise BadInput(
                f"data.train_rows is {cap}, but a fold trains on only {len(train)} rows."
            )
        if self.table.times is not None:
            return train[np.argsort(self.table.times[train], kind="stable")[-cap:]]
        order = seeds.stream(self.experiment.seed, f"{draw.purpose} rows").permutation(len(train))
        return train[np.sort(order[:cap])]
