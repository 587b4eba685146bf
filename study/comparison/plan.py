"""Lays out each comparison, before anything is stored: its arms, references and design."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from threadpoolctl import threadpool_limits

from study.config.experiment import Experiment, changed
from study.data.replicate import Draw, Replicate, draws
from study.engine.requests import MEAN_PREDICTOR, Size
from study.engine.resources import Resources
from study.errors import BadInput
from study.records import Design
from study.regularizers import CONTROL
from study.search import ranges
from study.search.rounds import Candidate
from study.solvers.exact import subset_is_exact

MAX_PARAMETERS = 200_000_000
# Exact solutions shown beside the arms: reference → (the arm it solves, the arms that call for it).
EXACT_REFERENCES = {
    "least_squares": (CONTROL, None),
    "exact_ridge": ("l2", None),
    "exact_lasso": ("l1", {"l1", "l1_ball"}),
    "exact_elastic_net": ("elastic_net", {"elastic_net"}),
    "best_subset": ("l0", {"l0"}),
}
REFERENCE_TRIALS = 64


@dataclass(frozen=True)
class Plan:
    """One comparison."""

    experiment: Experiment
    design: Design
    arms: dict[str, Candidate]
    references: dict[str, Candidate]

    @property
    def outer_folds(self) -> range:
        """The confirmation folds inside which the search runs again."""
        nested = self.design.scheme == "nested"
        return range((self.experiment.confirm.replicates or 1) if nested else 0)


def plan(experiment: Experiment, resources: Resources) -> Plan:
    first = resources.replicate(experiment, Draw("search"))
    if first.classes and experiment.training.exact and "l0" in experiment.arms:
        raise BadInput(
            "The arm 'l0' has no exact solution for classification. Set training.optimizer=sgd."
        )
    if len(first.unpenalized) == first.x[0].size:
        raise BadInput("data.unpenalized names every feature, so there is nothing to regularize.")
    weights = _weights(experiment, first, resources)
    is_flat = first.encoder is not None or resources.table is None
    with threadpool_limits(1):
        shape = ranges.geometry(first) if is_flat else None
    size = Size(weights.parameters, first.x.size + first.x_held.size)
    own_shape = None if experiment.model.kind == "custom" else shape
    spaces = ranges.spaces(experiment, experiment.arms, own_shape, weights, len(first.x))
    steps = 0 if experiment.training.exact else ranges.steps(experiment, len(first.x))
    arms = {arm: Candidate(experiment, size, arm, space, steps) for arm, space in spaces.items()}
    references = _references(experiment, first, shape, arms) if not experiment.model.loss else {}
    return Plan(experiment, _design(experiment, resources, first, weights), arms, references)


def _weights(experiment: Experiment, replicate: Replicate, resources: Resources) -> ranges.Weights:
    model = experiment.model
    if model.kind == "custom":
        from study.engine.probe import starting_weights

        weights = starting_weights(experiment, resources)
    else:
        hidden = model.widths if model.kind == "mlp" else ()
        inputs, outputs = np.array(
            list(pairwise((replicate.x.shape[1], *hidden, replicate.outputs))), float
        ).T
        counts = inputs * outputs
        spread = (3 * inputs) ** -0.5 if model.init_std is None else model.init_std
        biases = outputs.sum() * experiment.training.decay_bias
        weights = ranges.Weights(
            parameters=int(counts.sum() + outputs.sum()),
            penalized=int(counts.sum() + biases) - len(replicate.unpenalized) * replicate.outputs,
            l2_norm=float(np.sqrt((counts * spread**2).sum())),
            l1_norm=float((0.8 * counts * spread).sum()),
        )
    if weights.parameters > MAX_PARAMETERS:
        raise BadInput(
            f"The model has {weights.parameters:,} parameters; the limit is {MAX_PARAMETERS:,}."
        )
    if model.kind == "mlp" and model.init_std == 0:
        raise BadInput(
            "An mlp cannot learn from zero weights. Set model.init_std=null, or above 0."
        )
    return weights


def _references(
    experiment: Experiment,
    first: Replicate,
    shape: ranges.Geometry | None,
    arms: dict[str, Candidate],
) -> dict[str, Candidate]:
    defaults = Experiment()
    exact = changed(
        experiment,
        model=defaults.model,
        training=changed(defaults.training, optimizer="exact", dtype="float64", stacked=True),
        search=changed(
            defaults.search,
            sampler="qmc",
            trials=REFERENCE_TRIALS,
            round_size=REFERENCE_TRIALS,
            replicates=experiment.search.replicates,
        ),
    )
    cells = first.x.size + first.x_held.size
    if experiment.training.exact:  # the same experiment, so that the arms' decompositions serve
        exact = experiment
    references = {MEAN_PREDICTOR: Candidate(exact, Size(first.outputs, cells), MEAN_PREDICTOR, {})}
    if shape is None:
        return references
    weights = _weights(exact, first, Resources())
    linear = experiment.model.kind == "linear"
    for name, (arm, wanted_by) in EXACT_REFERENCES.items():
        wanted = wanted_by is None or (linear and wanted_by & arms.keys())
        if wanted and not (arm == "l0" and first.classes):
            (space,) = ranges.spaces(exact, (arm,), shape, weights, len(first.x)).values()
            reference = Candidate(exact, Size(weights.parameters, cells), arm, space)
            references[name] = arms[arm] if reference == arms.get(arm) else reference
    return references


def _design(
    experiment: Experiment, resources: Resources, first: Replicate, weights: ranges.Weights
) -> Design:
    assert experiment.confirm.scheme is not None
    design = Design(
        scheme=experiment.confirm.scheme,
        folds=None,
        own_validation=False,
        own_test=False,
        train_rows=len(first.x),
        test_rows=len(first.x_held),
        search_rows=len(first.x),
        final_rows=len(first.x),
        classes=first.classes,
        parameters=weights.parameters,
        weights=weights.penalized,
        steps=0,
        separable=False,
        exact_subset=subset_is_exact(weights.penalized),
    )
    if (table := resources.table) is not None:
        from study.data.splits import OWN_TEST, OWN_VALIDATION, Splits, fold_kind

        splits, nested = Splits(table, experiment), design.scheme == "nested"
        confirmation = draws("confirm", experiment.confirm.replicates if nested else 1)
        sizes = [[len(rows) for rows in splits.rows(draw)] for draw in confirmation]
        for draw in confirmation if nested else ():  # a split that cannot be made is refused now
            splits.rows(Draw("search", outer=draw.number))
        design.train_rows, design.test_rows = np.mean(sizes, 0).round().astype(int).tolist()
        design.final_rows = int((table.part != OWN_TEST).sum())
        design.folds = fold_kind(table)
        design.own_validation, design.own_test = (
            OWN_VALIDATION in table.part,
            OWN_TEST in table.part,
        )
    if not experiment.training.exact:
        design.steps = ranges.steps(experiment, design.train_rows)
    return design


def zero_started(candidate: Candidate) -> Candidate | None:
    """The same linear model from a start of zeros, if its own start is another."""
    experiment = candidate.experiment
    model = experiment.model
    if model.kind != "linear" or experiment.training.exact:
        return None
    zeros = changed(model, init_std=0.0, bias_init_std=0.0)
    return (
        None if zeros == model else replace(candidate, experiment=changed(experiment, model=zeros))
    )
