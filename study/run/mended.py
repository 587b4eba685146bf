"""A study that failed in the user's code may go on with mended code, if that trains as before."""

import math

from study.data.replicate import draws
from study.engine.engine import Engine
from study.errors import BadInput
from study.run.pipeline import Study
from study.tracking.checkpoints import stored_rounds
from study.tracking.parent import StudyRun
from study.training.outcome import HELD_OUT


def check_same_training(study: Study, engine: Engine, run: StudyRun) -> None:
    """Trains the first stored trials of each arm again, and compares their validation losses."""
    for key, (first, *_) in stored_rounds(run).items():
        arm = study.plans[key.point].arms.get(key.name)
        if arm is None or key.outer is not None:
            continue
        replicates = draws("search", arm.experiment.search.replicates)
        whole = arm.request([trial.setting for trial in first.trials], replicates)
        cohort = arm.request(arm.fitter.cut(whole)[0][0].settings, replicates)
        losses = engine.fit([cohort])[0].final[..., HELD_OUT].mean(1)
        for trial, loss in zip(first.trials, losses, strict=False):
            if trial.state == "complete" and not math.isclose(
                loss, trial.val_loss or 0, rel_tol=1e-4
            ):
                raise BadInput(
                    f"The code has changed, and trains differently: trial {trial.number} of the "
                    f"arm '{key.name}' had the validation loss {trial.val_loss:.6g}, and now has "
                    f"{loss:.6g}. Supply code that trains as before, or start a new study."
                )
