"""Refuses the arms that make no sense for a study's inputs or targets."""

from collections.abc import Sequence

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.errors import BadInput
from study.regularizers.base import Conditions


def check_arms(
    experiment: ResolvedExperiment,
    replicate: Replicate,
    has_real_inputs: bool = True,
    other_inputs: Sequence[str] = (),
) -> None:
    has_classes, batch_size = replicate.task.has_classes, experiment.training.batch_size
    conditions = Conditions(has_classes, batch_size, has_real_inputs, other_inputs)
    for name, regularizer in experiment.single_arms.items():
        for objection in regularizer.objections:
            if reason := objection(conditions):
                raise BadInput(f"The arm '{name}' {reason}.")
