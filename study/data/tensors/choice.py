"""Decides whether the user's rows are copied into arrays or read live.

Only arrays allow many models to be trained as one stack.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.utils.data import TensorDataset

from study.config.data import TableData
from study.config.experiment import Experiment
from study.data.tensors.datasets import MAX_BYTES, Part
from study.data.tensors.scan import collected
from study.data.tensors.source import ArraySource, LiveSource, from_arrays
from study.errors import BadInput
from study.usercode.failures import refused

_TABLE_KEYS = ("drop", "categorical", "numeric", "missing", "group", "time", "validation", "test")


def tensor_source(parts: Sequence[Any], experiment: Experiment) -> ArraySource:
    """Each of the training, validation and test `parts` is None, a pair of arrays, or a Dataset."""
    settings = experiment.data
    assert isinstance(settings, TableData)
    for key in filter(vars(settings).get, _TABLE_KEYS):
        raise BadInput(f"data.{key} is for tables, and these rows are arrays. Pass a DataFrame.")
    given = {code: part for code, part in enumerate(parts) if part is not None}
    if any(isinstance(part, pd.DataFrame) for part in given.values()):
        raise BadInput("With arrays or a Dataset, validation= and test= cannot be DataFrames.")
    datasets: dict[int, Part] = {}
    for code, part in given.items():
        if not isinstance(part, tuple):
            datasets[code] = Part.of(part, datasets[0].collate_fn if 0 in datasets else None)
    if settings.live and (experiment.training.loop or not all(map(_is_plain, datasets.values()))):
        live = {
            code: datasets[code] if code in datasets else _of_arrays(part, experiment)
            for code, part in given.items()
        }
        source: ArraySource = LiveSource(live, experiment)
    else:
        pairs = given | {code: collected(part) for code, part in datasets.items()}
        source = from_arrays(pairs, experiment, halves_validation=settings.live and bool(datasets))
    source.batch_size = datasets[0].batch_size if 0 in datasets else None
    return source


def _is_plain(part: Part) -> bool:
    """Whether the part is a pair of plain tensors that are small enough to copy."""
    if not (part.is_tensors and len(part)):
        return False
    return bool(len(part) * part.batch([0]).x.nbytes < MAX_BYTES / 4)


def _of_arrays(pair: tuple[Any, Any], experiment: Experiment) -> Part:
    with refused("The arrays cannot be converted to tensors"):
        x, y = (torch.tensor(np.asarray(each)) for each in pair)
    dtype = getattr(torch, experiment.training.dtype)
    return Part(TensorDataset(*(t.to(dtype) if t.is_floating_point() else t for t in (x, y))))
