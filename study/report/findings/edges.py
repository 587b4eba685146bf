"""What each arm searched, and the winners that ended at the edge of their range."""

from collections.abc import Iterator
from dataclasses import dataclass

from study.data.schemes import SCHEMES
from study.records import ArmResult, Comparison, Record, Trial
from study.regularizers import CONTROL, strength_named
from study.regularizers.base import Axis
from study.search.edges import pressed, widened


@dataclass(frozen=True)
class Edge:
    arm: str
    key: str
    upper: bool
    wider: str  # the setting that extends the range


def trial(arm: ArmResult, number: int) -> Trial:
    return next(each for each in arm.trials if each.number == number)


def winner_norms(comparison: Comparison, name: str) -> tuple[float | None, float | None]:
    """The winner's ‖w‖₂ and ‖w‖₁.

    In nested folds each fold chooses its own λ, so there the norms come from the search on all
    rows.
    """
    arm = comparison.arms[name]
    if SCHEMES[comparison.design.scheme].repeats_search:
        return trial(arm, arm.winner).weight_norm, trial(arm, arm.winner).l1_norm
    return arm.score.weight_norm.mean, arm.score.l1_norm


def searched(arm: ArmResult) -> dict[str, Axis]:
    """The axes along which the arm's trials differ."""
    return {
        key: axis
        for key, axis in arm.space.items()
        if len({each.setting[key] for each in arm.trials}) > 1
    }


def side_by_side(record: Record) -> bool:
    """Whether the study is a sweep of given runs, few enough to show each one."""
    arms = [arm for each in record.comparisons for arm in each.arms.values()]
    return len(record.comparisons) > 1 and len(arms) <= 12 and not any(map(searched, arms))


def edges(comparison: Comparison) -> Iterator[Edge]:
    """The winners that lie at the edge of a range.

    That range was either set by the user, or has extended itself as often as it may.
    """
    control, epochs = comparison.arms.get(CONTROL), comparison.experiment.training.epochs
    for name, arm in comparison.arms.items():
        if arm.against_control and arm.against_control.is_rounding:
            continue
        for key, upper in pressed(
            comparison.experiment.regularizer(name),
            arm.space,
            arm.trials,
            trial(arm, arm.winner),
            comparison.measure,
            trial(control, control.winner) if control else None,
        ):
            limits = strength_named(key).widest(comparison.design.weights, epochs)
            is_too_fast = key == "lr" and upper and arm.score.diverged
            if not is_too_fast and (wider := widened(arm.space[key], limits, upper, 10)):
                option = f"{_option(comparison, name, key)}=[{wider.low:.4g},{wider.high:.4g}]"
                yield Edge(name, key, upper, option)


def _option(comparison: Comparison, arm: str, key: str) -> str:
    shared = sum(key in each.space for each in comparison.arms.values()) > 1
    own = key in comparison.experiment.search.arm_ranges.get(arm, {})
    return f"search.arm_ranges.{arm}.{key}" if shared or own else f"search.ranges.{key}"
