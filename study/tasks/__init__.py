"""The tasks, by the name that `data.task` gives them."""

from collections.abc import Callable
from typing import Any

from study.tasks.base import BuiltInTask, Task
from study.tasks.classification import Classification
from study.tasks.own_loss import OwnLoss
from study.tasks.regression import Regression

TASKS: dict[str, type[BuiltInTask]] = {"regression": Regression, "classification": Classification}


def task_for(
    name: str | None, classes: int, own_loss: str | None, function: Callable[..., Any] | None = None
) -> Task:
    """`name` and `own_loss` are the settings `data.task` and `model.loss`."""
    if own_loss:
        return OwnLoss(classes, function)
    return TASKS[name or ("classification" if classes else "regression")](classes)
