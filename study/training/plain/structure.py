"""What a report needs to know of a module that has been trained."""

import torch
from torch import nn

from study.records import Structure
from study.training.decay_mask import decayed
from study.training.plain.forward import placement
from study.training.plain.scorer import Scorer
from study.usercode.batches import tensors
from study.usercode.export import preserved
from study.usercode.randomness import Randomness


def structure(module: nn.Module, scorer: Scorer) -> Structure:
    flags = decayed(module, scorer.experiment)
    own = {name: module.get_parameter(name) for name in flags}
    return Structure(
        parameters=sum(parameter.numel() for parameter in own.values()),
        weights=sum(own[name].numel() for name, flag in flags.items() if flag),
        exceptions={name: flag for name, flag in flags.items() if flag != (own[name].ndim > 1)},
        has_dropout=_is_random_in_training(module, scorer),
        lines=scorer.forward(module).lines(),
    )


def _is_random_in_training(module: nn.Module, scorer: Scorer) -> bool:
    """Trying it finds dropout in any form: a layer, a function, or an option of attention."""
    forward, (device, dtype), outputs = scorer.forward(module), placement(module), []
    for seed in range(2):
        with preserved(module), Randomness().seeded(seed, device):
            output, _ = forward(module.train(), forward.example.to(device, dtype, copy=True))
            outputs.append([tensor.clone() for tensor in tensors(output)])
    return not all(torch.allclose(a, b, equal_nan=True) for a, b in zip(*outputs, strict=True))
