"""What a study needs besides its settings: the data and the user's code."""

import pickle
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from study import seeds
from study.config.data import SyntheticData
from study.config.defaults import lookup
from study.config.experiment import Experiment
from study.config.references import code_keys
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw, Replicate
from study.data.source import Source
from study.data.synthetic import SyntheticSource
from study.errors import BadInput
from study.tasks import task_for
from study.tasks.metrics import metric_for
from study.usercode.code import Function, UserCode
from study.usercode.loading import Files, load


@dataclass(frozen=True)
class Supplied:
    """Objects passed from Python in place of the files that an experiment can name."""

    data: Any = None
    validation: Any = None
    test: Any = None
    functions: Mapping[str, Function] = field(default_factory=dict)  # by their settings' keys


@dataclass(frozen=True)
class Resources:
    """Each worker is sent them once."""

    source: Source
    code: UserCode = field(default_factory=UserCode)

    def replicate(self, experiment: ResolvedExperiment, draw: Draw) -> Replicate:
        labels, own, loss = self.source.labels, self.code.functions, experiment.model.loss
        are_numbers = not self.source.is_flat and all(type(label) is int for label in labels)
        numbers = labels if are_numbers else ()
        task = task_for(experiment.data.task, len(labels), loss, own.get("model.loss"), numbers)
        metric = metric_for(experiment.search.metric, own.get("search.metric"))
        if metric and not task.takes(metric):
            kind = "classification" if metric.for_classes else "regression"
            raise BadInput(
                f"search.metric is {metric.name}, which needs one target a row, and {kind} as "
                "the task. Choose another metric, or set data.task."
            )
        rows = self.source.replicate(experiment, draw, task)
        seed = seeds.derived(rows.seed, "again", draw.again) if draw.again else rows.seed
        return replace(rows, seed=seed, metrics=task.tracked(metric))


def gather(experiment: Experiment, supplied: Supplied) -> Resources:
    if experiment.model.kind == "custom" and not (
        experiment.model.factory or experiment.training.loop
    ):
        raise BadInput("model.kind: custom needs model.factory, as in my_models.py:build.")
    settings, functions = experiment.model_dump(), dict(supplied.functions)
    files: Files = {}
    for key in code_keys(settings):
        if key not in functions:
            functions[key] = load(key, lookup(settings, key), files)
    factory = functions.pop("data.factory", None)
    code = UserCode(functions)
    _ = code.digest  # taken now and kept, since running the code may change what it holds
    try:
        pickle.dumps(code)
    except (pickle.PicklingError, TypeError) as error:
        raise BadInput(f"Your code cannot be sent to workers: {error}") from error
    return Resources(_source(experiment, supplied, factory), code)


def _source(experiment: Experiment, supplied: Supplied, factory: Function | None) -> Source:
    parts = supplied.data, supplied.validation, supplied.test
    if isinstance(experiment.data, SyntheticData):
        if any(part is not None for part in parts):
            raise BadInput("This study draws synthetic data, so it takes no rows.")
        return SyntheticSource()
    # pandas and scikit-learn are slow to import.
    from study.data.supplied import source_for

    return source_for(experiment, parts, factory)
