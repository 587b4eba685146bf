"""One child run for each trial. Writing one again, after an interruption, duplicates nothing."""

import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from mlflow.entities import Metric, Param, Run

from study.config.options import MAX_RUN_NAME
from study.records import Trial
from study.regularizers.base import Setting
from study.report.figures.loss_plot import StrengthPath, draw_curves, draw_place
from study.tasks.metrics import metric_for
from study.tracking.client import client_for
from study.training.outcome import HELD_OUT, NORM, TRAIN, error_column

STATUSES = {"complete": "FINISHED", "diverged": "FAILED", "pruned": "KILLED"}
WINNER_MARK = " (winner)"
# A diverged trial's last values can look good, so its curves have names of their own.
BEFORE_DIVERGENCE = "before_divergence/"
# The metric of a diverged or pruned trial that is written last.
LAST_EPOCH = "last_sound_epoch"

Place = tuple[int, str, int]  # the sweep's point, the arm, and the trial's number


@dataclass(frozen=True)
class Parent:
    uri: str
    experiment_id: str
    run_id: str
    user: str


@dataclass(frozen=True)
class Child:
    trial: Trial
    implied: Setting  # values that are logged though they are not searched
    epochs: list[int]
    curves: np.ndarray  # [epoch, the columns of `Outcome.curves`]
    scored_by: tuple[str, ...]  # the metrics in those columns, by name
    point: int  # its place in a sweep
    varied: dict[str, str]  # the sweep's setting and value
    run_id: str | None = None  # of a run that was begun for it before
    path: StrengthPath | None = None  # what an exact trial is drawn among
    strength: float | None = None  # its place on that path

    @property
    def name(self) -> str:
        trial = self.trial
        values = (
            f"{'λ' if key == 'lambda' else key}={value:.3g}" for key, value in trial.setting.items()
        )
        varied = (f"{key.rpartition('.')[2]}={value}" for key, value in self.varied.items())
        longest = MAX_RUN_NAME - len(WINNER_MARK)
        return " ".join([*varied, f"{trial.arm} #{trial.number}", *values])[-longest:]


def place_of(run: Run) -> Place | None:
    """None for a child run that is no trial."""
    tags = run.data.tags
    if "arm" in tags and "trial" in tags:
        return int(tags.get("case", 0)), tags["arm"], int(tags["trial"])
    return None


def is_whole(run: Run) -> bool:
    """Whether the trial's run was written completely.

    The status alone cannot show that for a pruned trial, because an interrupted run is KILLED too.
    """
    status, due = run.info.status, STATUSES.get(run.data.tags.get("state", ""))
    return bool(status == "FINISHED" or (status == due and LAST_EPOCH in run.data.metrics))


def write_trials(parent: Parent, children: Sequence[Child]) -> None:
    client = client_for(parent.uri)
    with tempfile.TemporaryDirectory() as folder:
        plot = Path(folder) / "loss.png"
        for child in children:
            trial = child.trial
            setting = child.implied | trial.setting
            params = {
                key: repr(value).removesuffix(".0") for key, value in setting.items()
            } | child.varied
            tags = {
                "mlflow.parentRunId": parent.run_id,
                "mlflow.user": parent.user,
                "arm": trial.arm,
                "trial": str(trial.number),
                "state": trial.state,
            } | ({"case": str(child.point)} if child.varied else {})
            run = (
                client.get_run(child.run_id)
                if child.run_id
                else client.create_run(parent.experiment_id, None, tags, child.name)
            )
            run_id = run.info.run_id
            # The plot goes first: MLflow reads the whole run back to find its artifact folder.
            _draw(plot, child)
            client.log_artifact(run_id, str(plot))
            # Points carry their run's start time. MLflow ignores a point that it already holds,
            # and its index is ordered by time, so a run's points land side by side.
            points = _metrics(child, setting, run.info.start_time)
            client.log_batch(
                run_id, points, [Param(*item) for item in params.items()], synchronous=True
            )
            client.set_terminated(run_id, STATUSES[trial.state])


def _draw(file: Path, child: Child) -> None:
    losses = child.curves[:, :NORM]
    if child.path is None:
        draw_curves(file, child.epochs, losses)
    else:
        draw_place(file, child.path, child.strength, losses)


def _metrics(child: Child, setting: dict[str, float], timestamp: int) -> list[Metric]:
    """Only finite values: MLflow stores infinity as 1.8e308, and NaN has broken its run page."""
    trial = child.trial
    # The UI sorts params as text, so the setting is logged as numbers too. Its scatter plots have
    # no log scale, so the logarithms are logged as well.
    scattered = setting | {"val_loss": trial.val_loss or 0}
    numbers = setting | {f"log10_{k}": math.log10(v) for k, v in scattered.items() if v > 0}
    numbers |= trial.model_dump(include={"nonzeros", "l1_norm"}, exclude_none=True)
    prefix = BEFORE_DIVERGENCE if trial.state == "diverged" else ""
    # MLflow rewrites its record of the latest value for each newer point that it meets.
    points = [(key, value, 0) for key, value in numbers.items()] + [
        (prefix + key, value, epoch)
        for key, curve in _curves(child).items()
        for epoch, value in zip(child.epochs[::-1], curve[::-1].tolist(), strict=True)
    ]
    points = [point for point in points if math.isfinite(point[1])]
    if trial.state != "complete":
        points.append((LAST_EPOCH, max((epoch for *_, epoch in points), default=0), 0))
    return [Metric(key, value, timestamp, step) for key, value, step in points]


def _curves(child: Child) -> dict[str, np.ndarray]:
    """Metrics are in their own direction. Rounds that version 0.1.0 stored have none."""
    train, val, norm = (child.curves[:, column] for column in (TRAIN, HELD_OUT, NORM))
    curves = {"train_loss": train, "val_loss": val, "gap": val - train, "weight_norm": norm}
    for at, metric in enumerate(map(metric_for, child.scored_by)):
        if metric and error_column(at, HELD_OUT) < child.curves.shape[1]:
            for prefix, part in (("train", TRAIN), ("val", HELD_OUT)):
                errors = child.curves[:, error_column(at, part)]
                curves[f"{prefix}_{metric.name}"] = metric.shown(errors)
    return curves
