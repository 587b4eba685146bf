"""The few figures of a study that are worth comparing across studies. `summary.json` has all."""

from collections.abc import Iterator

from study.engine.requests import MEAN_PREDICTOR
from study.records import Comparison

MOST_METRICS = 30


def model_scores(comparison: Comparison) -> dict[str, float]:
    """What to expect of the logged model on new data, as the report's answer gives it."""
    measure, loss = comparison.measure, comparison.overall.mean
    scores = {"test_loss": loss}
    if (rmse := comparison.task.quality_from_losses(loss, 0).get("rmse")) is not None:
        scores["test_rmse"] = rmse
    if error := comparison.overall_errors.get("accuracy"):
        scores["test_accuracy"] = 1 - error.mean
    if measure.metric:
        scores[f"test_{measure.metric.name}"] = measure.shown(comparison.overall_error.mean)
    return scores


def arm_metrics(comparison: Comparison) -> dict[str, float]:
    """Such as `l2.test_loss`. With many arms, the less important kinds are left out for all."""
    groups, room = _groups(comparison), MOST_METRICS - len(model_scores(comparison))
    chosen = next(groups)
    for group in groups:
        if len(chosen) + len(group) <= room:
            chosen |= group
    return chosen


def _groups(comparison: Comparison) -> Iterator[dict[str, float]]:
    """One kind of figure at a time, the most important first."""
    measure, arms = comparison.measure, comparison.arms.items()
    yield {f"{name}.test_loss": arm.score.test_loss.mean for name, arm in arms}
    if measure.metric:
        yield {f"{name}.metric": measure.shown(arm.score.error.mean) for name, arm in arms}
    if guess := comparison.references.get(MEAN_PREDICTOR):
        yield {f"{MEAN_PREDICTOR}.test_loss": guess.test_loss.mean}
    change = "metric_change" if measure.metric else "test_loss_change"
    yield {
        f"{name}.{change}": measure.shown_change(arm.against_control.estimate).mean
        for name, arm in arms
        if arm.against_control
    }
    tuned = [(name, key, arm.score.params[key]) for name, arm in arms for key in arm.space]
    yield {f"{name}.{key}": value for name, key, value in tuned if key != "lr"}
    yield {f"{name}.{key}": value for name, key, value in tuned if key == "lr"}
    yield {f"{name}.gap": arm.score.gap.mean for name, arm in arms}
