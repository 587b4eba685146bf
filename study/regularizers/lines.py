"""An arm's own lines of torch, by their place in the training loop that a report prints."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Lines:
    """The places are in the order of the loop. In each, these names in braces are filled in:

    - a strength's name gives its value;
    - `x` gives a real-valued input, and its line is repeated for each;
    - `partner_loss` is the loss against `y[partner]`, and `uniform_loss` that against all classes;
    - on a line of their own, `unpack` gives the lines from `batch` to `x` and `y`, `forward` those
      from `x` to `output`, and `backward` those from `x` to the gradient.
    """

    setup: str = ""  # before the first epoch, where `weights` lists the penalized tensors
    inputs: str = ""  # changes the batch
    first_pass: str = ""  # before the gradient is taken
    targets: str = ""  # mixes `loss` with the loss against other rows' targets
    loss: str = ""  # changes `loss` in any other way
    penalty: str = ""  # adds to `loss` a term that is no part of the batch's loss
    after_backward: str = ""
    coupled: str = ""  # adds to the gradient, unless the optimizer decouples its weight decay
    decoupled: str = ""  # otherwise, changes the weights just before the optimizer's step
    project: str = ""  # after the step, changes `flat`, the penalized weights as one vector
    after_step: str = ""
    end: str = ""  # after the last epoch, in evaluation mode

    def __add__(self, other: "Lines") -> "Lines":
        pairs = zip(astuple(self), astuple(other), strict=True)
        return Lines(*("\n".join(text.strip("\n") for text in pair if text) for pair in pairs))
