"""What a regularizer is made of: its strengths, its hooks, its exact form and its lines of code.

The convention is to minimize mean loss + λ·Ω(w). Hooks use tensor methods only, so that settings
can be checked and reports written without importing torch.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from study.regularizers.lines import Lines

if TYPE_CHECKING:
    from numpy.random import Generator
    from torch import Tensor

# One trial's values: the learning rate `lr` and its arm's strengths.
Setting = dict[str, float]
# A hook gets one setting as numbers, or several settings as tensors [trial, 1]. It returns the same
# form.
Hook = Callable[[Mapping[str, Any]], Any]
Ends = tuple[float, float]
# Given a purpose, each replicate's random stream for it.
Streams = Callable[[str], Sequence["Generator"]]


class Target(NamedTuple):
    share: Tensor  # of the loss: [replicate or 1, trial or 1]
    rows: Tensor  # [replicate, row]: the row of the batch whose target each row is scored against


class TrainingBatch(NamedTuple):
    """A batch as an arm may change it. Its loss is a weighted sum of losses against targets."""

    inputs: Sequence[Tensor]  # the real-valued ones, each [replicate, trial or 1, row, ...]
    targets: Sequence[Target]
    exempt: tuple[int, ...]  # the columns in `data.unpenalized`
    uniform: Tensor | None = None  # the share of the target in which all classes are equal


BatchHook = Callable[[TrainingBatch, Mapping[str, "Tensor"], Streams], TrainingBatch]


@dataclass(frozen=True)
class Conditions:
    """What decides whether an arm makes sense in a study."""

    has_classes: bool
    batch_size: int
    has_real_inputs: bool = True
    other_inputs: Sequence[str] = ()  # a clause for each, such as "the input is a mask"


@dataclass(frozen=True)
class Axis:
    """The range of one searched value. Equal ends pin it."""

    low: float
    high: float
    log: bool = True
    step: float | None = None

    def nearest(self, value: float) -> float:
        """The nearest value that lies in the range, and on one of its steps if it has any."""
        value = min(max(value, self.low), self.high)
        if self.step:
            value = round(self.low + self.step * round((value - self.low) / self.step), 12)
        return float(value)

    def place(self, value: float) -> float:
        """The value's position in the range, from 0 at the low end to 1 at the high end."""
        if self.log:
            return math.log(value / self.low) / math.log(self.high / self.low)
        return (value - self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Scales:
    """What the data and the model say about sensible strengths."""

    decay: Ends  # from too little to too much L2
    threshold: Ends  # the same for L1
    l2_radius: Ends
    l1_radius: Ends
    subset: int  # the largest number of non-zero weights worth trying
    epochs: int
    inputs: float = 1.0  # their standard deviation


@dataclass(frozen=True)
class Strength:
    """One searched value."""

    name: str
    neutral: float  # the value at which it does nothing
    default: Callable[[Scales], Ends]
    log: bool = True
    step: float | None = None  # 1 means a whole number
    symbol: str = ""  # in sentences, if it is not the name
    caption: str = ""  # on a figure's axis, if it is not the symbol
    allows: Callable[[float], bool] = lambda value: value > 0
    rule: str = "must be above 0"  # `allows`, in words
    # The widest range worth searching, given the numbers of penalized weights and of epochs.
    widest: Callable[[int, int], Ends] = lambda weights, epochs: (0, math.inf)

    @classmethod
    def from_zero(cls, name: str, default: Callable[[Scales], Ends], **more: Any) -> Strength:
        """A strength that does nothing at 0, and may take any value from there."""
        return cls(name, 0, default, allows=lambda v: v >= 0, rule="cannot be negative", **more)

    @property
    def whole(self) -> bool:
        return self.step == 1

    def objection(self, low: float, high: float) -> str | None:
        """Why this range cannot be searched, if it cannot."""
        if not (self.allows(low) and self.allows(high)):
            return f"{self.name} {self.rule}"
        if self.whole and (low % 1 or high % 1):
            return f"{self.name} is a whole number"
        if self.log and low == 0 < high:
            return "a log scale cannot hold 0; the arm 'none' covers that value"
        return None


@dataclass(frozen=True)
class ExactForm:
    """How a linear model is solved to convergence: with a penalty, or as the best subset."""

    reference: str  # its name among a report's references
    penalty: Callable[[Mapping[str, float]], tuple[float, float]] | None = None  # λ, L1 ratio
    subset: Hook | None = None  # the number of non-zero weights
    always_shown: bool = False  # as a reference, even if the study does not have this arm


@dataclass(frozen=True)
class Regularizer:
    """One arm. Every hook is optional, and training applies those that are given."""

    label: str
    strengths: tuple[Strength, ...] = ()  # the main one first
    decay: Hook | None = None  # the coefficient of ½‖w‖²
    decay_to_start: Hook | None = None  # the coefficient of ½‖w − w₀‖²
    threshold: Hook | None = None  # the coefficient of ‖w‖₁, applied by a proximal step
    # Maps the penalized weights [..., weight] to the allowed set, after each step.
    project: Callable[[Tensor, Mapping[str, Tensor]], Tensor] | None = None
    dropout: Hook | None = None  # the rate
    batch: BatchHook | None = None  # changes each training batch
    ascent: Hook | None = None  # how far uphill from the weights the gradient is taken
    # If this is given, a moving average of the weights is scored in place of the weights. It gets
    # the settings as tensors and the number of steps in an epoch. It returns the newest weights'
    # share of the average.
    average: Callable[[Mapping[str, Tensor], int], Tensor] | None = None
    last_epoch: Hook | None = None
    # A term of the training loss: the module and one setting → a scalar.
    penalty: Callable[[Any, Setting], Tensor] | None = None
    lines: Lines | None = None  # the hooks in torch; `decay`, `threshold`, `last_epoch` need none
    # Each returns the reason, if any, why the arm cannot work in a study. The reason is worded to
    # follow the arm's name.
    objections: tuple[Callable[[Conditions], str | None], ...] = ()
    in_module: tuple[str, ...] = ()  # the strengths that the user's own factory or loop applies
    parts: tuple[str, ...] = ()  # of a combination: its arms
    sparse: bool = False  # it gives exact zeros
    exact: ExactForm | None = None
    equivalent: str | None = None  # another arm, whose exact solutions it shares
    implied: Setting = field(default_factory=dict)  # values that are reported but not searched

    @property
    def strength(self) -> str | None:
        """The name of the main strength."""
        return self.strengths[0].name if self.strengths else None

    @property
    def neutral(self) -> Setting:
        return {strength.name: strength.neutral for strength in self.strengths}

    @property
    def grows_stronger(self) -> bool:
        """Whether a larger main strength regularizes more."""
        return not self.strengths or self.strengths[0].neutral == 0

    @property
    def stacks(self) -> bool:
        """Whether its trials can train together."""
        return not (self.penalty or self.in_module)

    @property
    def runs_module(self) -> bool:
        """Whether the arm changes how the user's module is called, so that it must be tried."""
        return any((self.dropout, self.batch, self.ascent, self.average, self.penalty))

    @property
    def leaves_steps_alone(self) -> bool:
        """Whether its strength only says which weights are scored, as a last epoch does."""
        return len(self.strengths) == 1 and bool(self.average or self.last_epoch)

    @property
    def is_l2(self) -> bool:
        return len(self.strengths) == 1 and self.decay is not None

    @property
    def is_l1(self) -> bool:
        return len(self.strengths) == 1 and self.threshold is not None

    def epochs_trained(self, setting: Setting, planned: int) -> int:
        """The planned number of epochs, or fewer if this setting stops early."""
        return int(min(planned, self.last_epoch(setting))) if self.last_epoch else planned

    def coefficients(self, setting: Setting) -> tuple[float, float]:
        """The coefficients of ‖w‖₁ and of ½‖w‖²."""
        l1, l2 = (hook(setting) if hook else 0 for hook in (self.threshold, self.decay))
        return l1, l2
