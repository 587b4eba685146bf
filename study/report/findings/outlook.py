"""What more data would show about an undecided comparison.

Every figure here assumes that the estimate stays where it is, and that its interval narrows as
1/√n.
"""

import math
from typing import NamedTuple

from study.data.schemes import SCHEMES
from study.records import Change, Comparison
from study.records.scores import MOST_FACTOR
from study.report.findings.effects import leaning
from study.report.wording import EFFECTS, count, number


class Outlook(NamedTuple):
    brief: str  # for a table's cell
    full: str  # whole sentences


def outlook(comparison: Comparison, change: Change) -> Outlook:
    """The most that a realistic amount of data would show. Empty unless the change is undecided.

    That is a verdict if one is within reach. An estimate near the margin rules that out, but more
    data may still show its direction. If not even that, more data still bounds its size.
    """
    mean, low, high = change.adjusted.mean, change.adjusted.low, change.adjusted.high
    if change.answer != "undecided":
        return Outlook("", "")
    if low is None or high is None:
        return Outlook("", "An interval needs more replicates (confirm.replicates), or test rows.")
    size, margin, shortfall = abs(mean), change.margin or 0, change.shortfall
    inward, outward = (high - mean, mean - low) if mean < 0 else (mean - low, high - mean)
    lean = f"leans to {side}; " if (side := leaning(change)) else ""

    if size > margin:
        answer, factor = "helps" if mean < 0 else "hurts", _factor(inward, size - margin)
    else:
        answer = "negligible"
        factor = max(_factor(outward, margin - size), _factor(inward, margin + size))
    only_replicates = False
    if shortfall and shortfall.factor < MOST_FACTOR:
        factor, only_replicates = shortfall.factor, shortfall.of == "replicates"
    if factor < MOST_FACTOR:
        more, how = _more(comparison, factor, only_replicates)
        return Outlook(
            f"{lean}needs {more}",
            f"If the estimate holds, {more}{how} would show that it {EFFECTS[answer]}.",
        )

    if inward < size:
        return Outlook(
            f"{lean}about the size of the margin",
            f"The direction is clear. But the change is so close to the margin of {number(margin)} "
            "that even much more data would hardly show whether it is large enough to matter.",
        )
    if (factor := _factor(inward, size)) < MOST_FACTOR:
        more, how = _more(comparison, factor)
        return Outlook(
            f"{lean}its direction needs {more}",
            f"If the estimate holds, {more}{how} would show the direction of the change.",
        )
    more, how = _more(comparison, 4)
    return Outlook(
        "could go either way",
        "The change could go either way. More data would at least bound its size: "
        f"{more}{how} would halve the interval.",
    )


def _factor(reach: float, room: float) -> float:
    """How many times as much data narrows one side of an interval from `reach` to `room`."""
    return (reach / room) ** 2 if reach < room * MOST_FACTOR else math.inf


def _more(comparison: Comparison, factor: float, only_replicates: bool = False) -> tuple[str, str]:
    """Such as "about 300 more rows", and a remark in brackets on how to get them."""
    design, scheme = comparison.design, SCHEMES[comparison.design.scheme]
    replicates, how = comparison.experiment.confirm.replicates, ""
    if scheme.repeats_search and not only_replicates:
        have, unit = design.final_rows, "row"
    elif scheme.shares_rows and not only_replicates:
        have, unit = design.test_rows, "test row"
        # More test rows do not narrow the part of the interval that comes from the seeds.
        how = " (and perhaps more seeds)" if replicates > 1 else ""
    else:
        have, unit = replicates, "seed" if scheme.shares_rows else scheme.replicate
        how = " (confirm.replicates)"
    more = math.ceil(float(f"{have * (factor - 1):.2g}"))
    return f"about {count(max(more, 1), f'more {unit}')}", how
