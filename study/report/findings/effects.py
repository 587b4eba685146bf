"""One comparison in words: its size and its answer."""

from study.records import Change, Comparison
from study.records.measure import Measure
from study.report.wording import (
    EFFECTS,
    ends,
    measured_pair,
    number,
    percent,
    relative,
    signed_mean,
)

# An estimate is said to lean one way only if it lies at least this share of its interval's reach
# away from zero. That is about half a standard error.
_LEAST_LEAN = 0.25


def contrast(measure: Measure, after: float, before: float, other: str) -> str:
    """Such as "7% lower than without it (0.93 against 1)", for two errors."""
    first, second = measured_pair(measure, after, before)
    if first == second:
        return f"the same as {other} ({first})"
    if measure.is_share or not measure.has_zero:  # a ratio would mean nothing
        return f"{first}, against {second} {other}"
    return f"{relative(after, before)} than {other} ({first} against {second})"


def effect(change: Change) -> str:
    """What follows an arm's name, such as "helps"."""
    if not ends(change.estimate):
        return "cannot be judged"
    if change.answer == "undecided" and (side := leaning(change)):
        return f"{EFFECTS['undecided']}, which leans towards {side}"
    return EFFECTS[change.answer]


def leaning(change: Change) -> str:
    """The word "helping" or "hurting". It is empty if the estimate is too close to zero to say."""
    mean = change.estimate.mean
    end = change.estimate.high if mean < 0 else change.estimate.low
    if end is None or abs(mean) <= _LEAST_LEAN * abs(end - mean):
        return ""
    return "helping" if mean < 0 else "hurting"


def amount(measure: Measure, change: Change) -> str:
    """The change with its interval, in the metric's own direction."""
    estimate, adjusted = map(measure.shown_change, (change.estimate, change.adjusted))
    if estimate.low is None or estimate.high is None:
        return f"a change of {signed_mean(estimate)} (there is too little data for an interval)"
    margin, text = change.margin or 0, f"95% interval {ends(estimate)}"
    looks_clear = estimate.high < -margin or estimate.low > margin
    looks_small = max(-estimate.low, estimate.high) < margin
    is_open = change.answer in ("undecided", "no_clear_effect")
    if is_open and (looks_clear or looks_small) and ends(adjusted) != ends(estimate):
        text += f", but {ends(adjusted)} allowing for the number of arms"
    return f"a change of {signed_mean(estimate)} ({text})"


def margin_rule(comparison: Comparison, change: Change) -> str:
    """How the verdicts follow from the intervals."""
    measure = comparison.measure
    if change.margin is None:
        return (
            "An arm helps if its whole interval lies below zero. This study was stored by version "
            "0.1.0, which widened the intervals of trained models and of folds by 1% of the loss."
        )
    if measure.is_share:
        base = f"1 minus the better {measure.label}"
    elif measure.has_zero:
        base = f"the lower test {measure.label}"
    else:
        base = f"the standard deviation of the {measure.label} between test rows"
    floor = ", or rounding error if that is larger" * change.is_rounding
    return (
        f"The margin, the smallest change that matters, is "
        f"{percent(comparison.experiment.confirm.margin)} of {base}{floor} (confirm.margin): here "
        f"about {number(change.margin)}. An arm helps or hurts if its whole interval lies beyond "
        "the margin. Its effect is too small to matter if its 90% interval lies within the "
        "margin, and otherwise it is undecided."
    )
