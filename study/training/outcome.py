"""What training returns, as NumPy arrays, so that the study's own process needs no torch."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from study.data.tables.encoding import Encoder
    from study.records import Risk

TRAIN, HELD_OUT, NORM, L1_NORM, NONZEROS = range(5)
MAX_POINTS = 300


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
    unsaved: str = ""  # why it could not be pickled
    selected: list[str] = field(default_factory=list)  # the features with a non-zero weight
    quality: dict[str, float] = field(default_factory=dict)
    risk: Risk | None = None
    # On a fixed test set, for training and for held-out rows: each block's (loss, rows).
    blocks: tuple[np.ndarray, ...] = ()


@dataclass(frozen=True)
class Outcome:
    """Every array starts [trial, replicate]. Losses are in the target's units."""

    curves: np.ndarray  # [..., checkpoint, TRAIN | HELD_OUT | NORM]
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
