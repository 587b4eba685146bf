"""Table cells and axes that several sections share."""

from study.records import Change, Comparison, Estimate
from study.records.measure import Measure
from study.regularizers import strength_named
from study.regularizers.base import Axis, Setting
from study.report.blocks import Cell
from study.report.figures.charts import Scale, colour
from study.report.findings.outlook import outlook
from study.report.wording import (
    ABSENT,
    VERDICTS,
    ends,
    measured,
    number,
    percent,
    setting,
    signed_mean,
    symbol,
    title,
)


def arm_cell(comparison: Comparison, name: str, params: Setting | None = None) -> Cell:
    return Cell(title(comparison, name), setting(params or {}), colour=colour(comparison, name))


def winner_cell(comparison: Comparison, name: str, params: Setting, number: int) -> Cell:
    """An arm's name, its winning setting, and that trial's number in MLflow and trials.csv."""
    note = ", ".join(filter(None, (setting(params), f"trial #{number}")))
    return Cell(title(comparison, name), note, colour=colour(comparison, name))


def estimate_cell(estimate: Estimate) -> Cell:
    return Cell(number(estimate.mean), ends(estimate))


def change_cell(estimate: Estimate) -> Cell:
    return Cell(signed_mean(estimate), ends(estimate))


def error_cell(measure: Measure, error: Estimate) -> Cell:
    return Cell(measured(measure, error.mean), ends(measure.shown_estimate(error)))


def share_cell(share: float | None) -> Cell:
    return Cell(ABSENT) if share is None else Cell(percent(share), bar=share)


def verdict_cell(comparison: Comparison, change: Change, size: str = "") -> Cell:
    """The verdict, with `size` below it. An undecided one has its outlook there instead."""
    text = VERDICTS[change.answer] if ends(change.estimate) else "no interval"
    if change.is_rounding:
        size = "rounding error"
    return Cell(text, outlook(comparison, change).brief or size, verdict=change.verdict)


def axis_scale(key: str, axis: Axis) -> Scale:
    return Scale(strength_named(key).caption or symbol(key), axis.log)
