"""Does regularization help this model on this data, which kind, how much, and why?"""

# ruff: noqa: E402
from study import interrupts

interrupts.exit_quietly_during_imports()

# Importing a package rebinds its name, so the package `run` must come before the function.
import study.run  # noqa: F401
from study.api.studies import load, reproduce, resume, run, train
from study.errors import BadInput, StudyError

__all__ = ["BadInput", "StudyError", "load", "reproduce", "resume", "run", "train"]
