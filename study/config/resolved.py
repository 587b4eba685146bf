"""An experiment after `study.run.resolve`: no setting is left to the data any more."""

import sys
from typing import Any

from pydantic import model_validator

from study.config.experiment import (
    ConfirmSettings,
    Experiment,
    SchemeName,
    SearchSettings,
    TrainingSettings,
)


class ResolvedTraining(TrainingSettings):
    batch_size: int = 1
    stacked: bool = True

    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, values: Any) -> Any:
        """Reads the nulls that version 0.1.0 stored for a sweep.

        They meant one batch, or no stacking.
        """
        meant = {"batch_size": sys.maxsize, "stacked": False}
        return {k: meant.get(k) if v is None else v for k, v in dict(values).items()}

    def steps(self, rows: int) -> int:
        """The number of gradient steps in one fit. A single row left over joins the last batch."""
        size = min(self.batch_size, rows)
        return self.epochs * (rows // size + (rows % size > 1))


class ResolvedSearch(SearchSettings):
    replicates: int


class ResolvedConfirm(ConfirmSettings):
    replicates: int
    scheme: SchemeName


class ResolvedExperiment(Experiment):
    training: ResolvedTraining
    search: ResolvedSearch
    confirm: ResolvedConfirm
