"""The optimizers, by the name that `training.optimizer` gives them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Optimizer:
    label: str  # its class in torch.optim
    options: tuple[str, ...] = ()  # the `training` settings that it takes as keywords
    adaptive: bool = False  # each step moves each weight by about the learning rate
    decoupled: bool = False  # its weight decay shrinks the weights, and is no penalty


OPTIMIZERS = {
    "sgd": Optimizer("SGD", ("momentum",)),
    "adam": Optimizer("Adam", ("betas",), adaptive=True),
    "adamw": Optimizer("AdamW", ("betas",), adaptive=True, decoupled=True),
}
