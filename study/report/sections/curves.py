"""The winners' losses, epoch by epoch."""

from collections.abc import Iterator

from study.records import Record
from study.records.scores import Curves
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
    panels = [
        panel(title(record.main, name), arm.score.curves)
        for name, arm in record.main.arms.items()
        if arm.score.curves
    ]
    if panels:
        columns = 2 if len(panels) in (2, 4) else 3
        yield Chart("curves", CAPTION, panels, columns, 1.9 if len(panels) < 3 else 1.5, True)


def panel(name: str, curves: Curves) -> Panel:
    lines = [
        Line(curves.epochs, band.mean, shade, text, (band.low, band.high))
        for band, shade, text in (
            (curves.train_loss, TRAINING, "training loss"),
            (curves.test_loss, HELD_OUT, "test loss"),
        )
    ]
    return Panel(name, Scale("epoch"), Scale("loss", log=True), lines)
