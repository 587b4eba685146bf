"""The settings that played a part in a study."""

import json
from collections.abc import Iterator
from pathlib import PureWindowsPath

from study.config.data import TableData
from study.config.loading import flattened
from study.config.references import file_keys
from study.config.resolved import ResolvedExperiment
from study.records import Comparison, Record
from study.report.findings.edges import searched

# The keys under `training` that an exact solver uses, and those that the user's own loop uses.
_OF_SOLVER = {"optimizer", "decay_bias"}
_OF_LOOP = {"loop", "epochs", "dtype", "device", "threads", "decay_bias"}


def rows(record: Record) -> Iterator[list[str]]:
    """A setting counts if it played a part at any value of a sweep."""
    given = record.experiment.model_dump(mode="json", exclude={"question"})
    paths, idle = file_keys(given), set.intersection(*map(_idle, record.comparisons))
    for key, value in flattened(given):
        if key in idle or value in (None, [], {}):
            continue
        if not isinstance(value, str):
            value = json.dumps(value, ensure_ascii=False)
        # A report gets passed on, so it shows file names without the sender's folders.
        # PureWindowsPath splits at both kinds of slash.
        yield [key, PureWindowsPath(value).name if key in paths else value]


def _idle(comparison: Comparison) -> set[str]:
    """The keys of the settings that played no part in this comparison."""
    experiment, design = comparison.experiment, comparison.design
    data, model, search = experiment.data, experiment.model, experiment.search
    is_file = isinstance(data, TableData) and data.path is not None
    is_searched = any(map(searched, comparison.arms.values()))
    has_start = model.kind != "custom" and not experiment.training.exact
    applies = {
        "data.live": isinstance(data, TableData)
        and not (is_file or data.bundled)
        and model.kind == "custom",
        "data.encoding": is_file,
        "data.missing_indicators data.independent": is_file or model.kind != "custom",
        "data.folds": not (design.own_validation and design.scheme == "test_set"),
        "model.widths model.activation": model.kind == "mlp",
        "model.init_std": has_start,
        "model.bias_init_std": has_start and model.init_std is not None,
        "model.pretrained": model.kind == "custom",
        "search.trials search.sampler search.round_size": is_searched,
        "search.prune": is_searched and not experiment.training.exact,
        "search.control": not search.control,
    }
    idle = {key for keys, does in applies.items() if not does for key in keys.split()}
    return idle | {f"training.{name}" for name in _idle_in_training(experiment)}


def _idle_in_training(experiment: ResolvedExperiment) -> set[str]:
    training = experiment.training
    if training.exact or training.loop:
        return set(type(training).model_fields) - (_OF_LOOP if training.loop else _OF_SOLVER)
    decays = any(experiment.regularizer(arm).decay for arm in experiment.arms)
    idle = {"momentum", "betas"} - set(training.algorithm.options)
    return idle | ({"form"} if training.algorithm.decoupled or not decays else set())
