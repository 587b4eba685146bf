"""What is stored to explain why a network gained. Each value is a mean over replicates."""

from pydantic import BaseModel

WIDEST_TEMPERATURE = 1e4  # a temperature lies between this and its inverse


class Pair(BaseModel):
    control: float
    arm: float

    @property
    def gain(self) -> float:
        return self.control - self.arm


class Calibration(BaseModel):
    """The test log loss, before and after dividing the logits by one temperature."""

    temperature: Pair  # fitted on validation rows
    before: Pair
    after: Pair


class EarlyStop(BaseModel):
    """The control at its best validation epoch."""

    epoch: int  # where folds are nested, the median of theirs
    error: float  # on the test rows


class Seeds(BaseModel):
    """Fits on the same rows that differ in their seeds alone."""

    count: int
    variance: Pair  # their mean test error, less the error of their averaged output


class Gain(BaseModel):
    """The featured arm against the control. A part is None where it could not be measured."""

    calibration: Calibration | None = None
    early_stop: EarlyStop | None = None
    seeds: Seeds | None = None


class Layer(BaseModel):
    """The norm of one penalized tensor, at each of its epochs."""

    name: str
    control: list[float]
    arm: list[float]


class Decay(BaseModel):
    arm: str
    strength: float  # its λ
    # After this many epochs, a change of the weights has faded to 1/e of its size. None where the
    # optimizer has no such time, or is not known.
    memory: float | None
    control_epochs: list[int]
    arm_epochs: list[int]
    layers: list[Layer]
