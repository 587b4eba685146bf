"""The regularizers, each defined once: its strengths, their ranges, and what it does to a step.

The convention is to minimize mean loss + λ·Ω(w). Only tensor methods are used here, so that
settings can be checked, and reports written, without importing torch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torch import Tensor

    # Each strength as a column, one row per trial.
    Strengths = Mapping[str, Tensor]

# One trial's values: the learning rate `lr` and its arm's strengths.
Setting = dict[str, float]
Hook = Callable[["Strengths"], "Tensor"]


@dataclass(frozen=True)
class Axis:
    """The range of one searched value. Equal ends pin it."""

    low: float
    high: float
    log: bool = True
    step: float | None = None


@dataclass(frozen=True)
class Scales:
    """What the data and the model say about sensible strengths."""

    decay: tuple[float, float]  # from too little to too much L2
    threshold: tuple[float, float]  # the same for L1
    l2_radius: tuple[float, float]
    l1_radius: tuple[float, float]
    weights: int  # how many weights are penalized
    subset: int  # the largest subset of them worth trying
    epochs: int


@dataclass(frozen=True)
class Regularizer:
    """One arm. Every hook is optional, and the training loop applies those that are given."""

    label: str
    axes: Callable[[Scales], dict[str, Axis]]
    # The names of its strengths, the main one first, each with a value at which it does nothing.
    neutral: Setting = field(default_factory=dict)
    # The coefficient of ½‖w‖².
    decay: Hook | None = None
    # The coefficient of ‖w‖₁, applied by a proximal step.
    threshold: Hook | None = None
    # Maps penalized weights [replicate, trial, weight] to the allowed set, after each step.
    project: Callable[[Tensor, Strengths], Tensor] | None = None
    dropout: Hook | None = None
    last_epoch: Hook | None = None
    sparse: bool = False  # it gives exact zeros
    exact: bool = False  # `study.solvers.exact` can solve it

    @property
    def strength(self) -> str | None:
        """The name of the main strength."""
        return next(iter(self.neutral), None)

    @property
    def only_decays(self) -> bool:
        return self.decay is not None and self.threshold is None

    @property
    def grows_stronger(self) -> bool:
        """Whether a larger main strength regularizes more."""
        return next(iter(self.neutral.values()), 0) == 0


def soft_threshold(w: Tensor, amount: Tensor) -> Tensor:
    """sign(w)·max(|w| − amount, 0), the proximal map of the L1 norm."""
    return w - w.clamp(-amount, amount)


def keep_largest(w: Tensor, strengths: Strengths) -> Tensor:
    """Hard thresholding: all but the k largest weights become zero."""
    k = strengths["k"]
    top = w.abs().topk(int(min(k.max().item(), w.shape[-1]))).indices
    places = w.new_ones(top.shape[-1]).cumsum(0)
    return w.new_zeros(w.shape).scatter(-1, top, w.gather(-1, top) * (places <= k))


def onto_l2_ball(w: Tensor, strengths: Strengths) -> Tensor:
    """w·min(1, C/‖w‖)."""
    norm = w.square().sum(-1, keepdim=True).sqrt()
    return w * (strengths["radius"] / norm).clamp(max=1)


def onto_l1_ball(w: Tensor, strengths: Strengths) -> Tensor:
    """Soft thresholding by max over j of (sum of the j largest |w| − C)/j, if that is positive."""
    sums = w.abs().sort(descending=True).values.cumsum(-1)
    counts = w.new_ones(w.shape[-1]).cumsum(0)
    amount = ((sums - strengths["radius"]) / counts).amax(-1, keepdim=True)
    return soft_threshold(w, amount.clamp(min=0))


CONTROL = "none"

REGULARIZERS = {
    CONTROL: Regularizer("no regularization", lambda _: {}, exact=True),
    "l2": Regularizer(
        "weight decay (L2)",
        lambda scales: {"lambda": Axis(*scales.decay)},
        {"lambda": 0},
        decay=lambda s: s["lambda"],
        exact=True,
    ),
    "l1": Regularizer(
        "the L1 penalty",
        lambda scales: {"lambda": Axis(*scales.threshold)},
        {"lambda": 0},
        threshold=lambda s: s["lambda"],
        sparse=True,
        exact=True,
    ),
    "elastic_net": Regularizer(
        "the elastic net",
        lambda scales: {
            "lambda": Axis(
                min(scales.threshold[0], scales.decay[1] / 1e4), 2 * scales.threshold[1]
            ),
            "l1_ratio": Axis(0.1, 0.9, log=False, step=0.2),
        },
        {"lambda": 0, "l1_ratio": 0.5},
        decay=lambda s: s["lambda"] * (1 - s["l1_ratio"]),
        threshold=lambda s: s["lambda"] * s["l1_ratio"],
        sparse=True,
        exact=True,
    ),
    "l0": Regularizer(
        "a limit on non-zero weights (L0)",
        lambda scales: {"k": Axis(max(1, scales.subset // 200), scales.subset, step=1)},
        {"k": math.inf},
        project=keep_largest,
        sparse=True,
        exact=True,
    ),
    "dropout": Regularizer(
        "dropout",
        lambda _: {"rate": Axis(0.01, 0.9, log=False)},
        {"rate": 0},
        dropout=lambda s: s["rate"],
    ),
    "early_stopping": Regularizer(
        "early stopping",
        lambda scales: {"stop_epoch": Axis(1, scales.epochs, step=1)},
        {"stop_epoch": math.inf},
        last_epoch=lambda s: s["stop_epoch"],
    ),
    "l2_ball": Regularizer(
        "the constraint ‖w‖₂ ≤ C",
        lambda scales: {"radius": Axis(*scales.l2_radius)},
        {"radius": math.inf},
        project=onto_l2_ball,
    ),
    "l1_ball": Regularizer(
        "the constraint ‖w‖₁ ≤ C",
        lambda scales: {"radius": Axis(*scales.l1_radius)},
        {"radius": math.inf},
        project=onto_l1_ball,
        sparse=True,
    ),
}
