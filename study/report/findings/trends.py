"""What a sweep shows, in sentences. Each is None where the record does not support it."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise

from study.records import Comparison, Record
from study.regularizers import CONTROL
from study.report.wording import EFFECTS, capital, count, ends, label, listing, number, swept
from study.training.models import model_for

Curve = Sequence[tuple[float, float]]  # (the varied value, the test loss), by rising value


def by_value(record: Record) -> list[tuple[float, Comparison]]:
    """The comparisons by rising value, or none if the values are not all numbers."""
    pairs = [(c.value, c) for c in record.comparisons if isinstance(c.value, int | float)]
    return sorted(pairs, key=lambda pair: pair[0]) if len(pairs) == len(record.comparisons) else []


def curve(record: Record, arm: str) -> Curve:
    return [(at, c.arms[arm].score.test_loss.mean) for at, c in by_value(record) if arm in c.arms]


def tally(record: Record) -> str | None:
    """The featured arm's verdicts over the whole sweep."""
    vary, name = record.experiment.vary, record.main.featured
    verdicts = [
        change.answer
        for comparison in record.comparisons
        if (arm := comparison.arms.get(name)) and (change := arm.against_control)
        if ends(change.estimate)
    ]
    if not vary or len(verdicts) < 2:
        return None
    arm_label = label(record.main, name)
    if len(set(verdicts)) == 1:
        every = "both" if len(verdicts) == 2 else f"each of the {len(verdicts)}"
        return capital(f"{arm_label} {EFFECTS[verdicts[0]]} at {every} values of {vary.setting}.")
    parts = [f"{text} at {verdicts.count(key)}" for key, text in EFFECTS.items() if key in verdicts]
    return f"Of the {len(verdicts)} values of {vary.setting}, {arm_label} {listing(parts)}."


def peak(record: Record) -> str | None:
    """Says that the control's loss peaks inside the sweep, at least twice as high as its ends."""
    vary, name, control = record.experiment.vary, record.main.featured, curve(record, CONTROL)
    if not vary or not control:
        return None
    value, top = max(control, key=lambda point: point[1])
    if not 0 < 2 * max(control[0][1], control[-1][1]) <= top:
        return None
    point = dict(by_value(record))[value]
    design, losses = point.design, [loss for _, loss in curve(record, name)]
    square = (
        model_for(point.experiment).has_coefficients
        and abs(design.train_rows - design.weights) <= 1
    )
    monotone = losses in (sorted(losses), sorted(losses, reverse=True))
    return (
        f"Without regularization the test loss peaks at {vary.setting} = {swept(value)}"
        f"{', where rows equal features' if square else ''} "
        f"(median {number(point.arms[CONTROL].score.median_test_loss)})"
        f"{f'; with {label(point, name)} there is no peak' if monotone else ''}."
    )


def crossings(control: Curve, rows: float, loss: float) -> list[float]:
    """The numbers of rows, beyond `rows`, at which the curve falls to `loss`.

    The curve is taken as a power law between its points. It can fall to `loss` twice, because an
    unregularized loss rises again as the number of rows nears that of features.
    """
    return [
        few * math.pow(many / few, math.log(high / loss) / math.log(high / low))
        if low > 0
        else few + (many - few) * (high - loss) / (high - low)
        for (few, high), (many, low) in pairwise(control)
        if few >= rows and high > loss >= low
    ]


def worth_in_rows(record: Record) -> Iterator[tuple[float, float, list[float]]]:
    """What the featured arm is worth in data, at each number of rows at which it helps.

    Yields that number, the arm's test loss, and the rows that the control needs for that loss.
    """
    vary, control = record.experiment.vary, curve(record, CONTROL)
    if not vary or vary.setting != "data.train_rows" or vary.along:
        return
    for rows, comparison in by_value(record):
        arm = comparison.arms[record.main.featured]
        if (change := arm.loss_change or arm.against_control) and change.verdict == "helps":
            loss = arm.score.test_loss.mean
            yield rows, loss, crossings(control, rows, loss)


def more_rows(record: Record) -> str | None:
    rows = record.main.value
    needed = next((found for at, _, found in worth_in_rows(record) if at == rows), None)
    if needed is None or not isinstance(rows, int | float):
        return None
    opening = f"At {rows:,.0f} rows, {label(record.main, record.main.featured)} is worth"
    if not needed:
        most = by_value(record)[-1][0]
        return f"{opening} more data than the sweep reaches: {most:,.0f} rows do not match it."
    if round(needed[0]) <= rows:
        return f"{opening} less than one more row."
    again = f", and {needed[-1]:,.0f} once past the peak" if needed[1:] else ""
    return (
        f"{opening} about {count(round(needed[0] - rows), 'more row')}: without it, the same test "
        f"loss takes {needed[0]:,.0f}{again}."
    )


def published_norms(record: Record) -> Iterator[tuple[Comparison, str, float]]:
    """Yields each published ‖w‖, after its comparison and the name of its arm."""
    norms = record.experiment.vary.published_norms if record.experiment.vary else {}
    for at, comparison in enumerate(record.comparisons):
        yield from ((comparison, arm, norms[arm][at]) for arm in comparison.arms if arm in norms)


def agreement(record: Record) -> str | None:
    """How many of the published norms a replicate of this study could have given."""
    inside = [
        point.arms[arm].score.norm_range[0] <= norm <= point.arms[arm].score.norm_range[1]
        for point, arm, norm in published_norms(record)
    ]
    if not inside:
        return None
    if len(inside) == 1:
        where = "within" if inside[0] else "outside"
        return (
            f"The published value of ‖w‖ lies {where} the central 99% of this study's replicates."
        )
    amount = "All" if all(inside) else f"{sum(inside) or 'None'} of the"
    return (
        f"{amount} {len(inside)} published values of ‖w‖ {'lies' if sum(inside) == 1 else 'lie'} "
        "within the central 99% of this study's replicates."
    )
