"""One comparison in words: its size, its answer, and what would settle it."""

import math

from study.data.schemes import SCHEMES
from study.records import Change, Comparison
from study.records.measure import Measure
from study.records.scores import MOST_FACTOR
from study.report.wording import EFFECTS, count, ends, measured, number, percent, relative, signed


def contrast(measure: Measure, after: float, before: float, other: str) -> str:
    """Such as "7% lower than without it (0.93 against 1)", for two errors."""
    first, second = measured(measure, after), measured(measure, before)
    if first == second and after != before and not measure.has_zero:
        first, second = (f"{value:.7g}".replace("-", "−") for value in (after, before))
    if measure.is_share or not measure.has_zero:  # a ratio would mean nothing
        return f"{first}, against {second} {other}"
    size = "the same as" if after == before else f"{relative(after, before)} than"
    return f"{size} {other} ({first} against {second})"


def effect(change: Change) -> str:
    """What follows an arm's name, such as "helps"."""
    if not ends(change.estimate):
        return "cannot be judged"
    if change.answer == "undecided" and change.estimate.mean:
        return f"{EFFECTS['undecided']}, which leans towards {leaning(change)}"
    return EFFECTS[change.answer]


def leaning(change: Change) -> str:
    return "helping" if change.estimate.mean < 0 else "hurting"


def amount(measure: Measure, change: Change) -> str:
    """The change with its interval, in the metric's own direction."""
    estimate, adjusted = map(measure.shown_change, (change.estimate, change.adjusted))
    if estimate.low is None or estimate.high is None:
        return f"a change of {signed(estimate.mean)} (there is too little data for an interval)"
    margin, text = change.margin or 0, f"95% interval {ends(estimate)}"
    looks_clear = estimate.high < -margin or estimate.low > margin
    looks_small = max(-estimate.low, estimate.high) < margin
    if change.answer in ("undecided", "no_clear_effect") and (looks_clear or looks_small):
        text += f", but {ends(adjusted)} allowing for the number of arms"
    return f"a change of {signed(estimate.mean)} ({text})"


def remedy(comparison: Comparison, change: Change) -> str | None:
    """Such as "about 300 more rows", for an undecided change."""
    if (shortfall := change.shortfall) is None:
        return None
    design, scheme = comparison.design, SCHEMES[comparison.design.scheme]
    if shortfall.of == "replicates":
        have = comparison.experiment.confirm.replicates
        unit = "seed" if scheme.shares_rows else scheme.replicate
    elif scheme.shares_rows:
        have, unit = design.test_rows, "test row"
    else:
        have, unit = design.final_rows, "row"
    if shortfall.factor >= MOST_FACTOR:
        return f"over {MOST_FACTOR:.0f} times as many {unit}s"
    more = math.ceil(float(f"{have * (shortfall.factor - 1):.2g}"))
    return f"about {count(max(more, 1), f'more {unit}')}"


def settling(comparison: Comparison, change: Change) -> str:
    """A sentence about an undecided change, and nothing about any other."""
    if change.answer == "undecided" and not ends(change.estimate):
        return "An interval needs more replicates (confirm.replicates), or more test rows."
    if not (needed := remedy(comparison, change)):
        return ""
    by_replicates = change.shortfall and change.shortfall.of == "replicates"
    how = " (confirm.replicates)" if by_replicates else ""
    return f"If the estimate holds, it takes {needed}{how} to settle that."


def margin_rule(comparison: Comparison, change: Change) -> str:
    """How the verdicts follow from the intervals."""
    measure = comparison.measure
    if change.margin is None:
        return (
            "An arm helps if its whole interval lies below zero. This study was stored by version "
            "0.1.0, which widened the intervals of trained models and of folds by 1% of the loss."
        )
    if measure.is_share:
        base = f"what the better {measure.label} lacks of 1"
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
