"""Constraints on the weights, which a projection restores after each step."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from study.regularizers.base import ExactForm, Regularizer, Strength
from study.regularizers.lines import Lines
from study.regularizers.penalties import soft_threshold

if TYPE_CHECKING:
    from torch import Tensor

K = Strength(
    "k",
    neutral=math.inf,
    default=lambda scales: (max(1, scales.subset // 200), scales.subset),
    step=1,
    caption="k, the weights kept",
    widest=lambda weights, epochs: (1, weights),
)
RADIUS = Strength("radius", neutral=math.inf, default=lambda scales: scales.l2_radius, symbol="C")


def keep_largest(w: Tensor, setting: Mapping[str, Tensor]) -> Tensor:
    """Hard thresholding: all but the k largest weights become zero."""
    k = setting["k"]
    top = w.abs().topk(int(min(k.max().item(), w.shape[-1]))).indices
    places = w.new_ones(top.shape[-1]).cumsum(0)
    return w.new_zeros(w.shape).scatter(-1, top, w.gather(-1, top) * (places <= k))


def onto_l2_ball(w: Tensor, setting: Mapping[str, Tensor]) -> Tensor:
    """w·min(1, C/‖w‖)."""
    norm = w.square().sum(-1, keepdim=True).sqrt()
    return w * (setting["radius"] / norm).clamp(max=1)


def onto_l1_ball(w: Tensor, setting: Mapping[str, Tensor]) -> Tensor:
    """Soft thresholding by max over j of (sum of the j largest |w| − C)/j, if that is positive."""
    sums = w.abs().sort(descending=True).values.cumsum(-1)
    counts = w.new_ones(w.shape[-1]).cumsum(0)
    amount = ((sums - setting["radius"]) / counts).amax(-1, keepdim=True)
    return soft_threshold(w, amount.clamp(min=0))


L0 = Regularizer(
    "a limit on non-zero weights (L0)",
    (K,),
    project=keep_largest,
    lines=Lines(project="flat[flat.abs().argsort(descending=True)[{k}:]] = 0"),
    sparse=True,
    exact=ExactForm("best_subset", subset=lambda s: s["k"]),
)
L2_BALL = Regularizer(
    "the constraint ‖w‖₂ ≤ C",
    (RADIUS,),
    project=onto_l2_ball,
    lines=Lines(project="flat *= ({radius} / flat.norm()).clamp(max=1)"),
)
L1_BALL = Regularizer(
    "the constraint ‖w‖₁ ≤ C",
    (replace(RADIUS, default=lambda scales: scales.l1_radius),),
    project=onto_l1_ball,
    lines=Lines(
        project="""
excess = flat.abs().sort(descending=True).values.cumsum(0) - {radius}
cut = (excess / torch.ones_like(flat).cumsum(0)).max().clamp(min=0)
flat -= flat.clamp(-cut, cut)"""
    ),
    sparse=True,
    equivalent="l1",
)
