"""The winners' losses, epoch by epoch."""

from collections.abc import Iterator

from study.records import Record
from study.records.scores import Band, Curves
from study.report.blocks import Block
from study.report.figures.charts import HELD_OUT, TRAINING, Chart, Line, Panel, Scale
from study.report.findings.edges import side_by_side
from study.report.wording import title

CAPTION = (
    "Lines are means over the confirmation replicates, and bands run from their 10th to their "
    "90th percentile."
)


def blocks(record: Record) -> Iterator[Block]:
    if side_by_side(record):  # then the sweep's section shows the curves of every run
        return
    main = record.main
    curves = {title(main, n): arm.score.curves for n, arm in main.arms.items() if arm.score.curves}
    columns, height = 2 if len(curves) in (2, 4) else 3, 1.9 if len(curves) < 3 else 1.5
    if curves and main.measure.metric:
        y = Scale(main.measure.label, log=not main.measure.is_share)
        panels = [_panel(n, c, c.train_metric, c.test_metric, y) for n, c in curves.items()]
        yield Chart("metric_curves", CAPTION, panels, columns, height, True)
    if curves:
        panels = [panel(name, own) for name, own in curves.items()]
        yield Chart("curves", CAPTION, panels, columns, height, True)


def panel(name: str, curves: Curves) -> Panel:
    return _panel(name, curves, curves.train_loss, curves.test_loss, Scale("loss", log=True))


def _panel(name: str, curves: Curves, train: Band | None, test: Band | None, y: Scale) -> Panel:
    lines = [
        Line(curves.epochs, band.mean, shade, f"{part} {y.label}", (band.low, band.high))
        for band, shade, part in ((train, TRAINING, "training"), (test, HELD_OUT, "test"))
        if band
    ]
    return Panel(name, Scale("epoch"), y, lines)
