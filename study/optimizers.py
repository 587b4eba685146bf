"""The optimizers, by the name that `training.optimizer` gives them."""

from dataclasses import dataclass

OWN_LOOP = "own"  # whatever the user's loop uses


@dataclass(frozen=True)
class Optimizer:
    label: str  # its class in torch.optim
    options: tuple[str, ...] = ()  # the `training` settings that it takes as keywords
    adaptive: bool = False  # each step moves each weight by about the learning rate
    decoupled: bool = False  # its weight decay shrinks the weights, and is no penalty
    stacks: bool = False  # `study.training.stacked.updates` has its rule


OPTIMIZERS = {
    "sgd": Optimizer("SGD", ("momentum",), stacks=True),
    "adam": Optimizer("Adam", ("betas",), adaptive=True, stacks=True),
    "adamw": Optimizer("AdamW", ("betas",), adaptive=True, decoupled=True, stacks=True),
}
