"""`summary.json`: the confirmed figures, for programs."""

import math
from typing import Any

from study.records import ArmResult, Change, Record, Score
from study.records.measure import Measure
from study.regularizers import strength_named
from study.regularizers.base import Setting
from study.report.findings.cautions import cautions
from study.tasks.metrics import ACCURACY


def summary(record: Record) -> dict[str, Any]:
    main, measure = record.main, record.main.measure
    content: dict[str, Any] = {
        "format": record.format,
        "run_id": record.run_id,
        "model_uri": record.model_uri,
        "question": record.experiment.question,
        "metric": measure.name,
        "recommended": main.recommended,
        "best": main.best,
        "cautions": [str(caution) for caution in cautions(record)],
        "arms": {name: _arm(measure, arm) for name, arm in main.arms.items()},
        "references": {name: _score(measure, score) for name, score in main.references.items()},
        "overall": {
            "test_loss": main.overall.model_dump(),
            "metric": measure.shown_estimate(main.overall_error).model_dump(),
            **_mean(measure, main.overall_against_mean),
        },
        "design": main.design.model_dump(),
    }
    content |= main.model_dump(include={"gain": True, "decay": {"arm", "memory"}})
    if vary := record.experiment.vary:
        content["sweep"] = {"setting": vary.setting, "value": main.value}
    return {key: _finite(value) for key, value in content.items()}


def _params(params: Setting) -> Setting:
    return {
        key: round(value) if strength_named(key).whole and math.isfinite(value) else value
        for key, value in params.items()
    }


def _score(measure: Measure, score: Score) -> dict[str, Any]:
    left_out = {"params", "curves", "metric_error", *["risk"] * (score.risk is None)}
    return {
        "params": _params(score.params),
        "metric": measure.shown_estimate(score.error).model_dump(),
        **score.model_dump(exclude=left_out),
    }


def _arm(measure: Measure, arm: ArmResult) -> dict[str, Any]:
    content = {**_score(measure, arm.score), "trial": arm.winner, "rank": arm.rank}
    if change := arm.against_control:
        of_loss = arm.loss_change or change
        content |= _verdict(measure, change) | {
            "test_loss_change": of_loss.estimate.model_dump(),
            "adjusted_test_loss_change": of_loss.adjusted.model_dump(),
            "median_test_loss_change": of_loss.median,
            "win_rate": change.win_rate,
        }
    if arm.gap_change:
        content["gap_change"] = arm.gap_change.model_dump()
    if own := arm.by_accuracy:
        accuracy = Measure(ACCURACY)
        content["by_accuracy"] = {
            "trial": own.trial,
            "params": _params(own.params),
            "metric": accuracy.shown_estimate(own.error).model_dump(),
            **(_verdict(accuracy, own.against_control) if own.against_control else {}),
        }
    if change := arm.against_best_part:
        content["against_best_part"] = {"arm": arm.best_part, **_verdict(measure, change)}
    return content | _mean(measure, arm.against_mean)


def _verdict(measure: Measure, change: Change) -> dict[str, Any]:
    return {
        "metric_change": measure.shown_change(change.estimate).model_dump(),
        "verdict": change.verdict,
        "negligible": change.negligible,
        "margin": change.margin,
        **({"shortfall": change.shortfall.model_dump()} if change.shortfall else {}),
    }


def _mean(measure: Measure, change: Change | None) -> dict[str, Any]:
    if change is None:
        return {}
    return {
        "against_mean": measure.shown_change(change.estimate).model_dump(),
        "beats_mean": change.verdict == "helps",
    }


def _finite(value: Any) -> Any:
    """Strict JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
