"""Decides whether the targets of arrays or a Dataset are quantities, classes or tokens."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from study.config.experiment import Experiment
from study.errors import BadInput
from study.tasks import TASKS
from study.tasks.classification import Classification
from study.tasks.tokens import TOKENS


class Targets(NamedTuple):
    y: np.ndarray  # classes are numbered from 0
    task: str
    classes: tuple[Any, ...] = ()


def read_targets(y: np.ndarray, experiment: Experiment) -> Targets:
    """As in torch, whole numbers (and text) are classes, and floats are not."""
    asked, own_loss, kind = experiment.data.task, experiment.model.loss is not None, y.dtype.kind
    if pd.isna(y).any() or (kind == "f" and np.isinf(y).any()):
        raise BadInput("The targets hold missing or infinite values. Fill or remove them.")
    if len(y) > 1 and (y == y.flat[0]).all():
        raise BadInput("The target is constant, so there is nothing to learn.")
    if y.size != len(y):
        if own_loss and kind in "biuf":
            return Targets(y, "regression")
        if kind in "iu" and asked != "regression":
            return Targets(y.astype(np.int64), TOKENS)
        raise BadInput(
            "Rows with several targets need your own loss (model.loss, or loss= in Python)."
        )
    if asked == TOKENS:
        raise BadInput("data.task is tokens, but each row has only one target.")
    if asked is None and kind == "f" and experiment.training.loop and np.isin(y, (0, 1)).all():
        asked = "classification"  # the binary cross-entropy takes its classes as floats
    task = asked or ("regression" if kind == "f" else "classification")
    if not issubclass(TASKS[task], Classification):
        if kind not in "biuf":
            raise BadInput(f"data.task is {task}, but the targets are text.")
        return Targets(y if own_loss else y.reshape(-1).astype(float), task)
    labels, codes = np.unique(y.reshape(-1), return_inverse=True)
    if own_loss and kind in "iuf" and not np.array_equal(labels, np.arange(len(labels))):
        return Targets(y, "regression")  # the user's loss expects the user's own numbers
    if len(labels) > len(y) // 2:
        raise BadInput(
            f"The targets are whole numbers or text, so they are taken as classes, but there are "
            f"{len(labels)} classes in only {len(y)} rows. For quantities, set "
            "data.task=regression."
        )
    return Targets(codes.astype(np.int64), task, tuple(labels.tolist()))
