"""Keeps a network's outputs on held-out rows, or a sample of them, to explain its gain."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from study import seeds
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate

_VALUES_OF_A_FIT, _VALUES_OF_AN_ARM = 2**20, 2**23
_FEWEST_PREDICTIONS = 200


class HeldOutputs(NamedTuple):
    """In the target's units. A row of tokens has a prediction for each token."""

    outputs: np.ndarray  # [output, prediction]
    y: np.ndarray  # [prediction]


def kept_outputs(
    experiment: ResolvedExperiment,
    replicate: Replicate,
    shape: tuple[int, float],
    batches: Iterable[tuple[np.ndarray, np.ndarray]],
) -> HeldOutputs | None:
    """`shape` is about that of all outputs. Fits on the same rows keep the same sample.

    None if so few predictions would fit that they say little, as with a large vocabulary.
    """
    width, count = shape
    room = min(_VALUES_OF_A_FIT, _VALUES_OF_AN_ARM / experiment.confirm.replicates) / width
    if room < min(count, _FEWEST_PREDICTIONS):
        return None
    stream, parts = seeds.stream(experiment.seed, "kept outputs"), []
    for outputs, y in batches:
        is_kept = stream.random(len(y)) * count < room
        parts.append((outputs[:, is_kept], y[is_kept]))
    outputs, y = (np.concatenate(each, -1) for each in zip(*parts, strict=True))
    if replicate.y_shift or replicate.y_scale != 1:
        outputs, y = (
            each.astype(float) * replicate.y_scale + replicate.y_shift for each in (outputs, y)
        )
    return HeldOutputs(outputs, y)
