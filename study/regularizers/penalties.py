"""Penalties on the size of the weights: L2, L1, their mix, and L2 around the start."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING

from study.regularizers.base import ExactForm, Regularizer, Strength
from study.regularizers.lines import Lines

if TYPE_CHECKING:
    from torch import Tensor

LAMBDA = Strength.from_zero("lambda", lambda scales: scales.decay, symbol="λ")
L1_RATIO = Strength(
    "l1_ratio",
    neutral=0.5,
    default=lambda scales: (0.1, 0.9),
    log=False,
    step=0.2,
    symbol="L1 ratio",
    allows=lambda value: 0 < value <= 1,
    rule="must be above 0 and at most 1",
    widest=lambda weights, epochs: (0.1, 0.9),  # beyond these it is all but L2 or L1
)


def soft_threshold(w: Tensor, amount: Tensor) -> Tensor:
    """sign(w)·max(|w| − amount, 0), the proximal map of the L1 norm."""
    return w - w.clamp(-amount, amount)


NONE = Regularizer(
    "no regularization",
    exact=ExactForm("least_squares", lambda s: (0, 0), always_shown=True),
    implied={LAMBDA.name: 0},
)
L2 = Regularizer(
    "weight decay (L2)",
    (LAMBDA,),
    decay=lambda s: s["lambda"],
    exact=ExactForm("exact_ridge", lambda s: (s["lambda"], 0), always_shown=True),
)
L2_SP = Regularizer(
    "decay toward the starting weights (L2-SP)",
    (LAMBDA,),
    decay_to_start=lambda s: s["lambda"],
    lines=Lines(
        setup="starts = [w.detach().clone() for w in weights]",
        coupled="""
distance = sum((w - start).square().sum() for w, start in zip(weights, starts))
({lambda} * distance / 2).backward()""",
        decoupled="""
for w, start in zip(weights, starts):
    w.data.lerp_(start, {lambda} * optimizer.param_groups[0]["lr"])""",
    ),
)
L1 = Regularizer(
    "the L1 penalty",
    (replace(LAMBDA, default=lambda scales: scales.threshold),),
    threshold=lambda s: s["lambda"],
    sparse=True,
    exact=ExactForm("exact_lasso", lambda s: (s["lambda"], 1)),
)
ELASTIC_NET = Regularizer(
    "the elastic net",
    (
        replace(
            LAMBDA, default=lambda s: (min(s.threshold[0], s.decay[1] / 1e4), 2 * s.threshold[1])
        ),
        L1_RATIO,
    ),
    decay=lambda s: s["lambda"] * (1 - s["l1_ratio"]),
    threshold=lambda s: s["lambda"] * s["l1_ratio"],
    sparse=True,
    exact=ExactForm("exact_elastic_net", lambda s: (s["lambda"], s["l1_ratio"])),
)
