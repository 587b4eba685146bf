"""The interface that every source of data offers to a study."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from study.config.data import SyntheticData
from study.config.experiment import Experiment, SchemeName
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw, Replicate
from study.records import Design
from study.records.description import Description
from study.tasks.base import Task

if TYPE_CHECKING:
    from study.data.tables.table import Table


@dataclass(frozen=True)
class Defaults:
    """The defaults of the settings that depend on the data."""

    scheme: SchemeName
    search_replicates: int
    confirm_replicates: int
    batch_size: int
    needs_float64: bool = False
    task: str | None = None


class Source(ABC):
    table: Table | None = None  # the rows; None for synthetic data
    description: Description | None = None  # what was read, for the terminal and the report
    labels: tuple[Any, ...] = ()  # the class labels
    cells: int = 0  # the number of input values that the source holds in memory
    is_flat: bool = True  # each row is a vector, so a linear model could be fitted to it

    @abstractmethod
    def defaults(self, experiment: Experiment) -> Defaults: ...

    @abstractmethod
    def replicate(self, experiment: ResolvedExperiment, draw: Draw, task: Task) -> Replicate: ...

    @abstractmethod
    def contents(self, experiment: Experiment) -> Iterator[str | np.ndarray]:
        """Everything that identifies this data. Its checksum is computed from these values."""

    def with_splits(self, design: Design, experiment: ResolvedExperiment) -> Design:
        """The design, with the sizes and the kind of this data's splits."""
        return design

    def why_unsendable(self) -> str:
        """Why the data cannot be copied to workers. Empty if it can."""
        return ""

    def population(self, experiment: Experiment) -> SyntheticData | None:
        """The distribution that the rows are drawn from. None unless the data is synthetic."""
        return None


def batch_size_for(rows: int) -> int:
    """The default batch size: 32, or on large data the power of two that gives about 64 batches."""
    return min(1024, max(32, 1 << (rows // 64).bit_length()))
