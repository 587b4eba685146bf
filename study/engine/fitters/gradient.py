"""The fitters that train by gradient steps: one module at a time, or many at once."""

from study.engine.fitters import lines
from study.engine.fitters.base import COHORT_PARAMETERS, Fit, Fitter, filled
from study.engine.requests import Size
from study.records import Design
from study.regularizers.base import Ends, Regularizer, Setting
from study.training.geometry import Geometry
from study.training.models import model_for
from study.training.outcome import checkpoints

GPU_FACTOR = 64


class Plain(Fitter):
    """Trains a module as it is, with an optimizer of `torch.optim`."""

    copies = 10

    @staticmethod
    def load() -> Fit:
        from study.engine.fitters.one_by_one import train_all, warm_up

        warm_up()
        return train_all

    @property
    def epochs(self) -> list[int]:
        return checkpoints(self.experiment.training.epochs)

    @property
    def work(self) -> int:
        return 10 * self.experiment.training.epochs

    @property
    def description(self) -> str:
        training = self.experiment.training
        epochs = f"{training.epochs:,} epoch{'s' * (training.epochs > 1)}"
        return f"trained by {training.algorithm.label} for {epochs}"

    def steps(self, rows: int) -> int:
        return self.experiment.training.steps(rows)

    def rates(self, geometry: Geometry | None, rows: int) -> Ends:
        return model_for(self.experiment).rates(geometry, self.steps(rows))

    def cohort_shape(self, size: Size, trials: int) -> tuple[int, int]:
        return 1, 1

    def shares_training(self, regularizer: Regularizer) -> bool:
        return regularizer.leaves_steps_alone

    def torch_lines(self, design: Design, regularizer: Regularizer, setting: Setting) -> str:
        return lines.training_loop(self.experiment, design, regularizer, setting)


class OwnLoop(Plain):
    """Calls `training.loop`."""

    @property
    def description(self) -> str:
        epochs = self.experiment.training.epochs
        return f"trained by your own loop for {epochs:,} epoch{'s' * (epochs > 1)}"

    def shares_training(self, regularizer: Regularizer) -> bool:
        """A loop keeps any average of the weights itself."""
        return regularizer.leaves_steps_alone and not regularizer.average

    def torch_lines(self, design: Design, regularizer: Regularizer, setting: Setting) -> str:
        return lines.loop_setting(self.experiment, setting)


class Stacking(Plain):
    """Trains the trials of a round, and a built-in model's replicates, as one large tensor."""

    copies = 14

    @staticmethod
    def load() -> Fit:
        from study.engine.fitters.cohorts import train_all

        return train_all

    def cohort_shape(self, size: Size, trials: int) -> tuple[int, int]:
        if not self.experiment.training.stacked:
            return 1, 1
        room = 1 if self.experiment.training.device == "cpu" else GPU_FACTOR
        members = max(1, room * COHORT_PARAMETERS // size.parameters)
        trials, replicates = filled(members, size, trials, room)
        return trials, replicates if model_for(self.experiment).built_in else 1

    def shares_training(self, regularizer: Regularizer) -> bool:
        """One more member of a built-in model's cohort costs too little to be worth saving."""
        return regularizer.leaves_steps_alone and not model_for(self.experiment).built_in
