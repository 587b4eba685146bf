"""What a study needs besides its settings: the user's rows and code. Each worker gets them once."""

from __future__ import annotations

import pickle
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from study.config.data import SyntheticData
from study.config.experiment import Experiment
from study.data import synthetic
from study.data.replicate import Draw, Replicate
from study.errors import BadInput
from study.usercode.code import Function, UserCode
from study.usercode.loading import Files, load

if TYPE_CHECKING:
    from study.data.tables.table import Table


@dataclass(frozen=True)
class Supplied:
    """Objects passed from Python in place of the files that an experiment can name."""

    data: Any = None
    validation: Any = None
    test: Any = None
    model: Function | None = None
    loss: Function | None = None


@dataclass(frozen=True)
class Resources:
    table: Table | None = None
    code: UserCode | None = None

    def replicate(self, experiment: Experiment, draw: Draw) -> Replicate:
        if isinstance(experiment.data, SyntheticData):
            return synthetic.draw(experiment.data, draw.seed(experiment.seed))
        from study.data.folds import fold  # scikit-learn is slow to import

        assert self.table is not None
        return fold(self.table, experiment, draw)


def gather(experiment: Experiment, supplied: Supplied) -> Resources:
    table, model = None, experiment.model
    if not isinstance(experiment.data, SyntheticData):
        from study.data.supplied import rows_for

        table = rows_for(experiment, supplied.data, supplied.validation, supplied.test)
    elif any(part is not None for part in (supplied.data, supplied.validation, supplied.test)):
        raise BadInput("This study draws synthetic data, so it takes no rows.")
    if model.kind != "custom":
        return Resources(table)
    if model.factory is None:
        raise BadInput("model.kind: custom needs model.factory, as in my_models.py:build.")
    files: Files = {}
    factory = supplied.model or load("model.factory", model.factory, files)
    loss = supplied.loss or (load("model.loss", model.loss, files) if model.loss else None)
    try:
        pickle.dumps(code := UserCode(factory, loss))
    except (pickle.PicklingError, TypeError) as error:
        raise BadInput(f"The model's code cannot be sent to workers: {error}") from error
    _ = code.digest  # taken now and kept, since running the code may change what it holds
    return Resources(table, code)
