"""Gives torch the same settings in the caller's process as in a new worker."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch

from study.config.experiment import TrainingSettings
from study.errors import BadInput
from study.training.repeatable import repeatable_numpy


@contextmanager
def repeatable(training: TrainingSettings) -> Iterator[None]:
    """Gradients are off inside. torch is left as it was found."""
    device = torch.device(training.device)
    settings: list[tuple[Callable[[], Any], Callable[[Any], Any], Any]] = [
        (torch.get_num_threads, torch.set_num_threads, training.threads),
        (torch.get_default_dtype, torch.set_default_dtype, torch.float32),
        (torch.get_float32_matmul_precision, torch.set_float32_matmul_precision, "highest"),
        # Decayed weights pass through the subnormal numbers, which are many times slower.
        (lambda: False, torch.set_flush_denormal, True),
    ]
    with (
        repeatable_numpy(training),
        torch.random.fork_rng([] if device.type == "cpu" else [device], device_type=device.type),
        torch.autocast(device.type, enabled=False),
        torch.no_grad(),
        warnings.catch_warnings(),
        ExitStack() as restore,
    ):
        warnings.filterwarnings("ignore", "There is a performance drop")  # vmap's, of an operator
        for read, write, value in settings:
            if (before := read()) != value:
                restore.callback(write, before)
                write(value)
        yield


def check_device(device: str) -> None:
    place = torch.device(device)
    if (place.index or 0) >= getattr(torch, place.type).device_count():
        raise BadInput(f"training.device is {device}, but torch finds no such GPU here.")
