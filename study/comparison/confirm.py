"""Scores chosen settings on data that took no part in choosing them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from study.comparison.intervals import Sample
from study.comparison.plan import Plan
from study.comparison.samples import Samples
from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.requests import MEAN_PREDICTOR, Request
from study.errors import BadInput
from study.records.scores import Band, Curves, Risk, Score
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
    error_column,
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
    errors: dict[str, Sample]  # on the test rows, by each metric that trials are scored by
    error: Sample  # what the verdict goes by
    outcome: Outcome

    @property
    def fits(self) -> list[Fitted]:
        return list(self.outcome.fitted[0])


def confirm(engine: Engine, plan: Plan, choices: Mapping[str, Choice]) -> dict[str, Confirmed]:
    """Equal choices are fitted once."""
    replicates = draws("confirm", plan.experiment.confirm.replicates)

    def requests(choice: Choice) -> list[Request]:
        if not choice.in_folds:
            return [choice.arm.request([choice.setting], replicates, "scores")]
        pairs = zip(choice.in_folds, replicates, strict=True)
        return [choice.arm.request([setting], [draw], "scores") for setting, draw in pairs]

    first = {name: next(n for n in choices if choices[n] == own) for name, own in choices.items()}
    asked = {name: requests(choices[name]) for name in first.values()}
    outcomes = iter(engine.fit([request for own in asked.values() for request in own]))
    results = {
        name: _confirmed(plan, choices[name], joined([next(outcomes) for _ in own], 1))
        for name, own in asked.items()
    }
    return {name: results[first[name]] for name in choices}


def _band(curves: np.ndarray) -> Band:
    """`curves` is [replicate, checkpoint]. Where one has no value, the highest stands in."""
    finite = np.isfinite(curves)
    curves = np.where(finite, curves, curves[finite].max() if finite.any() else 0)
    low, high = np.quantile(curves, [0.1, 0.9], axis=0)
    return Band(mean=curves.mean(0).tolist(), low=low.tolist(), high=high.tolist())


def _curves(arm: Arm, outcome: Outcome) -> Curves | None:
    if arm.fitter.converges:
        return None
    curves, ceiling = outcome.curves[0], outcome.ceiling[0, :, None]
    train, test = (
        _band(np.where(outcome.diverged.T, np.fmin(curves[..., part], ceiling), curves[..., part]))
        for part in (TRAIN, HELD_OUT)
    )
    result = Curves(epochs=arm.fitter.epochs, train_loss=train, test_loss=test)
    if arm.measure.metric:
        result.train_metric, result.test_metric = (
            _band(arm.measure.shown(curves[..., error_column(0, part)]))
            for part in (TRAIN, HELD_OUT)
        )
    return result


def _confirmed(plan: Plan, choice: Choice, outcome: Outcome) -> Confirmed:
    arm, samples = choice.arm, Samples(plan.design, outcome)
    final, diverged, fits = outcome.final[0], outcome.diverged[0], list(outcome.fitted[0])
    train, test, errors = samples.loss(TRAIN), samples.loss(HELD_OUT), samples.errors(arm.metrics)
    judged = arm.measure.metric
    if judged and judged.name not in errors:
        raise BadInput(
            f"search.metric: the {judged.label} is not defined on the test rows. Choose another "
            "metric, or give test rows that it can score."
        )
    # Diverged weights have no size worth averaging.
    sound = final[~diverged] if not diverged.all() else np.zeros_like(final[:1])
    risks = [
        d.risk.model_dump() for d, bad in zip(fits, diverged, strict=True) if d.risk and not bad
    ]
    implied = {} if arm.name == MEAN_PREDICTOR else arm.regularizer.implied
    score = Score(
        params=implied | choice.setting,
        train_loss=train.size(),
        test_loss=test.size(),
        gap=(test - train).estimate(),
        weight_norm=Sample(sound[:, NORM], samples.overlap).size(),
        median_test_loss=float(np.median(test.values)),
        norm_range=tuple(np.quantile(sound[:, NORM], [0.005, 0.995])),
        l1_norm=sound[:, L1_NORM].mean(),
        nonzeros=sound[:, NONZEROS].mean(),
        diverged=int(diverged.sum()),
        quality=_means([fit.quality for fit in fits]),
        curves=_curves(arm, outcome),
        risk=Risk(**_means(risks)) if risks else None,
        metric_error=errors[judged.name].size() if judged else None,
    )
    error = errors[judged.name] if judged else test
    return Confirmed(score, test, test - train, errors, error, outcome)


def _means(rows: Sequence[Mapping[str, float]]) -> dict[str, float]:
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: float(np.mean([row[name] for row in rows if name in row])) for name in names}
