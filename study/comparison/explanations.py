"""Explains a linear model's winner: how its weights change with λ, and what that λ means."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from threadpoolctl import threadpool_limits

from study.comparison.confirm import Choice, Confirmed
from study.comparison.plan import Plan
from study.comparison.profiles import along_strength, profile
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw, draws
from study.data.synthetic import true_weights
from study.engine.engine import Engine
from study.engine.resources import Resources
from study.records import INTERCEPT, Coefficient, PathPoint, Prior, WeightPath
from study.regularizers.base import Setting
from study.search.arms import Arm
from study.search.scoring import scored
from study.solvers.exact import Problem
from study.training.outcome import HELD_OUT, NONZEROS, TRAIN, Fitted, Outcome

PATH_POINTS = 24
PATH_FEATURES = 40
_PATH_CELLS = 2**20  # A path is fitted on as many replicates as hold this many cells, at least one.


@dataclass(frozen=True)
class DataSummary:
    """What can be computed from the search's training rows without fitting a model."""

    freedom: dict[float, float]  # ridge's degrees of freedom at each λ
    evidence_strength: float | None
    # The true noise level if it is known, or else the estimate that maximizes the evidence.
    noise: float | None
    separable: bool
    relevant: np.ndarray | None  # where the true weights are known and sparse: the non-zero ones


class Explaining:
    """Starts the fits that explain a linear model's arms, and reads them when asked."""

    def __init__(self, engine: Engine, plan: Plan, choices: Mapping[str, Choice]) -> None:
        self.plan, arms = plan, plan.arms.items()
        first_few = _path_draws(next(iter(plan.arms.values())))
        self._requests = {
            ("path", name): arm.request(settings, first_few, "model")
            for name, arm in arms
            if (settings := _path_settings(arm, choices[name].setting))
        }
        strengths = [
            arm.regularizer.coefficients(setting)[1]
            for name, arm in arms
            if _is_ridge(arm)
            for setting in self._requests["path", name].settings
        ]
        if plan.design.folds:  # a table's weights are drawn as fitted on all rows, like its model
            self._requests |= {
                ("all rows", name): replace(request, draws=(Draw("final"),))
                for (_, name), request in self._requests.items()
            }
        # A nested confirmation has folds of its own in which to count the selected features.
        if plan.design.folds and not plan.outer_folds:
            folds = draws("search", plan.experiment.search.replicates)
            self._requests |= {
                ("folds", name): arm.request([choices[name].setting], folds, "scores")
                for name, arm in arms
                if arm.regularizer.sparse
            }
        self._wait = engine.submit(list(self._requests.values()))
        self._summary = engine.pool.call(_summarize, plan.experiment, first_few, strengths)

    @property
    def summary(self) -> DataSummary:
        return self._summary.result()

    @cached_property
    def _outcomes(self) -> dict[tuple[str, str], Outcome]:
        return dict(zip(self._requests, self._wait(), strict=True))

    def arm(self, name: str, confirmed: Confirmed) -> dict[str, object]:
        """The fields `path`, `profile`, `prior` and `selected` of the arm's result."""
        if ("path", name) not in self._requests:
            return {}
        arm, settings = self.plan.arms[name], self._requests["path", name].settings
        outcome, folds = self._outcomes["path", name], self._outcomes.get(("folds", name))
        drawn = self._outcomes.get(("all rows", name), outcome)
        return {
            "path": _path(arm, settings, outcome, drawn, self.summary),
            "profile": profile(arm, scored(arm, settings, outcome, 0).trials),
            "prior": _prior(self.plan, arm, settings[0], outcome, self.summary),
            "selected": _selected(list(folds.fitted[0]) if folds else confirmed.fits),
        }


