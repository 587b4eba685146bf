"""The dropout arm, for a module that was not built with it."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from study.errors import BadInput

DENSE = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Embedding)


def kept(noise: Tensor, rate: Any) -> Tensor:
    """The mask of inverted dropout, given noise that is uniform on [0, 1)."""
    mask: Tensor = (noise >= rate).to(noise.dtype) / (1 - rate)
    return mask


def dropped_layers(module: nn.Module) -> list[nn.Module]:
    """Each linear layer, unless its inputs are the data."""
    layers = [layer for layer in module.modules() if isinstance(layer, DENSE)]
    return [layer for layer in layers[1:] or layers if isinstance(layer, nn.Linear)]


@contextmanager
def dropping(
    module: nn.Module, stream: np.random.Generator, rate: Callable[[], Any]
) -> Iterator[None]:
    """Drops the inputs of those layers in training. Trials share the noise of their `stream`."""

    def drop(layer: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...] | None:
        if not layer.training:
            return None
        x, *others = inputs
        noise = torch.from_numpy(stream.random(x.shape, np.float32)).to(x.device, x.dtype)
        return x * kept(noise, rate()), *others

    if not (layers := dropped_layers(module)):
        raise BadInput("The arm 'dropout' needs an nn.Linear layer, whose inputs it drops.")
    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_pre_hook(drop))
        yield
