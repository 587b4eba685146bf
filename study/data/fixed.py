"""A source with a fixed set of rows. Its replicates are splits of those rows."""

from collections.abc import Iterator

import numpy as np

from study.config.data import TableData
from study.config.experiment import Experiment
from study.config.resolved import ResolvedExperiment
from study.data.folds import fold
from study.data.replicate import Draw, Replicate, draws
from study.data.source import Defaults, Source, batch_size_for
from study.data.splits import Splits, fold_kind
from study.data.tables.parts import OWN_ROWS, OWN_TEST, OWN_VALIDATION
from study.data.tables.table import Table
from study.errors import BadInput
from study.records import Design
from study.tasks.base import Task

# Below these numbers of rows, a test set would be too small to trust, and nested cross-validation
# is affordable.
NESTED_BELOW_EXACT, NESTED_BELOW_TRAINED = 5_000, 1_000
# Below this number of rows, the best strength depends on the luck of the split, so the search
# repeats its folds.
REPEATED_SEARCH_BELOW = 500
SEEDS = 5  # how many times a confirmation on a test set trains each winner, by default


class FixedSource(Source):
    table: Table

    def __init__(self, table: Table) -> None:
        self.table, self.description, self.labels = table, table.description, table.classes
        self.cells, self.is_flat = table.features.size, not isinstance(table.features, np.ndarray)

    def replicate(self, experiment: ResolvedExperiment, draw: Draw, task: Task) -> Replicate:
        return fold(self.table, experiment, draw, task)

    def defaults(self, experiment: Experiment) -> Defaults:
        assert isinstance(experiment.data, TableData)
        table, exact, own = self.table, experiment.training.exact, self.table.part == OWN_ROWS
        if not own.all() and experiment.confirm.scheme == "nested":
            raise BadInput(
                "confirm.scheme: nested cannot use your validation or test rows. Use test_set."
            )
        small = len(own) < (NESTED_BELOW_EXACT if exact else NESTED_BELOW_TRAINED)
        nests = small and own.all() and experiment.model.kind != "custom"
        scheme = experiment.confirm.scheme or ("nested" if nests else "test_set")
        searched, confirmed = self._fold_counts(own, experiment.data.folds, exact)
        return Defaults(
            scheme,
            1 if OWN_VALIDATION in table.part else searched,
            confirmed if scheme == "nested" else 1 if exact else SEEDS,
            batch_size_for(int(own.sum())),
            # The square of a very large or very small target is outside the range of float32.
            needs_float64=not table.classes and not 1e-12 < table.target.std() < 1e12,
        )

    def _fold_counts(self, own: np.ndarray, folds: int, exact: bool) -> tuple[int, int]:
        """How many folds the search has, and how many a nested confirmation has."""
        table = self.table
        if table.times is not None:
            most = max(2, len(np.unique(table.times[own])) // 4)
            return min(folds, most), min(2 * folds, most)
        if table.groups is not None and (groups := len(np.unique(table.groups[own]))) < 3 * folds:
            # Splitting a few groups again would give the same folds, which would be mistaken for
            # more evidence.
            return min(folds, groups), min(folds, groups)
        search_repeats = 2 if exact and own.sum() < REPEATED_SEARCH_BELOW else 1
        return folds * search_repeats, folds * (3 if exact else 2)

    def with_splits(self, design: Design, experiment: ResolvedExperiment) -> Design:
        table, splits = self.table, Splits(self.table, experiment)
        nested = experiment.confirm.scheme == "nested"
        confirmation = draws("confirm", experiment.confirm.replicates if nested else 1)
        sizes = [[len(rows) for rows in splits.rows(draw)] for draw in confirmation]
        # The inner splits are tried now, so that an impossible one is refused before training.
        for draw in confirmation if nested else ():
            splits.rows(Draw("search", outer=draw.number))
        train_rows, test_rows = np.mean(sizes, 0).round().astype(int).tolist()
        return design.model_copy(
            update={
                "train_rows": train_rows,
                "test_rows": test_rows,
                "final_rows": int((table.part != OWN_TEST).sum()),
                "folds": fold_kind(table),
                "own_validation": OWN_VALIDATION in table.part,
                "own_test": OWN_TEST in table.part,
            }
        )

    def contents(self, experiment: Experiment) -> Iterator[str | np.ndarray]:
        """The values that the checksum covers: the table as it was read, not the file's bytes.

        So the same table has the same checksum in any file format.
        """
        table = self.table
        if isinstance(table.features, np.ndarray):
            yield table.features
        else:
            for name, column in table.features.items():
                yield name
                if column.dtype == "category":
                    yield repr(list(column.cat.categories))
                    yield column.cat.codes.to_numpy(np.int64)
                else:
                    yield np.nan_to_num(column.to_numpy(), nan=np.inf)
            if table.missing_indicators and table.features.isna().any(axis=None):
                yield "missing cells have indicators"
        yield from (table.target, repr(table.classes), table.part.astype(np.int64))
        keys = (table.groups, table.times)
        yield from (part.astype(np.int64) for part in keys if part is not None)
