"""Decides the task from the target column, and reads the column as numbers or as classes."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from study.config.data import TaskName
from study.data.tables import limits
from study.data.tables.encoding import Cells, is_constant, label, number
from study.data.tables.roles import are_stray, check_numbers, is_labelled
from study.errors import BadInput

Label = str | int | float | bool

_FEW_VALUES = 10
_EXACT_BELOW = 2**53  # floats hold every integer up to here


@dataclass(frozen=True)
class Target:
    task: TaskName
    values: np.ndarray
    classes: tuple[Label, ...]
    notes: list[str]


def read_target(
    name: str, column: pd.Series, own: np.ndarray, cells: Cells, task: TaskName | None
) -> Target:
    """`column` has no missing cell. `own` marks the table's rows, which decide the task."""
    values, strays = cells.numbers(column)
    text = is_labelled(column) or (bool(strays) and not are_stray(values, strays))
    if task == "classification" or (task is None and text):
        return _read_classes(name, cells.labels(column), own)
    could_be_classes = (
        strays and cells.labels(column).value_counts().min() >= limits.FEWEST_IN_CLASS
    )
    advice = "If it holds classes, set data.task=classification." if could_be_classes else ""
    check_numbers(f"The target '{name}'", values, strays, advice)
    distinct = np.unique(values[own])
    if len(distinct) <= _FEW_VALUES and np.abs(distinct).max() >= _EXACT_BELOW:
        count = len(cells.labels(column[own]).categories)
        if task is None and count == 2:
            return _read_classes(name, cells.labels(column), own)
        if count > len(distinct):
            raise BadInput(
                f"The target '{name}' has integers too large to tell apart as quantities. If they "
                "are classes, set data.task=classification. Otherwise subtract the smallest value "
                "from all of them."
            )
    _check_varies(name, 1 if is_constant(distinct) else len(distinct))
    if task is None and len(distinct) == 2:
        return _read_classes(name, Cells().labels(pd.Series(values)), own)
    notes = []
    if task is None and len(distinct) <= _FEW_VALUES and (distinct == distinct.round()).all():
        notes.append(
            f"The target has only {len(distinct)} whole values and is treated as a quantity. "
            "If they are classes, set data.task=classification."
        )
    return Target("regression", values, (), notes)


def _read_classes(name: str, labels: pd.Categorical, own: np.ndarray) -> Target:
    texts = labels.categories.tolist()
    advice = "If it is a quantity, set data.task=regression."
    limits.check(f"The target '{name}'", len(texts), "classes", advice)
    counts = np.bincount(labels.codes[own], minlength=len(texts))
    _check_varies(name, int(np.count_nonzero(counts)))
    if not counts.min():
        raise BadInput(
            f"Class '{texts[counts.argmin()]}' of the target '{name}' occurs only in your "
            "validation or test set, so no model can learn it. Remove those rows."
        )
    if counts.min() < limits.FEWEST_IN_CLASS:
        raise BadInput(
            f"Class '{texts[counts.argmin()]}' of the target '{name}' has {counts.min()} row(s) in "
            f"the table, too few to split: each of the {len(texts)} classes needs "
            f"{limits.FEWEST_IN_CLASS}. Merge it with another, or remove its rows."
        )
    typed = _typed(texts)
    order = pd.Series(typed).argsort().to_numpy()
    notes = []
    if len({text.casefold() for text in texts}) < len(texts):
        notes.append("Some classes differ only in letter case, and are kept apart.")
    codes = order.argsort()[labels.codes].astype(np.int64)
    return Target("classification", codes, tuple(typed[at] for at in order), notes)


def given_labels(column: pd.Series, target: Target, from_text: bool) -> tuple[Label, ...]:
    """Each class as the user's rows most often spell it, with its spaces, zeros and type."""
    if not target.classes:
        return ()
    codes, cells = pd.factorize(column)
    commonest = pd.Series(codes).groupby(target.values).agg(lambda own: own.mode()[0])
    spelled = cells.take(commonest.to_numpy()).tolist()
    labels = [cell.item() if isinstance(cell, np.generic) else cell for cell in spelled]
    # A text file has no types. Labels that look like numbers or booleans are returned as those,
    # but a code such as `01` stays text.
    is_typed = from_text and not isinstance(target.classes[0], str)
    if is_typed and not any(re.match(r"\s*0\d", str(cell)) for cell in labels):
        return target.classes
    return tuple(
        given if isinstance(given, Label) else read
        for given, read in zip(labels, target.classes, strict=True)
    )


def _typed(texts: list[str]) -> list[Label]:
    """Converts the labels to booleans or numbers if all of them look like that."""
    if texts == ["False", "True"]:
        return [False, True]
    if all(text.removeprefix("-").isdecimal() for text in texts):
        return [int(text) for text in texts]
    values = [number(text, ".") for text in texts]
    if [label(value, ".") for value in values if value is not None and np.isfinite(value)] == texts:
        return [float(text) for text in texts]
    return list(texts)


def _check_varies(name: str, distinct: int) -> None:
    if distinct < 2:
        raise BadInput(f"The target '{name}' is constant, so there is nothing to predict.")
