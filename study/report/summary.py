"""`summary.json`: the confirmed figures, for programs."""

import math
from typing import Any

from study.records import FORMAT, ArmResult, Change, Record, Score
from study.regularizers import strength_named


def summary(record: Record) -> dict[str, Any]:
    main = record.main
    content: dict[str, Any] = {
        "format": FORMAT,
        "run_id": record.run_id,
        "model_uri": record.model_uri,
        "question": record.experiment.question,
        "best": main.best,
        "arms": {name: _arm(arm) for name, arm in main.arms.items()},
        "references": {name: _score(score) for name, score in main.references.items()},
        "overall": {"test_loss": main.overall.model_dump(), **_mean(main.overall_against_mean)},
        "design": main.design.model_dump(),
    }
    if vary := record.experiment.vary:
        content["sweep"] = {"setting": vary.setting, "value": main.value}
    return {key: _finite(value) for key, value in content.items()}


def _score(score: Score) -> dict[str, Any]:
    params = {
        key: round(value) if strength_named(key).whole and math.isfinite(value) else value
        for key, value in score.params.items()
    }
    left_out = {"params", "curves"} if score.risk else {"params", "curves", "risk"}
    return {"params": params, **score.model_dump(exclude=left_out)}


def _arm(arm: ArmResult) -> dict[str, Any]:
    content = {**_score(arm.score), "trial": arm.winner, "rank": arm.rank}
    if change := arm.against_control:
        content |= {
            "test_loss_change": change.estimate.model_dump(),
            "adjusted_test_loss_change": change.adjusted.model_dump(),
            "median_test_loss_change": change.median,
            "win_rate": change.win_rate,
            "verdict": change.verdict,
        }
    if arm.gap_change:
        content["gap_change"] = arm.gap_change.model_dump()
    return content | _mean(arm.against_mean)


def _mean(change: Change | None) -> dict[str, Any]:
    if change is None:
        return {}
    return {
        "against_mean": change.estimate.model_dump(),
        "beats_mean": change.verdict == "helps",
    }


def _finite(value: Any) -> Any:
    """Strict JSON has no NaN and no infinity."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
