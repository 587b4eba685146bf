"""How a model is called on a batch and scored, as lines of torch."""

from pydantic import BaseModel


class BatchLines(BaseModel):
    unpack: list[str] = ["x, y = batch"]  # from a DataLoader's `batch` to `x` and `y`
    call: str = "output = model(x)"
    # These three are expressions.
    loss: str
    partner_loss: str  # against `y[partner]`
    uniform_loss: str  # against the target in which all classes are equal; empty without classes
    inputs: list[str] = ["x"]  # the real-valued ones, as in `x['pixel_values']`
