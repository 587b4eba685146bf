"""Solves a linear model to convergence."""

from study.engine.fitters import lines
from study.engine.fitters.base import COHORT_PARAMETERS, Fit, Fitter, filled
from study.engine.requests import Size
from study.records import Design
from study.regularizers.base import Regularizer, Setting
from study.training.geometry import Geometry


class Exact(Fitter):
    converges, copies = True, 4
    epochs, work, description = [0], 1, "solved to convergence"

    @staticmethod
    def load() -> Fit:
        from study.engine.fitters.solving import solve_all

        return solve_all

    def steps(self, rows: int) -> int:
        return 0

    def rates(self, geometry: Geometry | None, rows: int) -> None:
        return None

    def cohort_shape(self, size: Size, trials: int) -> tuple[int, int]:
        """All trials form one cohort, since one decomposition or path serves all strengths.

        Each fold of a table is a task of its own.
        """
        trials, replicates = filled(max(COHORT_PARAMETERS // size.parameters, 64), size, trials)
        return trials, replicates if self.experiment.confirm.scheme == "fresh" else 1

    def torch_lines(self, design: Design, regularizer: Regularizer, setting: Setting) -> str:
        return lines.penalty_terms(regularizer, setting)
