"""Table cells and axes that several sections share."""

from study.records import Change, Comparison, Estimate
from study.regularizers import strength_named
from study.regularizers.base import Axis, Setting
from study.report.blocks import Cell
from study.report.figures.charts import Scale, colour
from study.report.wording import VERDICTS, ends, number, setting, signed, symbol, title


def arm_cell(comparison: Comparison, name: str, params: Setting | None = None) -> Cell:
    return Cell(title(comparison, name), setting(params or {}), colour=colour(comparison, name))


def estimate_cell(estimate: Estimate) -> Cell:
    return Cell(number(estimate.mean), ends(estimate))


def change_cell(estimate: Estimate) -> Cell:
    return Cell(signed(estimate.mean), ends(estimate))


def verdict_cell(change: Change, size: str = "") -> Cell:
    text = VERDICTS[change.verdict] if ends(change.estimate) else "no interval"
    return Cell(text, size, verdict=change.verdict)


def axis_scale(key: str, axis: Axis) -> Scale:
    return Scale(strength_named(key).caption or symbol(key), axis.log)
