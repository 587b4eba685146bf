"""An experiment's settings. The defaults written here are the textbook's; see `defaults.py`."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BeforeValidator, Field, NonNegativeFloat

from study.config.data import Listed, Names, Section, SyntheticData, TableData
from study.errors import BadInput, suggestion
from study.optimizers import OPTIMIZERS, Optimizer
from study.regularizers import CONTROL, REGULARIZERS
from study.regularizers.base import Regularizer, Strength
from study.regularizers.combination import PLUS, combined
from study.regularizers.own import own_arm

S = TypeVar("S", bound=Section)
SchemeName = Literal["fresh", "test_set", "nested"]
SCHEDULES = ("constant", "cosine")
Fraction = Annotated[float, Field(ge=0, lt=1)]


def _ends(value: object) -> object:
    """Reads a range. A single number stands for both ends, which fixes the value."""
    ends = value.split(",") if isinstance(value, str) else value
    if isinstance(ends, int | float):
        return (ends, ends)
    return (*ends, *ends) if isinstance(ends, list) and len(ends) == 1 else ends


Range = Annotated[tuple[NonNegativeFloat, NonNegativeFloat], BeforeValidator(_ends)]


def changed(section: S, **values: Any) -> S:
    return section.model_copy(update=values)


class ModelSettings(Section):
    kind: Literal["linear", "mlp", "custom"] = "linear"
    init_std: float | None = Field(1.0, ge=0, le=1e6)
    bias_init_std: float = Field(0.0, ge=0, le=1e6)
    widths: Annotated[tuple[Annotated[int, Field(ge=1)], ...], Listed] = Field(
        (64, 64), min_length=1, max_length=100
    )
    activation: Literal["relu", "tanh", "gelu"] = "relu"
    factory: str | None = None
    loss: str | None = None
    decay_mask: Mapping[str, bool] = {}
    pretrained: bool | None = None
    new_parameters: Names = ()  # of a pretrained module: those that start at random


class TrainingSettings(Section):
    optimizer: str = "sgd"  # a key of `study.optimizers.OPTIMIZERS`, "exact", "own", or code
    behaves_like: Literal["sgd", "adam", "adamw"] | None = None  # of an optimizer given as code
    loop: str | None = None
    epochs: int = Field(100, ge=1, le=1_000_000)
    batch_size: int | None = Field(1, ge=1)
    form: Literal["penalty", "optimizer"] = "penalty"
    decay_bias: bool = False
    momentum: Fraction = 0.0
    betas: Annotated[tuple[Fraction, Fraction], Listed] = (0.9, 0.999)
    schedule: str = "constant"  # or "cosine", or code
    warmup_epochs: float = Field(0, ge=0)
    clip_norm: float | None = Field(None, gt=0)
    dtype: Literal["float32", "float64"] = "float32"
    device: str = Field("cpu", pattern=r"^(cpu|mps|cuda(:\d+)?)$")
    threads: int = Field(1, ge=1, le=256)
    stacked: bool | None = None

    @property
    def exact(self) -> bool:
        return self.optimizer == "exact"

    @property
    def has_l2_in_loss(self) -> bool:
        """Whether L2 must be a term of the loss, and cannot be the optimizer's weight decay.

        The two differ only under clipping, which shortens a penalty's gradient but not a decay.
        """
        return bool(self.clip_norm) and self.form == "penalty" and not self.algorithm.decoupled

    @property
    def algorithm(self) -> Optimizer:
        """The optimizer's traits.

        An exact solution counts as SGD, because the report's torch code reaches it by SGD.
        """
        if self.exact or self.optimizer in OPTIMIZERS:
            return OPTIMIZERS["sgd" if self.exact else self.optimizer]
        like = OPTIMIZERS[self.behaves_like or "sgd"]
        return replace(like, label="your own optimizer", options=(), stacks=False)


class SearchSettings(Section):
    arms: Names = Field(("none", "l2"), min_length=1)
    metric: str = "loss"  # or a key of `study.tasks.metrics.METRICS`, or code
    control: bool = True  # `study train` trains its one arm without it
    trials: int = Field(64, ge=1, le=20_000)
    replicates: int | None = Field(16, ge=1, le=1_000)
    sampler: Literal["tpe", "gp", "guided", "qmc", "grid"] = "tpe"
    round_size: int = Field(16, ge=1, le=1_024)
    prune: bool = False
    ranges: Mapping[str, Range] = {}
    arm_ranges: Mapping[str, Mapping[str, Range]] = {}

    def ranges_of(self, arm: str) -> dict[str, tuple[float, float]]:
        return {**self.ranges, **self.arm_ranges.get(arm, {})}

    def pins(self, name: str, arms: Sequence[str]) -> bool:
        """Whether the user has fixed this value in all of these arms."""
        ranges = [self.ranges_of(arm).get(name) for arm in arms]
        return all(ends is not None and ends[0] == ends[1] for ends in ranges)


class ConfirmSettings(Section):
    replicates: int | None = Field(200, ge=1, le=10_000)
    scheme: SchemeName | None = "fresh"
    margin: Fraction = 0.01  # the smallest change that matters, as a share of the error


class OwnRegularizer(Section):
    range: Range
    log: bool = True
    neutral: float = 0
    whole: bool = False
    penalty: str | None = None

    def strength(self, name: str) -> Strength:
        return Strength(
            name,
            self.neutral,
            lambda scales: self.range,
            self.log,
            step=1 if self.whole else None,
            allows=lambda value: value >= 0,
            rule="cannot be negative",
        )


class SweepSettings(Section):
    """A sweep: the comparison once for each value of one setting."""

    setting: str
    values: Annotated[tuple[Any, ...], Listed] = Field(min_length=2, max_length=100)
    # Other settings that change in step with it, one value for each of `values`.
    along: Mapping[str, tuple[Any, ...]] = {}
    # For each arm, a published ‖w‖ for each of `values`, which the report shows beside its own.
    published_norms: Mapping[str, tuple[float, ...]] = {}


class Experiment(Section):
    question: str = "Does regularization help this model on this data?"
    seed: int = Field(0, ge=0, lt=2**63)
    data: SyntheticData | TableData = Field(SyntheticData(), discriminator="kind")
    model: ModelSettings = ModelSettings()
    training: TrainingSettings = TrainingSettings()
    search: SearchSettings = SearchSettings()
    confirm: ConfirmSettings = ConfirmSettings()
    regularizers: Mapping[str, OwnRegularizer] = {}
    vary: SweepSettings | None = None

    @property
    def arms(self) -> tuple[str, ...]:
        """The arms, each once, the control first."""
        control = (CONTROL,) if self.search.control else ()
        return tuple(dict.fromkeys((*control, *self.search.arms)))

    @property
    def single_arms(self) -> dict[str, Regularizer]:
        """The arms, with each combination replaced by its parts."""
        return {part: self.regularizer(part) for arm in self.arms for part in arm.split(PLUS)}

    def complete(self, setting: Mapping[str, float]) -> dict[str, float]:
        """A trial's setting as the user's code gets it, with every other strength turned off."""
        result = {}
        for arm in map(self.regularizer, (*self.regularizers, *self.arms)):
            for strength in arm.strengths:
                value = float(setting.get(strength.name, strength.neutral))
                is_whole = strength.whole and math.isfinite(value)
                result[strength.name] = int(value) if is_whole else value
        return result | {name: value for name, value in setting.items() if name not in result}

    @property
    def can_stack(self) -> bool:
        """Whether the stacking fitter has a rule for all that the settings ask for."""
        training = self.training
        return (
            training.algorithm.stacks
            and training.schedule in SCHEDULES
            and training.device != "mps"
            and all(self.regularizer(arm).stacks for arm in self.arms)
        )

    def regularizer(
        self, arm: str, functions: Mapping[str, Callable[..., Any]] | None = None
    ) -> Regularizer:
        """The regularizer of this arm. An arm of the user's replaces a built-in arm of that name.

        Only training needs `functions`, which holds the user's penalties.
        """
        if PLUS in arm:
            names = arm.split(PLUS)
            if CONTROL in names or len(set(names)) < len(names):
                raise BadInput(f"The arm '{arm}' must combine different regularizers.")
            return combined({name: self.regularizer(name, functions) for name in names})
        if own := self.regularizers.get(arm):
            penalty = (functions or {}).get(f"regularizers.{arm}.penalty")
            return own_arm(own.strength(arm), own.penalty is not None, penalty)
        if arm not in REGULARIZERS:
            hint = suggestion(arm, [*REGULARIZERS, *self.regularizers])
            raise BadInput(f"There is no arm '{arm}'. {hint}")
        return REGULARIZERS[arm]
