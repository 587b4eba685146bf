"""Gives a value to each setting that was left to the data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from study.config.data import TableData
from study.config.experiment import Experiment, changed
from study.engine.resources import Resources
from study.errors import BadInput

if TYPE_CHECKING:
    from study.data.tables.table import Table

# Below these numbers of rows a test set would be too small to trust, and nesting is affordable.
NESTED_BELOW = {"exact": 5_000, "trained": 1_000}
# On so few rows, the choice of a strength depends on how the folds happened to fall.
REPEATED_SEARCH_BELOW = 500
SEEDS = 5


def resolve(experiment: Experiment, resources: Resources) -> Experiment:
    data, table = experiment.data, resources.table
    if table is not None:
        experiment = _for_table(experiment, table)
    else:
        defaults = Experiment()
        experiment = changed(experiment, confirm=changed(experiment.confirm, scheme="fresh"))
        experiment = _with_replicates(
            experiment, defaults.search.replicates, defaults.confirm.replicates
        )
    rows = (data.train_rows or 0) if table is None else int((table.part == 0).sum())
    training = changed(
        experiment.training, batch_size=experiment.training.batch_size or _batch_size(rows)
    )
    if training.device != "cpu":
        from study.engine.probe import check_device

        check_device(training.device)
    stacked = training.stacked is not False
    if experiment.model.kind == "custom":
        from study.engine.probe import stacks

        stacked = stacks(changed(experiment, training=training), resources)
    return changed(experiment, training=changed(training, stacked=stacked))


def _batch_size(rows: int) -> int:
    """32, and on large tables whatever power of two makes about 64 steps an epoch."""
    return min(1024, max(32, 1 << (rows // 64).bit_length()))


def _with_replicates(
    experiment: Experiment, searched: int | None, confirmed: int | None
) -> Experiment:
    search, confirm = experiment.search, experiment.confirm
    return changed(
        experiment,
        search=changed(search, replicates=search.replicates or searched),
        confirm=changed(confirm, replicates=confirm.replicates or confirmed),
    )


def _for_table(experiment: Experiment, table: Table) -> Experiment:
    assert isinstance(experiment.data, TableData)
    training, confirm, own = experiment.training, experiment.confirm, table.part == 0
    if not own.all() and confirm.scheme == "nested":
        raise BadInput(
            "confirm.scheme: nested cannot use your validation or test rows. Use test_set."
        )
    small = len(own) < NESTED_BELOW["exact" if training.exact else "trained"]
    nests = small and own.all() and experiment.model.kind != "custom"
    scheme = confirm.scheme or ("nested" if nests else "test_set")
    if not table.classes and not 1e-12 < table.target.std() < 1e12:  # its square is past float32
        training = changed(training, dtype="float64")
    searched, confirmed = _folds(table, own, experiment.data.folds, training.exact)
    return _with_replicates(
        changed(experiment, training=training, confirm=changed(confirm, scheme=scheme)),
        1 if (table.part == 1).any() else searched,
        confirmed if scheme == "nested" else 1 if training.exact else SEEDS,
    )


def _folds(table: Table, own: np.ndarray, folds: int, exact: bool) -> tuple[int, int]:
    """How many the search has, and how many a nested confirmation has."""
    if table.times is not None:
        most = max(2, len(np.unique(table.times[own])) // 4)
        return min(folds, most), min(2 * folds, most)
    if table.groups is not None and (groups := len(np.unique(table.groups[own]))) < 3 * folds:
        # Dividing a few groups again gives the same folds, which would pass for more evidence.
        return min(folds, groups), min(folds, groups)
    search_repeats = 2 if exact and own.sum() < REPEATED_SEARCH_BELOW else 1
    outer_repeats = 3 if exact else 2
    return folds * search_repeats, folds * outer_repeats