def _path_draws(arm: Arm) -> tuple[Draw, ...]:
    """The search's replicates, or on large data the first few of them."""
    most = max(1, _PATH_CELLS // arm.size.cells)
    return draws("search", min(arm.experiment.search.replicates, most))


def _summarize(
    resources: Resources,
    experiment: ResolvedExperiment,
    replicates: Sequence[Draw],
    strengths: Sequence[float],
) -> DataSummary:
    population = resources.source.population(experiment)
    sparse = population and 0 < (population.nonzero or 0) < population.features
    with threadpool_limits(1):
        rows = [resources.replicate(experiment, draw) for draw in replicates]
        problems = [Problem(r.x, r.y, r.task.classes, r.penalized) for r in rows]
        known = population.noise if population else None
        found = [evidence for problem in problems if (evidence := problem.evidence(known))]
        inside = sum(not evidence.at_edge for evidence in found) > len(found) / 2
        estimated = float(np.median([e.noise for e in found])) if inside else None
        return DataSummary(
            freedom={
                value: float(np.mean([problem.degrees_of_freedom(value) for problem in problems]))
                for value in strengths
                if not rows[0].task.classes
            },
            evidence_strength=float(np.median([e.strength for e in found])) if inside else None,
            noise=estimated if known is None else known,
            separable=_separable(resources, experiment, problems),
            relevant=true_weights(population) != 0 if population and sparse else None,
        )


def _separable(
    resources: Resources, experiment: ResolvedExperiment, folds: Sequence[Problem]
) -> bool:
    """Whether a linear rule separates the classes in the rows that the models train on.

    A fold has fewer rows than the table, so it may be separable although the table is not.
    """
    if not all(fold.separable() for fold in folds):
        return False
    if experiment.data.train_rows is not None:
        return True  # no model of this comparison sees more rows than a fold
    whole = resources.replicate(experiment, Draw("final"))
    return Problem(whole.x, whole.y, whole.task.classes, whole.penalized).separable()


def _is_ridge(arm: Arm) -> bool:
    """Whether the arm is an L2 penalty. Under AdamW it is not, since λ is then a rate of decay."""
    return arm.regularizer.is_l2 and not arm.experiment.training.algorithm.decoupled


def _path_settings(arm: Arm, winner: Setting) -> list[Setting]:
    """The winner, then the same setting at strengths across the arm's range."""
    return [winner, *along_strength(arm, winner, PATH_POINTS)] if arm.regularizer.strength else []


def _weights(fit: Fitted) -> np.ndarray:
    """The weights as [output, feature], without the bias."""
    assert fit.weights is not None
    return fit.weights[:, :-1]


def _names(fit: Fitted) -> list[str]:
    return fit.encoder.names if fit.encoder else [f"x{at}" for at in range(_weights(fit).shape[1])]


def _path(
    arm: Arm, settings: Sequence[Setting], outcome: Outcome, drawn: Outcome, known: DataSummary
) -> WeightPath | None:
    name, truth = arm.regularizer.strength, known.relevant
    freedom = known.freedom if _is_ridge(arm) else {}
    sound = np.flatnonzero(~outcome.diverged.any(1) & ~drawn.diverged[:, 0])
    if name is None or len(sound) < 2:
        return None
    first = np.array([_weights(drawn.fitted[at, 0]) for at in sound])
    # With many classes, each feature is shown for the class that weighs it most.
    outputs = np.abs(first).sum(0).argmax(0)
    first = first[:, outputs, np.arange(first.shape[2])]
    shown = np.sort(np.argsort(-np.abs(first).mean(0), kind="stable")[:PATH_FEATURES])
    points = {}
    for at, weights in zip(sound.tolist(), first, strict=True):
        means, strength = outcome.final[at].mean(0), settings[at][name]
        precision = recall = None
        if truth is not None:
            kept = np.array([_weights(fit)[0] != 0 for fit in outcome.fitted[at]])
            hits = (kept & truth).sum()
            precision, recall = (
                hits / kept.sum() if kept.any() else None,
                hits / len(kept) / truth.sum(),
            )
        points[at] = PathPoint(
            strength=strength,
            train_loss=means[TRAIN],
            val_loss=means[HELD_OUT],
            nonzeros=means[NONZEROS],
            degrees_of_freedom=freedom.get(strength),
            weights=weights[shown].tolist(),
            precision=precision,
            recall=recall,
        )
    names = _names(drawn.fitted[0, 0])
    return WeightPath(
        features=[names[at] for at in shown],
        relevant=None if truth is None else truth[shown].tolist(),
        points=sorted(points.values(), key=lambda point: point.strength),
        at_winner=points.get(0),
    )


def _prior(
    plan: Plan, arm: Arm, winner: Setting, outcome: Outcome, known: DataSummary
) -> Prior | None:
    gaussian, laplace, noise = _is_ridge(arm), arm.regularizer.is_l1, known.noise
    variance = 1.0 if plan.design.classes else (noise or 0) ** 2
    rows, strength = plan.design.search_rows, sum(arm.regularizer.coefficients(winner))
    if not ((gaussian or laplace) and variance and strength) or outcome.diverged[0].any():
        return None
    scale = (variance / (rows * strength)) ** (0.5 if gaussian else 1)
    weights = np.concatenate([_weights(fit).ravel() for fit in outcome.fitted[0]])
    reach = float(np.abs(weights).max()) or scale
    density, edges = np.histogram(weights, 41, (-reach, reach), density=True)
    return Prior(
        family="gaussian" if gaussian else "laplace",
        scale=scale,
        noise=noise,
        edges=edges.tolist(),
        density=density.tolist(),
        evidence_strength=known.evidence_strength if gaussian else None,
    )


def _selected(folds: Sequence[Fitted]) -> dict[str, float]:
    """For each feature that any fold kept, the share of folds that did."""
    counts = Counter(name for fold in folds for name in fold.selected)
    return {name: count / len(folds) for name, count in counts.most_common()}


def coefficients(fit: Fitted, classes: Sequence[str]) -> list[Coefficient]:
    """A linear model's coefficients, in the data's own units."""
    assert fit.encoder is not None and fit.weights is not None
    weights = np.where(fit.encoder.constant, 0, _weights(fit) / fit.encoder.scale)
    intercepts = fit.weights[:, -1] + fit.y_shift - weights @ fit.encoder.mean
    labels: Sequence[str | None] = classes if len(classes) > 2 else [None]
    return [
        Coefficient(feature=name, label=label, weight=weight, standardized=weight * scale)
        for label, intercept, row in zip(labels, intercepts, weights, strict=True)
        for name, weight, scale in zip(
            [INTERCEPT, *fit.encoder.names], [intercept, *row], [0, *fit.encoder.scale], strict=True
        )
    ]
