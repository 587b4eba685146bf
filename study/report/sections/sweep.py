"""The comparison repeated over the values of one setting."""

from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from study.records import Comparison, Estimate, Record, Score
from study.report.blocks import Block, Cell, Fold, Paragraph, TableBlock
from study.report.figures.charts import Chart, Line, Panel, Scale, colour
from study.report.findings import trends
from study.report.findings.edges import side_by_side
from study.report.findings.verdict import sentences
from study.report.sections import curves
from study.report.sections.cells import arm_cell, error_cell, estimate_cell, verdict_cell
from study.report.wording import ABSENT, label, listing, number, setting, span, swept, title


def blocks(record: Record) -> Iterator[Block]:
    vary = record.experiment.vary
    if vary is None:
        return
    along = [f"{key} ({listing(map(swept, values))})" for key, values in vary.along.items()]
    together = f", together with {listing(along)}" if along else ""
    yield Paragraph(
        f"The comparison was repeated for {len(record.comparisons)} values of {vary.setting}"
        f"{together}. The other sections describe {vary.setting} = {swept(record.main.value)}."
    )
    found = (tell(record) for tell in (trends.tally, trends.peak, trends.more_rows))
    if unsaid := [sentence for sentence in found if sentence and sentence not in sentences(record)]:
        yield Paragraph(" ".join(unsaid))
    if side_by_side(record):
        yield from _runs(record)
    yield from _norms(record, vary.setting)
    yield _chart(record, vary.setting)
    yield from _more_rows(record)
    yield Fold("Every value and arm", [_table(record.comparisons, vary.setting)])


def _runs(record: Record) -> Iterator[Block]:
    panels = [
        curves.panel(f"{swept(each.value)}: {setting(arm.score.params)}", arm.score.curves)
        for each in record.comparisons
        for arm in each.arms.values()
        if arm.score.curves
    ]
    if panels:
        columns = 3 if len(record.main.arms) == 3 else 2
        yield Chart("curves", curves.CAPTION, panels, columns, 1.6, share_y=True)


def _norms(record: Record, varied: str) -> Iterator[Block]:
    rows: list[list[str | Cell]] = [
        [
            swept(point.value),
            arm_cell(point, name, point.arms[name].score.params),
            estimate_cell(point.arms[name].score.weight_norm),
            span(*point.arms[name].score.norm_range),
            f"{norm:g}",
        ]
        for point, name, norm in trends.published_norms(record)
    ]
    if rows:
        yield TableBlock(
            [varied, "Arm", "Mean ‖w‖", "Central 99%", "Published ‖w‖"],
            rows,
            "A published ‖w‖ from one draw should lie within the central 99% of single replicates.",
            words=2,
        )


def _chart(record: Record, varied: str) -> Chart:
    comparisons = record.comparisons
    if ordered := trends.by_value(record):
        x = Scale(varied, log=0 < 10 * ordered[0][0] <= ordered[-1][0])
    else:
        ordered = list(enumerate(comparisons))
        x = Scale(varied, names=[swept(each.value) for each in comparisons])
    panels = []
    judged = record.main.measure
    measures: dict[str, Callable[[Score], Estimate]] = {
        f"Test {judged.label}": lambda score: judged.shown_estimate(score.error),
        "Gap": attrgetter("gap"),
    }
    for text, measure in measures.items():
        lines = []
        for name in dict.fromkeys(name for each in comparisons for name in each.arms):
            points: list[tuple[float, Estimate]] = [
                (at, measure(each.arms[name].score)) for at, each in ordered if name in each.arms
            ]
            band = [e.low for _, e in points], [e.high for _, e in points]
            xs, means = [at for at, _ in points], [e.mean for _, e in points]
            lines.append(
                Line(xs, means, colour(record.main, name), title(record.main, name), band, "dotted")
            )
        panels.append(Panel(text, x, Scale(log=True), lines))
    intervals = "" if record.main.overall.low is None else ", with 95% intervals"
    return Chart("sweep", f"Each arm's winner at each value{intervals}.", panels, height=2.2)


def _more_rows(record: Record) -> Iterator[Block]:
    name = label(record.main, record.main.featured)
    rows: list[list[str | Cell]] = []
    for n, loss, needed in trends.worth_in_rows(record):
        worth: list[str | Cell] = ["beyond the sweep", ABSENT]
        if needed:
            again = f"{needed[-1]:,.0f} once past the peak" if needed[1:] else ""
            worth = [Cell(f"{needed[0]:,.0f}", again), f"{needed[0] - n:,.0f}"]
        rows.append([f"{n:,.0f}", number(loss), *worth])
    if rows:
        yield TableBlock(
            ["Training rows", f"Test loss with {name}", "Rows needed without it", "Extra rows"],
            rows,
            f"What {name} is worth in data, wherever it helps: the rows with which the control "
            "does as well, interpolated between the sweep's values.",
        )


def _table(comparisons: Sequence[Comparison], varied: str) -> TableBlock:
    judged = [f"Test {comparisons[0].measure.label}"] * bool(comparisons[0].measure.metric)
    rows: list[list[str | Cell]] = [
        [
            swept(each.value),
            arm_cell(each, name, arm.score.params),
            *[error_cell(each.measure, arm.score.error)] * len(judged),
            estimate_cell(arm.score.test_loss),
            number(arm.score.median_test_loss),
            estimate_cell(arm.score.gap),
            verdict_cell(each, arm.against_control) if arm.against_control else "",
        ]
        for each in comparisons
        for name, arm in each.arms.items()
    ]
    head = [varied, "Arm", *judged, "Test loss", "Median", "Gap", "Verdict"]
    return TableBlock(head, rows, words=2)
