"""Scores chosen settings on data that took no part in choosing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from study.comparison.intervals import Sample, deviations
from study.comparison.plan import Plan
from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.requests import MEAN_PREDICTOR, Request
from study.records import Band, Curves, Risk, Score
from study.regularizers import CONTROL, Setting
from study.search.rounds import Candidate
from study.training.outcome import (
    HELD_OUT,
    L1_NORM,
    NONZEROS,
    NORM,
    TRAIN,
    Fitted,
    Outcome,
    checkpoints,
    joined,
)


@dataclass(frozen=True)
class Choice:
    """A candidate's setting: the search's on all rows, and where folds are nested, each fold's."""

    candidate: Candidate
    setting: Setting
    in_folds: Sequence[Setting] = ()


@dataclass(frozen=True)
class Confirmed:
    score: Score
    test_loss: Sample
    gap: Sample
    details: list[Fitted]


def confirm(engine: Engine, plan: Plan, choices: Mapping[str, Choice]) -> dict[str, Confirmed]:
    replicates = draws("confirm", plan.experiment.confirm.replicates)

    def requests(choice: Choice) -> list[Request]:
        if not choice.in_folds:
            return [choice.candidate.request([choice.setting], replicates, "all")]
        pairs = zip(choice.in_folds, replicates, strict=True)
        return [choice.candidate.request([setting], [draw], "all") for setting, draw in pairs]

    asked = {name: requests(choice) for name, choice in choices.items()}
    outcomes = iter(engine.train([request for own in asked.values() for request in own]))
    results = {
        name: _confirmed(plan, choices[name], joined([next(outcomes) for _ in own], 1))
        for name, own in asked.items()
    }
    if MEAN_PREDICTOR in results and not plan.design.classes:
        spread = results[MEAN_PREDICTOR].score.test_loss.mean
        for result in results.values():
            loss = result.score.test_loss.mean
            result.score.quality = {
                "rmse": (2 * loss) ** 0.5,
                "r2": 1 - loss / spread if spread else 0,
            }
    return results


def _capped(values: np.ndarray, diverged: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """A diverged replicate is never dropped. It scores the loss that marks divergence."""
    return np.where(diverged, np.fmin(values, ceiling), values)


def _row_deviations(details: Sequence[Fitted], diverged: np.ndarray) -> list[np.ndarray]:
    """For training and held-out rows, averaged over the seeds that have a loss for each block."""
    parts = np.array([0, 1])[: len(details[0].blocks)]
    result = []
    for part in parts:
        blocks = np.array([detail.blocks[part] for detail in details])
        losses = np.where(diverged[:, None], 0, blocks[..., 0]).mean(0)
        result.append(deviations(losses, blocks[0, :, 1]))
    return result


def _confirmed(plan: Plan, choice: Choice, outcome: Outcome) -> Confirmed:
    design, training = plan.design, choice.candidate.experiment.training
    final, diverged, details = outcome.final[0], outcome.diverged[0], list(outcome.details[0])
    # A cap on the training rows does not make the folds overlap more.
    others = (
        design.train_rows if design.folds == "forward" else design.final_rows - design.test_rows
    )
    overlap = design.test_rows / others if design.scheme == "nested" else 0.0
    rows = _row_deviations(details, diverged)

    def loss(part: int) -> Sample:
        own = tuple(values * (at == part) for at, values in enumerate(rows))
        return Sample(
            np.where(diverged, outcome.ceiling[0], final[:, part]), overlap, own, not training.exact
        )

    def band(part: int) -> Band:
        curves = _capped(
            outcome.curves[0, :, :, part], diverged[:, None], outcome.ceiling[0, :, None]
        )
        curves = np.where(np.isfinite(curves), curves, np.nanmax(curves[np.isfinite(curves)]))
        low, high = np.quantile(curves, [0.1, 0.9], axis=0)
        return Band(mean=curves.mean(0).tolist(), low=low.tolist(), high=high.tolist())

    train, test = loss(TRAIN), loss(HELD_OUT)
    # Diverged weights have no size worth averaging.
    sound = final[~diverged] if not diverged.all() else np.zeros_like(final[:1])
    risks = [
        d.risk.model_dump() for d, bad in zip(details, diverged, strict=True) if d.risk and not bad
    ]
    score = Score(
        params=({"lambda": 0.0} if choice.candidate.arm == CONTROL else {}) | choice.setting,
        train_loss=train.size(),
        test_loss=test.size(),
        gap=(test - train).estimate(),
        weight_norm=Sample(sound[:, NORM], overlap).size(),
        median_test_loss=float(np.median(test.values)),
        norm_range=tuple(np.quantile(sound[:, NORM], [0.005, 0.995])),
        l1_norm=sound[:, L1_NORM].mean(),
        nonzeros=sound[:, NONZEROS].mean(),
        diverged=int(diverged.sum()),
        quality=_means([detail.quality for detail in details]),
        curves=None
        if training.exact
        else Curves(
            epochs=checkpoints(training.epochs), train_loss=band(TRAIN), test_loss=band(HELD_OUT)
        ),
        risk=Risk(**_means(risks)) if risks else None,
    )
    return Confirmed(score, test, test - train, details)


def _means(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
