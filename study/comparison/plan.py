"""Lays out each comparison, before anything is stored: its arms, references and design."""

from dataclasses import dataclass, replace

from threadpoolctl import threadpool_limits

from study.config.experiment import ModelSettings, changed
from study.config.resolved import ResolvedExperiment, ResolvedSearch, ResolvedTraining
from study.data.replicate import Draw, Replicate
from study.data.schemes import SCHEMES
from study.engine.fitters import fitter_for
from study.engine.requests import MEAN_PREDICTOR, Size
from study.engine.resources import Resources
from study.errors import BadInput
from study.records import Design
from study.regularizers import REGULARIZERS
from study.regularizers.base import Regularizer
from study.search import ranges
from study.search.arms import Arm
from study.search.rounds import Search
from study.solvers.subset import subset_is_exact
from study.tasks.base import Task
from study.training.geometry import Geometry, Weights, geometry
from study.training.models import model_for
from study.usercode.code import UserCode

MAX_PARAMETERS = 200_000_000
REFERENCE_TRIALS = 64


@dataclass(frozen=True)
class Plan:
    """One comparison."""

    experiment: ResolvedExperiment
    task: Task
    design: Design
    arms: dict[str, Arm]
    references: dict[str, Arm]
    caution: str  # for the user to read before training starts

    @property
    def outer_folds(self) -> range:
        """The confirmation folds inside which the search runs again."""
        nested = SCHEMES[self.design.scheme].repeats_search
        return range(self.experiment.confirm.replicates if nested else 0)

    @property
    def searched(self) -> dict[str, Arm]:
        """The arms, and the references that have something to tune and are not arms already."""
        own = self.arms.values()
        return self.arms | {n: a for n, a in self.references.items() if a.space and a not in own}

    @property
    def work(self) -> int:
        """The searches' and the confirmation's share of the progress bar."""
        fits = self.experiment.search.replicates * (1 + len(self.outer_folds))
        return sum(
            (Search(arm).total * fits + self.experiment.confirm.replicates) * arm.fitter.work
            for arm in self.searched.values()
        )


def plan(experiment: ResolvedExperiment, resources: Resources) -> Plan:
    first, fitter = resources.replicate(experiment, Draw("search")), fitter_for(experiment)
    for name in experiment.arms if fitter.converges else ():
        if not _solvable(experiment.regularizer(name), first.task):
            raise BadInput(
                f"The arm '{name}' has no exact solution for {type(first.task).__name__.lower()}. "
                "Set training.optimizer=sgd."
            )
    if first.unpenalized and not first.penalized.any():
        raise BadInput("data.unpenalized names every feature, so there is nothing to regularize.")
    weights = model_for(experiment).weights(first, resources.code)
    if weights.parameters > MAX_PARAMETERS:
        raise BadInput(
            f"The model has {weights.parameters:,} parameters; the limit is {MAX_PARAMETERS:,}."
        )
    with threadpool_limits(1):
        shape = geometry(first) if resources.source.is_flat and first.task.baseline else None
    arms = {name: _arm(experiment, name, first, shape, weights) for name in experiment.arms}
    references = _references(experiment, first, shape, arms) if first.task.baseline else {}
    design = resources.source.with_splits(_design(experiment, first, weights), experiment)
    design.steps = fitter.steps(design.train_rows)
    caution = weights.unsaved and f"{weights.unsaved}\nThe study goes on, but logs no model."
    return Plan(experiment, first.task, design, arms, references, caution)


def _solvable(regularizer: Regularizer, task: Task) -> bool:
    """Best subsets are solved for regression only."""
    form = regularizer.exact
    return task.solvable and form is not None and not (form.subset and task.classes)


def _arm(
    experiment: ResolvedExperiment,
    name: str,
    first: Replicate,
    shape: Geometry | None,
    weights: Weights,
) -> Arm:
    size, rows = Size(weights.parameters, first.x.size + first.x_held.size), len(first.x)
    space = ranges.space(experiment, name, shape, weights, rows)
    return Arm(experiment, size, name, space, fitter_for(experiment).steps(rows))


def _references(
    experiment: ResolvedExperiment, first: Replicate, shape: Geometry | None, arms: dict[str, Arm]
) -> dict[str, Arm]:
    """The constant prediction, and the exact linear solutions that are worth showing."""
    exact = experiment  # if it is exact already, the arms' decompositions serve the references
    if not fitter_for(experiment).converges:
        exact = changed(
            experiment,
            model=ModelSettings(),
            training=ResolvedTraining(optimizer="exact", dtype="float64"),
            search=ResolvedSearch(
                metric=experiment.search.metric,
                sampler="qmc",
                trials=REFERENCE_TRIALS,
                round_size=REFERENCE_TRIALS,
                replicates=experiment.search.replicates,
            ),
        )
    size = Size(first.task.outputs, first.x.size + first.x_held.size)
    references = {MEAN_PREDICTOR: Arm(exact, size, MEAN_PREDICTOR, {})}
    if shape is None:
        return references
    weights = model_for(exact).weights(first, UserCode())
    asked = {arm.regularizer.equivalent or name for name, arm in arms.items()}
    for name, regularizer in REGULARIZERS.items():
        wanted = name in asked and model_for(experiment).has_coefficients
        form = regularizer.exact
        if form and (form.always_shown or wanted) and _solvable(regularizer, first.task):
            references[form.reference] = _arm(exact, name, first, shape, weights)
    return references


def _design(experiment: ResolvedExperiment, first: Replicate, weights: Weights) -> Design:
    """As it is when every replicate is like the first."""
    return Design(
        scheme=experiment.confirm.scheme,
        folds=None,
        own_validation=False,
        own_test=False,
        train_rows=len(first.x),
        test_rows=len(first.x_held),
        search_rows=len(first.x),
        final_rows=len(first.x),
        classes=first.task.classes,
        parameters=weights.parameters,
        weights=weights.penalized,
        steps=0,
        separable=False,
        exact_subset=subset_is_exact(weights.penalized),
    )


def zero_started(arm: Arm) -> Arm | None:
    """The same linear model from a start of zeros, if its own start is another."""
    experiment = arm.experiment
    zeros = changed(experiment.model, init_std=0.0, bias_init_std=0.0)
    if arm.fitter.converges or not model_for(experiment).has_coefficients:
        return None
    return (
        None
        if zeros == experiment.model
        else replace(arm, experiment=changed(experiment, model=zeros))
    )
