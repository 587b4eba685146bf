"""What the user is told when their own code fails, or cannot be studied as it is."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from study.errors import BadInput, StudyError
from study.usercode.packages import is_users_file

WHILE_FITTING = "This happened while a model was being fitted."


@contextmanager
def refused(what: str) -> Iterator[None]:
    """Turns an error in the user's code before training into BadInput, with their traceback."""
    try:
        yield
    except StudyError:
        raise
    except Exception as error:
        frames = [f for f in traceback.extract_tb(error.__traceback__) if is_users_file(f.filename)]
        where = "\nTraceback, in your code:\n" + "".join(traceback.format_list(frames))
        raise BadInput(f"{what}: {error!r}{where.rstrip() if frames else ''}") from error


@contextmanager
def while_fitting() -> Iterator[None]:
    """Marks errors raised in a fit, so that the user's OSError is not blamed on the store."""
    try:
        yield
    except Exception as error:
        if not isinstance(error, StudyError):
            error.add_note(WHILE_FITTING)
        raise


def is_from_fitting(error: BaseException) -> bool:
    return WHILE_FITTING in getattr(error, "__notes__", ())


def refuse_lightning(module: Any) -> None:
    if hasattr(module, "training_step") and hasattr(module, "configure_optimizers"):
        raise BadInput(
            f"{type(module).__name__} is a LightningModule. As a model, its training_step and "
            "its optimizer would be ignored. Run your Trainer inside training.loop instead, as "
            "docs/loops.md shows."
        )
