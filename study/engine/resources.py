"""What a study needs besides its settings: the data and the user's code."""

import pickle
from dataclasses import dataclass
from typing import Any

from study.config.data import SyntheticData
from study.config.experiment import Experiment
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw, Replicate
from study.data.source import Source
from study.data.synthetic import SyntheticSource
from study.errors import BadInput
from study.tasks import task_for
from study.usercode.code import Function, UserCode
from study.usercode.loading import Files, load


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
    """Each worker is sent them once."""

    source: Source
    code: UserCode | None = None

    def replicate(self, experiment: ResolvedExperiment, draw: Draw) -> Replicate:
        classes, loss = len(self.source.labels), self.code.loss if self.code else None
        task = task_for(experiment.data.task, classes, experiment.model.loss, loss)
        return self.source.replicate(experiment, draw, task)


def gather(experiment: Experiment, supplied: Supplied) -> Resources:
    return Resources(_source(experiment, supplied), _code(experiment, supplied))


def _source(experiment: Experiment, supplied: Supplied) -> Source:
    parts = supplied.data, supplied.validation, supplied.test
    if isinstance(experiment.data, SyntheticData):
        if any(part is not None for part in parts):
            raise BadInput("This study draws synthetic data, so it takes no rows.")
        return SyntheticSource()
    # pandas and scikit-learn are slow to import.
    from study.data.fixed import FixedSource
    from study.data.supplied import rows_for

    return FixedSource(rows_for(experiment, *parts))


def _code(experiment: Experiment, supplied: Supplied) -> UserCode | None:
    model = experiment.model
    if model.kind != "custom":
        return None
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
    return code
