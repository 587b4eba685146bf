"""An exact trial has no curves. So its plot shows its place among the trials of its arm."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from study.records import Trial
from study.regularizers import CONTROL
from study.report.figures.charts import Scale
from study.report.figures.loss_plot import StrengthPath
from study.report.sections.cells import axis_scale
from study.search.arms import Arm
from study.tracking.trials import Child

_MOST_POINTS = 256


class Paths:
    def __init__(self) -> None:
        # By the sweep's point and the arm: its main strength, that one's axis, and its trials.
        self._arms: dict[tuple[int, str], tuple[str, Scale, list[Trial]]] = {}

    def add(self, point: int, arm: Arm, trials: Sequence[Trial]) -> None:
        complete = [trial for trial in trials if trial.state == "complete"]
        if complete and arm.fitter.converges and (key := arm.regularizer.strength):
            empty = key, axis_scale(key, arm.space[key]), list[Trial]()
            self._arms.setdefault((point, arm.name), empty)[2].extend(complete)

    def added_to(self, children: Sequence[Child]) -> list[Child]:
        """The control has no strength, so it gets the path of the first regularized arm."""
        points = {child.point for child in children}
        paths = {place: _path(*own) for place, own in self._arms.items() if place[0] in points}
        for (point, arm), path in list(paths.items()):
            scale = replace(path.scale, label=f"{path.scale.label}, in the arm {arm}")
            paths.setdefault((point, CONTROL), replace(path, scale=scale))
        placed = []
        for child in children:
            place = child.point, child.trial.arm
            strength = child.trial.setting[self._arms[place][0]] if place in self._arms else None
            placed.append(replace(child, path=paths.get(place), strength=strength))
        return placed


def _path(key: str, scale: Scale, trials: Sequence[Trial]) -> StrengthPath:
    shown = trials[-_MOST_POINTS:]
    strengths = np.array([trial.setting[key] for trial in shown])
    return StrengthPath(scale, strengths, np.array([(t.train_loss, t.val_loss) for t in shown]))
