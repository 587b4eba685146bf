"""What training returns, as NumPy arrays, so that the study's own process needs no torch."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import numpy as np

from study.tasks.metrics import LOSS

if TYPE_CHECKING:
    from study.data.tables.encoding import Encoder
    from study.records import Risk, Structure
    from study.training.held_outputs import HeldOutputs

TRAIN, HELD_OUT, NORM, L1_NORM, NONZEROS = range(5)
MAX_POINTS = 300
# A fit has diverged if its training loss ends this many times above where it began.
DIVERGENCE = 100
# Given an epoch and each trial's validation score in the first replicate, says which to give up.
Watch = Callable[[int, np.ndarray], np.ndarray]


def error_column(metric: int, part: int) -> int:
    """Where curves hold the error by one of `Replicate.metrics`, on TRAIN or HELD_OUT rows."""
    return NORM + 1 + 2 * metric + part


def judged_column(metric: str) -> int:
    """Where curves hold what the search goes by, given the setting `search.metric`."""
    return HELD_OUT if metric == LOSS else error_column(0, HELD_OUT)


def checkpoints(epochs: int) -> list[int]:
    """The epochs after which a model is scored: all of them, or 300 evenly spaced."""
    return [int(e) for e in np.linspace(1, epochs, min(epochs, MAX_POINTS)).round()]


@dataclass
class Fitted:
    """One fitted model, and what was measured of it besides its losses."""

    encoder: Encoder | None = None
    y_shift: float = 0.0
    y_scale: float = 1.0
    weights: np.ndarray | None = None  # of a linear model: [output, feature], the bias last
    module: bytes | None = None  # of a network fitted on all rows, pickled
    call: dict[str, Any] = field(default_factory=dict)  # how that module takes its inputs
    unsaved: str = ""  # why it could not be pickled
    selected: list[str] = field(default_factory=list)  # the features with a non-zero weight
    quality: dict[str, float] = field(default_factory=dict)
    risk: Risk | None = None
    # On a fixed test set, for training and for held-out rows: each block's (loss, rows).
    blocks: tuple[np.ndarray, ...] = ()
    # The same for the held-out error by each of `Replicate.metrics`, by its name.
    error_blocks: dict[str, np.ndarray] = field(default_factory=dict)
    structure: Structure | None = None  # of a module that was trained as it is
    # Of a network: its outputs, and by epoch the norm of each penalized tensor.
    held_outputs: HeldOutputs | None = None
    layer_norms: dict[int, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    """Every array starts [trial, replicate]. Losses are in the target's units."""

    curves: np.ndarray  # [..., checkpoint, TRAIN | HELD_OUT | NORM | each `error_column`]
    final: np.ndarray  # [..., TRAIN | HELD_OUT | NORM | L1_NORM | NONZEROS]
    ceiling: np.ndarray  # the training loss that marks divergence
    pruned_at: np.ndarray  # an epoch, or 0
    fitted: np.ndarray  # of Fitted, or None

    @property
    def diverged(self) -> np.ndarray:
        sound: np.ndarray = self.final[..., TRAIN] <= self.ceiling
        sound &= np.isfinite(self.final).all(-1)
        return ~sound

    def take(self, replicates: Sequence[int] | np.ndarray) -> Outcome:
        return Outcome(*(getattr(self, f.name)[:, replicates] for f in fields(self)))


def joined(parts: Sequence[Outcome], axis: int) -> Outcome:
    """Along trials (0) or replicates (1)."""
    names = (f.name for f in fields(Outcome))
    return Outcome(
        *(np.concatenate([getattr(part, name) for part in parts], axis) for name in names)
    )
