"""Regularizers that change the inputs or the targets of each training batch."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from study.regularizers.base import (
    Conditions,
    Regularizer,
    Streams,
    Strength,
    Target,
    TrainingBatch,
)
from study.regularizers.lines import Lines

if TYPE_CHECKING:
    from torch import Tensor

SMOOTHING = Strength(
    "smoothing",
    neutral=0,
    default=lambda scales: (0.005, 0.5),
    allows=lambda value: 0 <= value < 1,
    rule="must be at least 0 and below 1",
    widest=lambda weights, epochs: (0, 0.9),
)
ALPHA = Strength.from_zero("alpha", lambda scales: (0.05, 4), symbol="α")
SIGMA = Strength.from_zero("sigma", lambda s: (0.02 * s.inputs, 2 * s.inputs), symbol="σ")


def _widened(values: Tensor, x: Tensor) -> Tensor:
    """With further axes of length 1, so that the values broadcast against the input `x`."""
    return values.reshape(*values.shape, *[1] * (x.ndim - values.ndim))


def smooth(batch: TrainingBatch, setting: Mapping[str, Tensor], streams: Streams) -> TrainingBatch:
    """The target becomes (1 − ε)·one-hot + ε/K."""
    smoothing = setting["smoothing"].mT
    targets = [Target(share * (1 - smoothing), rows) for share, rows in batch.targets]
    return batch._replace(targets=targets, uniform=smoothing)


def mix(batch: TrainingBatch, setting: Mapping[str, Tensor], streams: Streams) -> TrainingBatch:
    """Each row becomes m·itself + (1 − m)·another row of the batch, with one m ~ Beta(α, α).

    A replicate's trials share the quantile of m. It comes from the upper half, because m and
    1 − m give the same mixtures. So α = 0 leaves the batch as it is.
    """
    from scipy.special import betaincinv  # slow to import

    own, alpha = batch.targets[0].rows, setting["alpha"].mT.numpy(force=True).astype(float)
    quantiles = [[stream.uniform(0.5, 1)] for stream in streams("mixup")]
    partners = own.new_tensor(np.array([s.permutation(own.shape[1]) for s in streams("mixup")]))
    m = setting["alpha"].new_tensor(np.where(alpha > 0, betaincinv(alpha, alpha, quantiles), 1))
    inputs = [
        x.take_along_dim(_widened(partners[:, None], x), 2).lerp(x, _widened(m, x))
        for x in batch.inputs
    ]
    kept = [Target(share * m, rows) for share, rows in batch.targets]
    lent = [Target(share * (1 - m), rows.gather(1, partners)) for share, rows in batch.targets]
    return batch._replace(inputs=inputs, targets=kept + lent)


def add_noise(
    batch: TrainingBatch, setting: Mapping[str, Tensor], streams: Streams
) -> TrainingBatch:
    """x + σ·N(0, I). A replicate's trials share the noise."""
    inputs = []
    for x in batch.inputs:
        noise = np.array([s.standard_normal(x.shape[2:], np.float32) for s in streams("noise")])
        noise[..., list(batch.exempt)] = 0
        inputs.append(x.addcmul(x.new_tensor(noise)[:, None], _widened(setting["sigma"].mT, x)))
    return batch._replace(inputs=inputs)


def _needs_classes(conditions: Conditions) -> str | None:
    return (
        None
        if conditions.has_classes
        else "needs classes, and this study's targets are not read as classes"
    )


def _needs_rows_to_mix(conditions: Conditions) -> str | None:
    if conditions.other_inputs:
        return f"averages the inputs of two rows, but {conditions.other_inputs[0]}"
    if conditions.batch_size < 2:
        return "mixes the rows of a batch, so training.batch_size must be at least 2"
    return None


def _needs_real_inputs(conditions: Conditions) -> str | None:
    if conditions.has_real_inputs:
        return None
    return f"needs an input of real numbers, but {'; '.join(conditions.other_inputs)}"


LABEL_SMOOTHING = Regularizer(
    "label smoothing",
    (SMOOTHING,),
    batch=smooth,
    objections=(_needs_classes,),
    lines=Lines(
        loss="""
# Label smoothing, as F.cross_entropy(..., label_smoothing={smoothing}) does it.
loss = (1 - {smoothing}) * loss + {smoothing} * {uniform_loss}"""
    ),
)
MIXUP = Regularizer(
    "mixup",
    (ALPHA,),
    batch=mix,
    objections=(_needs_rows_to_mix,),
    lines=Lines(
        inputs="""
m = torch.distributions.Beta({alpha}, {alpha}).sample().item()
partner = torch.randperm(len(y))
{x} = m * {x} + (1 - m) * {x}[partner]""",
        targets="loss = m * loss + (1 - m) * {partner_loss}",
    ),
)
INPUT_NOISE = Regularizer(
    "input noise",
    (SIGMA,),
    batch=add_noise,
    objections=(_needs_real_inputs,),
    lines=Lines(inputs="{x} = {x} + {sigma} * torch.randn_like({x})"),
)
