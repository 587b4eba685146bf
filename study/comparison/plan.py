"""Lays out each comparison, before anything is stored: its arms, references and design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from operator import or_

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
from study.records.measure import measure_for
from study.regularizers import CONTROL, REGULARIZERS
from study.regularizers.base import Regularizer
from study.search import ranges
from study.search.arms import Arm
from study.solvers.subset import subset_is_exact
from study.tasks.base import Task
from study.training.geometry import Geometry, Weights, geometry
from study.training.models import model_for
from study.usercode.code import UserCode

MAX_PARAMETERS = 200_000_000
REFERENCE_TRIALS = 64
ZERO_START_TRIALS, ZERO_START_REPLICATES = 32, 8


@dataclass(frozen=True)
class Plan:
    """One comparison."""

    experiment: ResolvedExperiment
    task: Task
    design: Design
    arms: dict[str, Arm]
    references: dict[str, Arm]
    caution: str  # for the user to read before training starts
    # The arms and references in each outer fold, with ranges from that fold's training rows.
    in_folds: Sequence[dict[str, Arm]] = ()

    @property
    def outer_folds(self) -> range:
        """The confirmation folds inside which the search runs again."""
        return range(len(self.in_folds))

    @property
    def places(self) -> list[dict[str, Arm]]:
        """The arms and references on all rows, and then in each outer fold."""
        return [self.arms | self.references, *self.in_folds]

    @property
    def searched(self) -> list[dict[str, Arm]]:
        """`places`, without the references that have nothing to tune or are arms already."""
        own = self.arms.values()
        names = [*self.arms, *(n for n, a in self.references.items() if a.space and a not in own)]
        return [{name: place[name] for name in names} for place in self.places]

    def zero_started(self, name: str) -> list[dict[str, Arm]]:
        """The control and this arm with starting weights of zero, for each of `places`.

        They are tuned anew. The list is empty unless the model is linear, is trained by gradients,
        and starts from other weights.
        """
        experiment = self.experiment
        zeros, search = (
            changed(experiment.model, init_std=0.0, bias_init_std=0.0),
            experiment.search,
        )
        is_trained = not fitter_for(experiment).converges
        if not (is_trained and model_for(experiment).has_coefficients) or zeros == experiment.model:
            return []
        search = changed(
            search,
            trials=min(search.trials, ZERO_START_TRIALS),
            replicates=min(search.replicates, ZERO_START_REPLICATES),
        )
        experiment, result = changed(experiment, model=zeros, search=search), []
        for place in self.places:
            arm = replace(place[name], experiment=experiment)
            rates = place.get(CONTROL, arm)  # `study train` has no control, so its own rate serves
            space = {"lr": rates.space["lr"]}
            pair = {"zero_init": replace(rates, experiment=experiment, name=CONTROL, space=space)}
            result.append(pair if name == CONTROL else pair | {"zero_init_regularized": arm})
        return result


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
    design = resources.source.with_splits(_design(experiment, first, weights), experiment)
    design.steps = fitter.steps(design.train_rows)

    def laid_out(rows: Replicate) -> tuple[dict[str, Arm], dict[str, Arm]]:
        """The arms and the references, with ranges that suit these rows."""
        with threadpool_limits(1):
            shape = geometry(rows) if resources.source.is_flat and rows.task.baseline else None
        arms = {name: _arm(experiment, name, rows, shape, weights) for name in experiment.arms}
        has_constant = rows.task.baseline or weights.gives_scores
        return arms, _references(experiment, rows, shape, arms) if has_constant else {}

    nested = SCHEMES[design.scheme].repeats_search
    in_folds = [
        or_(*laid_out(resources.replicate(experiment, Draw("search", outer=outer))))
        for outer in range(experiment.confirm.replicates if nested else 0)
    ]
    caution = weights.unsaved and f"{weights.unsaved}\nThe study goes on, but logs no model."
    return Plan(experiment, first.task, design, *laid_out(first), caution, in_folds)


def _solvable(regularizer: Regularizer, task: Task) -> bool:
    """Whether the arm has an exact solution for this task. Best subsets need regression."""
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
    measure, steps = measure_for(experiment, first.task.classes), fitter_for(experiment).steps(rows)
    limits = ranges.limits(experiment, name, weights.penalized)
    validated = len(first.x_held) * experiment.search.replicates
    return Arm(experiment, size, name, space, measure, first.metrics, steps, limits, validated)


def _references(
    experiment: ResolvedExperiment, first: Replicate, shape: Geometry | None, arms: dict[str, Arm]
) -> dict[str, Arm]:
    """The constant prediction, and the exact linear solutions that are worth showing."""
    exact = experiment  # if it is exact already, the arms' decompositions serve the references
    if experiment.model.loss:  # its constant has to be an output of the user's own module
        exact = changed(experiment, training=changed(experiment.training, optimizer="exact"))
    elif not fitter_for(experiment).converges:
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
    measure = measure_for(experiment, first.task.classes)
    references = {MEAN_PREDICTOR: Arm(exact, size, MEAN_PREDICTOR, {}, measure, first.metrics)}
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
    """The study's design, assuming that every replicate has the size of the first."""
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
