"""The comparison repeated over the values of one setting."""

import math
from collections.abc import Iterator, Sequence
from operator import attrgetter

from study.config.experiment import Vary
from study.records import Comparison, Estimate, Record
from study.regularizers import CONTROL
from study.report.blocks import Block, Cell, Fold, Paragraph, Table
from study.report.charts import Chart, Line, Panel, Scale, colour
from study.report.edges import unsearched_sweep
from study.report.sections import curves
from study.report.sections.cells import arm_cell, estimate_cell, verdict_cell
from study.report.wording import ABSENT, label, listing, number, setting, swept, title

MOST_PLOTS = 12


def blocks(record: Record) -> Iterator[Block]:
    vary = record.experiment.vary
    if vary is None:
        return
    along = f", and {listing(vary.along)} with it" if vary.along else ""
    yield Paragraph(
        f"The comparison was repeated for {len(record.comparisons)} values of {vary.setting}"
        f"{along}. The other sections describe the case {swept(record.main.value)}."
    )
    if unsearched_sweep(record):
        yield from _runs(record)
    yield from _norms(record, vary)
    yield _chart(record.comparisons, vary.setting)
    if vary.setting == "data.train_rows" and not vary.along:
        yield from _more_rows(record)
    yield Fold("Every value and arm", [_table(record.comparisons, vary.setting)])


def _runs(record: Record) -> Iterator[Block]:
    panels = [
        curves.panel(f"{swept(each.value)}: {setting(arm.score.params)}", arm.score.curves)
        for each in record.comparisons
        for arm in each.arms.values()
        if arm.score.curves
    ]
    if 0 < len(panels) <= MOST_PLOTS:
        columns = 3 if len(record.main.arms) == 3 else 2
        yield Chart("curves", curves.CAPTION, panels, columns, 1.6, share_y=True)


def _norms(record: Record, vary: Vary) -> Iterator[Block]:
    rows: list[list[str | Cell]] = []
    inside = 0
    for at, each in enumerate(record.comparisons):
        for name, arm in each.arms.items():
            if name in vary.published_norms:
                published, (low, high) = vary.published_norms[name][at], arm.score.norm_range
                inside += low <= published <= high
                rows.append(
                    [
                        swept(each.value),
                        arm_cell(name, arm.score.params),
                        estimate_cell(arm.score.weight_norm),
                        f"{number(low)} to {number(high)}",
                        f"{published:g}",
                    ]
                )
    if rows:
        yield Paragraph(
            f"A published ‖w‖ is one draw, so it belongs beside the spread of single replicates. "
            f"Of the {len(rows)} here, {'all' if inside == len(rows) else inside} "
            f"{'lies' if inside == 1 else 'lie'} within their central 99%."
        )
        yield Table([vary.setting, "Arm", "Mean ‖w‖", "Central 99%", "Published"], rows, words=2)


def _chart(comparisons: Sequence[Comparison], varied: str) -> Chart:
    numbers = [each.value for each in comparisons if isinstance(each.value, float)]
    if len(numbers) == len(comparisons):
        x = Scale(varied, log=min(numbers) > 0 and max(numbers) >= 10 * min(numbers))
    else:
        numbers = list(range(len(comparisons)))
        x = Scale(varied, names=[swept(each.value) for each in comparisons])
    ordered = sorted(zip(numbers, comparisons, strict=True), key=lambda pair: pair[0])
    panels = []
    for text, measure in (("Test loss", attrgetter("test_loss")), ("Gap", attrgetter("gap"))):
        lines = []
        for name in dict.fromkeys(name for each in comparisons for name in each.arms):
            points: list[tuple[float, Estimate]] = [
                (at, measure(each.arms[name].score)) for at, each in ordered if name in each.arms
            ]
            band = [e.low for _, e in points], [e.high for _, e in points]
            xs, means = [at for at, _ in points], [e.mean for _, e in points]
            lines.append(Line(xs, means, colour(name), title(name), band, "dotted"))
        panels.append(Panel(text, x, Scale(log=True), lines))
    return Chart(
        "sweep", "Each arm's winner at each value, with 95% intervals.", panels, height=2.2
    )


def rows_needed(curve: Sequence[tuple[float, float]], loss: float) -> float | None:
    """From how many rows on a curve of (rows, loss) stays at or below `loss`; None if it does not.

    The last crossing counts, because an unregularized loss rises again towards n = p. Between
    the sweep's values the curve is taken to be a power law.
    """
    above = [at for at, (_, value) in enumerate(curve) if value > loss]
    if not above:
        return curve[0][0]
    if above[-1] == len(curve) - 1:
        return None
    (few, high), (many, low) = curve[above[-1] : above[-1] + 2]
    share = (
        math.log(high / loss) / math.log(high / low) if low > 0 else (high - loss) / (high - low)
    )
    return few * math.pow(many / few, share)


def _more_rows(record: Record) -> Iterator[Block]:
    name = record.main.featured
    sized = sorted(
        ((each.value, each) for each in record.comparisons if isinstance(each.value, float)),
        key=lambda pair: pair[0],
    )
    curve = [
        (n, each.arms[CONTROL].score.test_loss.mean) for n, each in sized if CONTROL in each.arms
    ]
    rows: list[list[str | Cell]] = []
    for n, each in sized:
        arm = each.arms[name]
        if not arm.against_control or arm.against_control.verdict != "helps":
            continue
        loss = arm.score.test_loss.mean
        needed = rows_needed(curve, loss)
        if needed is None:
            worth = [
                "beyond the sweep",
                f"over {curve[-1][0] - n:,.0f}" if n < curve[-1][0] else ABSENT,
            ]
            text = (
                f"the control has not matched it by {curve[-1][0]:,.0f} rows, where the sweep ends"
            )
        else:
            worth = [f"{needed:,.0f}", f"{needed - n:,.0f}"]
            text = (
                f"it is worth about {worth[1]} more rows: the control needs {worth[0]} to match it"
            )
        rows.append([f"{n:,.0f}", number(loss), *worth])
        if each is record.main:
            yield Paragraph(
                f"With {n:,.0f} rows, {label(name)} has a test loss of {number(loss)}, and {text}.",
                lead="More data instead?",
            )
    if rows:
        yield Table(
            [
                "Training rows",
                f"Test loss with {label(name)}",
                "Rows the control needs",
                "More rows",
            ],
            rows,
            f"Where {label(name)} helps: from how many rows on the control does as well, "
            "interpolated between the sweep's values.",
        )


def _table(comparisons: Sequence[Comparison], varied: str) -> Table:
    rows: list[list[str | Cell]] = [
        [
            swept(each.value),
            arm_cell(name, arm.score.params),
            estimate_cell(arm.score.test_loss),
            number(arm.score.median_test_loss),
            estimate_cell(arm.score.gap),
            verdict_cell(arm.against_control) if arm.against_control else "",
        ]
        for each in comparisons
        for name, arm in each.arms.items()
    ]
    return Table([varied, "Arm", "Test loss", "Median", "Gap", "Verdict"], rows, words=2)
