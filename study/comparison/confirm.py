"""Scores chosen settings on data that took no part in choosing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from study.comparison.intervals import Sample, deviations
from study.comparison.plan import Plan
from study.data.replicate import draws
from study.data.schemes import SCHEMES
from study.engine.engine import Engine
from study.engine.requests import MEAN_PREDICTOR, Request
from study.records import Band, Curves, Risk, Score
from study.regularizers.base import Setting
from study.search.arms import Arm
from study.training.outcome import (
    HELD_OUT,
    L1_NORM,
    NONZEROS,
    NORM,
    TRAIN,
    Fitted,
    Outcome,
    joined,
)


@dataclass(frozen=True)
class Choice:
    """An arm's setting: the search's on all rows, and where folds are nested, each fold's."""

    arm: Arm
    setting: Setting
    in_folds: Sequence[Setting] = ()


@dataclass(frozen=True)
class Confirmed:
    score: Score
    test_loss: Sample
    gap: Sample
    fits: list[Fitted]


def confirm(engine: Engine, plan: Plan, choices: Mapping[str, Choice]) -> dict[str, Confirmed]:
    replicates = draws("confirm", plan.experiment.confirm.replicates)

    def requests(choice: Choice) -> list[Request]:
        if not choice.in_folds:
            return [choice.arm.request([choice.setting], replicates, "scores")]
        pairs = zip(choice.in_folds, replicates, strict=True)
        return [choice.arm.request([setting], [draw], "scores") for setting, draw in pairs]

    asked = {name: requests(choice) for name, choice in choices.items()}
    outcomes = iter(engine.fit([request for own in asked.values() for request in own]))
    results = {
        name: _confirmed(plan, choices[name], joined([next(outcomes) for _ in own], 1))
        for name, own in asked.items()
    }
    if MEAN_PREDICTOR in results:
        baseline = results[MEAN_PREDICTOR].score.test_loss.mean
        for score in (result.score for result in results.values()):
            score.quality |= plan.task.quality_from_losses(score.test_loss.mean, baseline)
    return results


def _capped(values: np.ndarray, diverged: np.ndarray, ceiling: np.ndarray) -> np.ndarray:
    """A diverged replicate is never dropped. It scores the loss that marks divergence."""
    return np.where(diverged, np.fmin(values, ceiling), values)


def _row_deviations(fits: Sequence[Fitted], diverged: np.ndarray) -> list[np.ndarray]:
    """For training and held-out rows, averaged over the seeds that have a loss for each block."""
    parts = np.array([0, 1])[: len(fits[0].blocks)]
    result = []
    for part in parts:
        blocks = np.array([fit.blocks[part] for fit in fits])
        losses = np.where(diverged[:, None], 0, blocks[..., 0]).mean(0)
        result.append(deviations(losses, blocks[0, :, 1]))
    return result


def _confirmed(plan: Plan, choice: Choice, outcome: Outcome) -> Confirmed:
    design, fitter = plan.design, choice.arm.fitter
    final, diverged, fits = outcome.final[0], outcome.diverged[0], list(outcome.fitted[0])
    # A cap on the training rows does not make the folds overlap more.
    others = (
        design.train_rows if design.folds == "forward" else design.final_rows - design.test_rows
    )
    overlap = design.test_rows / others if SCHEMES[design.scheme].repeats_search else 0.0
    rows = _row_deviations(fits, diverged)

    def loss(part: int) -> Sample:
        own = tuple(values * (at == part) for at, values in enumerate(rows))
        return Sample(
            np.where(diverged, outcome.ceiling[0], final[:, part]),
            overlap,
            own,
            not fitter.converges,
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
        d.risk.model_dump() for d, bad in zip(fits, diverged, strict=True) if d.risk and not bad
    ]
    implied = {} if choice.arm.name == MEAN_PREDICTOR else choice.arm.regularizer.implied
    score = Score(
        params=implied | choice.setting,
        train_loss=train.size(),
        test_loss=test.size(),
        gap=(test - train).estimate(),
        weight_norm=Sample(sound[:, NORM], overlap).size(),
        median_test_loss=float(np.median(test.values)),
        norm_range=tuple(np.quantile(sound[:, NORM], [0.005, 0.995])),
        l1_norm=sound[:, L1_NORM].mean(),
        nonzeros=sound[:, NONZEROS].mean(),
        diverged=int(diverged.sum()),
        quality=_means([fit.quality for fit in fits]),
        curves=None
        if fitter.converges
        else Curves(epochs=fitter.epochs, train_loss=band(TRAIN), test_loss=band(HELD_OUT)),
        risk=Risk(**_means(risks)) if risks else None,
    )
    return Confirmed(score, test, test - train, fits)


def _means(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
