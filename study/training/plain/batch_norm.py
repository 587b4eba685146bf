"""Measures the statistics of batch norm anew, for weights that were not trained with them."""

from collections.abc import Callable
from typing import Any

from torch import nn

from study import seeds
from study.regularizers.procedures import BATCH_NORM_BATCHES
from study.training import order
from study.training.outcome import TRAIN
from study.training.plain.scorer import Scorer, evaluating


def match_batch_norm(scorer: Scorer, module: nn.Module, run: Callable[..., Any]) -> None:
    """Takes the mean over the first epoch's batches, with dropout off as it is in scoring.

    The module is in training mode, and a layer that it keeps frozen stays as it is. `run` calls
    the module, perhaps with other parameters and buffers than its own.
    """
    kind = nn.modules.batchnorm._BatchNorm
    layers = [layer for layer in module.modules() if isinstance(layer, kind) and layer.training]
    if not layers:
        return
    rows, seed, training = scorer.parts[TRAIN], scorer.replicate.seed, scorer.experiment.training
    positions = next(order.epochs(seed, rows.count, training.batch_size))[:BATCH_NORM_BATCHES]
    forward, momenta = scorer.forward(module), [layer.momentum for layer in layers]
    with evaluating(module, seed):
        batches = rows.read(positions, seeds.derived(seed, "augmentation", 1))
        for count, batch in enumerate(batches, 1):
            for layer in layers:
                layer.train().momentum = 1 / count
            forward(run, batch.to(training.device, rows.dtype))
    for layer, momentum in zip(layers, momenta, strict=True):
        layer.momentum = momentum
