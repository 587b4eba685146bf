"""The tasks, by the name that `data.task` gives them."""

from collections.abc import Callable
from typing import Any

from study.tasks.base import Task
from study.tasks.classification import Classification
from study.tasks.own_loss import OwnLoss
from study.tasks.regression import Regression
from study.tasks.tokens import TOKENS, Tokens

TASKS: dict[str, type[Task]] = {
    "regression": Regression,
    "classification": Classification,
    TOKENS: Tokens,
}


def task_for(
    name: str | None,
    classes: int,
    own_loss: str | None,
    function: Callable[..., Any] | None = None,
    numbers: tuple[int, ...] = (),
) -> Task:
    """`name` and `own_loss` are the settings `data.task` and `model.loss`."""
    if own_loss:
        return OwnLoss(classes, numbers, function)
    return TASKS[name or ("classification" if classes else "regression")](classes, numbers)
