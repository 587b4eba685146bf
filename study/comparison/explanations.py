"""Why a linear model's winner won: its weights along the strength, and what its λ means."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from study.config.data import SyntheticData
from study.config.experiment import Experiment
from study.data.replicate import Draw, draws
from study.data.synthetic import true_weights
from study.engine.requests import Request
from study.engine.resources import Resources
from study.records import Coefficient, PathPoint, Prior, WeightPath
from study.regularizers import REGULARIZERS, Axis, Setting
from study.search.designs import grid
from study.search.rounds import Candidate
from study.solvers.exact import Problem
from study.training.outcome import HELD_OUT, NONZEROS, TRAIN, Fitted, Outcome

PATH_POINTS = 24
PATH_FEATURES = 40
_PATH_CELLS = 2**20
INTERCEPT = "(intercept)"


@dataclass(frozen=True)
class DataSummary:
    """What the search's training sets say without any training."""

    freedom: dict[float, float]  # ridge's degrees of freedom at each λ
    evidence_strength: float | None
    noise: float | None
    separable: bool


def path_draws(candidate: Candidate) -> tuple[Draw, ...]:
    """The search's replicates, or on large data the first few of them."""
    most = max(1, _PATH_CELLS // candidate.size.cells)
    return draws("search", min(candidate.experiment.search.replicates or 1, most))


def spectrum(
    resources: Resources,
    experiment: Experiment,
    replicates: Sequence[Draw],
    strengths: Sequence[float],
) -> DataSummary:
    with threadpool_limits(1):
        rows = [resources.replicate(experiment, draw) for draw in replicates]
        problems = [Problem(r.x, r.y, r.classes, r.penalized) for r in rows]
        known = experiment.data.noise if isinstance(experiment.data, SyntheticData) else None
        found = [evidence for problem in problems if (evidence := problem.evidence(known))]
        inside = sum(not evidence.at_edge for evidence in found) > len(found) / 2
        strength = float(np.median([e.strength for e in found])) if inside else None
        noise = float(np.median([e.noise for e in found])) if inside else None
        freedom = {
            value: float(np.mean([problem.degrees_of_freedom(value) for problem in problems]))
            for value in strengths
            if not rows[0].classes
        }
        return DataSummary(
            freedom, strength, noise, any(problem.separable() for problem in problems)
        )


def is_ridge(candidate: Candidate) -> bool:
    """AdamW's λ is a decay rate, not a penalty."""
    optimizer = candidate.experiment.training.optimizer
    return REGULARIZERS[candidate.arm].only_decays and optimizer != "adamw"


def path_request(candidate: Candidate, winner: Setting) -> Request | None:
    """The winner, then the same setting at strengths across the arm's range."""
    if (name := REGULARIZERS[candidate.arm].strength) is None:
        return None
    space = {key: Axis(value, value) for key, value in winner.items()} | {
        name: candidate.space[name]
    }
    others = [setting for setting in grid(space, PATH_POINTS) if setting != winner]
    return candidate.request([winner, *others], path_draws(candidate), "weights")


def _weights(detail: Fitted) -> np.ndarray:
    """[output, feature], without the bias."""
    assert detail.weights is not None
    return detail.weights[:, :-1]


def _names(detail: Fitted) -> list[str]:
    return (
        detail.encoder.names
        if detail.encoder
        else [f"x{at}" for at in range(_weights(detail).shape[1])]
    )


def path(request: Request, outcome: Outcome, freedom: dict[float, float]) -> WeightPath | None:
    name, data = REGULARIZERS[request.arm].strength, request.experiment.data
    sound = np.flatnonzero(~outcome.diverged.any(1))
    if name is None or len(sound) < 2:
        return None
    first = np.array([_weights(outcome.details[at, 0]) for at in sound])
    # With many classes, each feature is shown for the class that weighs it most.
    outputs = np.abs(first).sum(0).argmax(0)
    first = first[:, outputs, np.arange(first.shape[2])]
    is_sparse = isinstance(data, SyntheticData) and 0 < (data.nonzero or 0) < data.features
    truth = true_weights(data) != 0 if isinstance(data, SyntheticData) and is_sparse else None
    shown = np.sort(np.argsort(-np.abs(first).mean(0), kind="stable")[:PATH_FEATURES])
    points = {}
    for at, weights in zip(sound.tolist(), first, strict=True):
        means, strength = outcome.final[at].mean(0), request.settings[at][name]
        precision = recall = None
        if truth is not None:
            kept = np.array([_weights(detail)[0] != 0 for detail in outcome.details[at]])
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
    names = _names(outcome.details[0, 0])
    return WeightPath(
        features=[names[at] for at in shown],
        relevant=None if truth is None else truth[shown].tolist(),
        points=sorted(points.values(), key=lambda point: point.strength),
        at_winner=points.get(0),
    )


def prior(
    candidate: Candidate,
    request: Request,
    outcome: Outcome,
    known: DataSummary,
    rows: int,
    classes: int,
) -> Prior | None:
    """`rows` is the n at which the search chose λ."""
    regularizer, data = REGULARIZERS[candidate.arm], candidate.experiment.data
    gaussian = is_ridge(candidate)
    laplace = regularizer.threshold is not None and regularizer.decay is None
    noise = data.noise if isinstance(data, SyntheticData) else known.noise
    variance = 1.0 if classes else (noise or 0) ** 2
    strength = request.settings[0].get("lambda")
    if not ((gaussian or laplace) and variance and strength) or outcome.diverged[0].any():
        return None
    scale = (variance / (rows * strength)) ** (0.5 if gaussian else 1)
    weights = np.concatenate([_weights(detail).ravel() for detail in outcome.details[0]])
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


def selected(folds: Sequence[Fitted]) -> dict[str, float]:
    """For each feature that any fold kept, the share of folds that did."""
    counts = Counter(
        name
        for fold in folds
        for name, kept in zip(_names(fold), np.count_nonzero(_weights(fold), axis=0), strict=True)
        if kept
    )
    return {name: count / len(folds) for name, count in counts.most_common()}


def coefficients(fit: Fitted, classes: Sequence[str]) -> list[Coefficient]:
    """In the data's own units."""
    assert fit.encoder is not None and fit.weights is not None
    weights = np.where(fit.encoder.constant, 0, _weights(fit) / fit.encoder.scale)
    intercepts = fit.weights[:, -1] + fit.y_shift - weights @ fit.encoder.mean
    labels: Sequence[str | None] = classes if len(classes) > 2 else [None]
    return [
        Coefficient(feature=name, label=label, weight=weight)
        for label, intercept, row in zip(labels, intercepts, weights, strict=True)
        for name, weight in zip([INTERCEPT, *fit.encoder.names], [intercept, *row], strict=True)
    ]
