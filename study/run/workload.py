"""The work that a study is expected to take, for the progress bar."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from study.comparison import explanations, profiles
from study.comparison.plan import Plan
from study.engine.meter import (
    MODEL_SECONDS,
    REPORT,
    REPORT_SECONDS,
    TRIAL_SECONDS,
    TRIALS,
    Kind,
    work_of,
)
from study.search.guided import proposer_for
from study.training.models import model_for


def workload(plans: Iterable[Plan]) -> dict[Kind, float]:
    """The work that the plan foresees.

    A range that extends itself adds more work, and so does a trial that is more accurate than the
    winner. The meter learns of that work only when it is submitted.
    """
    total = defaultdict(float, {REPORT: MODEL_SECONDS + REPORT_SECONDS})
    for kind, work in (part for plan in plans for part in _parts(plan)):
        total[kind] += work
    return total


def _parts(plan: Plan) -> Iterator[tuple[Kind, float]]:
    experiment, places = plan.experiment, len(plan.places)
    confirmations, zero_started = experiment.confirm.replicates, plan.zero_started([*plan.arms][-1])
    for place in (plan.searched[0], *zero_started[:1]):
        for arm in place.values():
            replicates = arm.experiment.search.replicates * places
            yield work_of(arm.fitter, "search", proposer_for(arm, None).trainings, replicates)
            yield work_of(arm.fitter, "confirm", 1, confirmations)
    is_linear = model_for(experiment).has_coefficients
    points = explanations.PATH_POINTS if is_linear else profiles.POINTS
    for arm in plan.arms.values():
        yield TRIALS, proposer_for(arm, None).total * TRIAL_SECONDS
        if arm.regularizer.strength:  # the winner at other strengths
            yield work_of(arm.fitter, "search", points, experiment.search.replicates)
    yield work_of(arm.fitter, "confirm", 1, 1)  # the model to log
