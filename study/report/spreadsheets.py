"""The CSV files: every trial, the coefficients, and a sweep's scores."""

import csv
import io
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from study.records import ArmResult, Estimate, Record
from study.records.measure import Measure
from study.regularizers import strength_named
from study.regularizers.base import Setting

Row = Mapping[str, float | str | None]

TRIAL_COLUMNS = (
    *("arm", "trial", "state", "lambda", "lr"),
    *("train_loss", "val_loss", "gap", "weight_norm"),
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE)


def spreadsheets(record: Record) -> dict[str, str]:
    """The text of each file that applies, by its name."""
    files = {"trials.csv": _csv(TRIAL_COLUMNS, _trials(record))}
    if any(arm.coefficients for arm in record.main.arms.values()):
        files["coefficients.csv"] = _csv(("arm", "feature", "weight"), _coefficients(record))
    if record.experiment.vary:
        files["sweep.csv"] = _csv(("value", "arm", "lambda", "lr"), _sweep(record))
    return files


def _trials(record: Record) -> Iterator[Row]:
    arms = [(c.value, name, arm) for c in record.comparisons for name, arm in c.arms.items()]
    strengths = dict.fromkeys(key for _, _, arm in arms for key in arm.trials[0].setting)
    measure = record.main.measure
    for value, name, arm in arms:
        for trial in arm.trials:
            yield {
                "arm": name,
                "trial": trial.number,
                "state": trial.state,
                **strengths,
                **_setting(record.experiment.regularizer(name).implied | trial.setting),
                "train_loss": trial.train_loss,
                "val_loss": trial.val_loss,
                "gap": trial.gap,
                "weight_norm": trial.weight_norm,
                "val_error": trial.val_error,
                "l1_norm": trial.l1_norm,
                "nonzeros": trial.nonzeros,
                "val_metric": None if trial.state == "diverged" else measure.shown(trial.error),
                **({"val_accuracy": trial.val_accuracy} if record.main.design.classes else {}),
                **({"value": _whole(value)} if record.experiment.vary else {}),
            }


def _coefficients(record: Record) -> Iterator[Row]:
    for name, arm in record.main.arms.items():
        for each in arm.coefficients:
            labelled = {} if each.label is None else {"class": each.label}
            yield {"arm": name, "feature": each.feature, "weight": each.weight, **labelled}


def _sweep(record: Record) -> Iterator[Row]:
    for comparison in record.comparisons:
        for name, arm in comparison.arms.items():
            yield {
                "value": _whole(comparison.value),
                "arm": name,
                **_scores(arm),
                **_setting(arm.score.params),
                **_metric(comparison.measure, arm),
            }


def _scores(arm: ArmResult) -> Row:
    score, change = arm.score, arm.against_control
    of_loss = arm.loss_change or change
    return {
        **_estimate("train_loss", score.train_loss),
        **_estimate("test_loss", score.test_loss),
        **_estimate("gap", score.gap),
        **_estimate("weight_norm", score.weight_norm),
        **_estimate("test_loss_change", of_loss.estimate if of_loss else None),
        "verdict": change.verdict if change else None,
        "median_test_loss": score.median_test_loss,
        "diverged": score.diverged,
    }


def _metric(measure: Measure, arm: ArmResult) -> Row:
    change = arm.against_control
    return {
        **_estimate("metric", measure.shown_estimate(arm.score.error)),
        **_estimate("metric_change", measure.shown_change(change.estimate) if change else None),
        "negligible": str(change.negligible).lower() if change else None,
    }


def _estimate(name: str, estimate: Estimate | None) -> Row:
    values = (estimate.mean, estimate.low, estimate.high) if estimate else (None, None, None)
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _setting(setting: Setting) -> Row:
    return {k: _whole(value) if strength_named(k).whole else value for k, value in setting.items()}


def _whole(value: float | str | None) -> float | str | None:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _csv(first: Sequence[str], rows: Iterable[Row]) -> str:
    """The columns `first`, then the others in the order in which they appear."""
    table = list(rows)
    columns = list(dict.fromkeys([*first, *(key for row in table for key in row)]))
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in table)
    return text.getvalue()


def _cell(value: float | str | None) -> float | str | None:
    """A leading apostrophe stops a spreadsheet from running text as a formula."""
    if isinstance(value, str):
        formula = value.lstrip().startswith(("=", "+", "-", "@")) and not _NUMBER.fullmatch(value)
        return f"'{value}" if formula else value
    return None if value is None or math.isnan(value) else value
