"""Gives a value to each setting that was left to the data."""

from functools import partial

from study.config.defaults import merged
from study.config.experiment import Experiment, changed
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw
from study.engine.resources import Resources
from study.training.models import model_for


def resolve(experiment: Experiment, resources: Resources) -> ResolvedExperiment:
    training, confirm = experiment.training, experiment.confirm
    if training.device != "cpu":
        from study.training.torch_state import check_device

        check_device(training.device)
    if isinstance(experiment, ResolvedExperiment):
        return experiment
    defaults = resources.source.defaults(experiment)
    values = {
        "training": {
            "batch_size": training.batch_size or defaults.batch_size,
            "dtype": "float64" if defaults.needs_float64 else training.dtype,
            "stacked": False,
        },
        "search": {"replicates": experiment.search.replicates or defaults.search_replicates},
        "confirm": {
            "replicates": confirm.replicates or defaults.confirm_replicates,
            "scheme": confirm.scheme or defaults.scheme,
        },
    }
    resolved = ResolvedExperiment.model_validate(merged(experiment.model_dump(), values))
    if defaults.task:
        resolved = changed(resolved, data=changed(resolved.data, task=defaults.task))
    if resources.code.functions.keys() & {"training.optimizer", "training.schedule"}:
        from study.training.plain.own_optimizer import behaviour

        like = behaviour(resolved, resources.code)
        if "training.optimizer" in resources.code.functions and not training.behaves_like:
            resolved = changed(resolved, training=changed(resolved.training, behaves_like=like))
    first = partial(resources.replicate, resolved, Draw("search"))
    return model_for(resolved).settled(training.stacked, first, resources.code)
