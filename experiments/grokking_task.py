"""The data and the network of the `grokking` experiment: (a + b) mod 23 from two one-hot inputs."""

import torch
from torch import nn
from torch.utils.data import TensorDataset

MODULUS = 23


def pairs() -> dict[str, TensorDataset]:
    """70% of the pairs train. The others are shared evenly between validation and test."""
    every = torch.cartesian_prod(torch.arange(MODULUS), torch.arange(MODULUS))
    shuffled = every[torch.randperm(len(every), generator=torch.Generator().manual_seed(0))]
    parts = shuffled.tensor_split([int(0.7 * len(every)), int(0.85 * len(every))])
    return {
        name: TensorDataset(
            nn.functional.one_hot(ab, MODULUS).flatten(1).float(), ab.sum(1) % MODULUS
        )
        for name, ab in zip(("train", "validation", "test"), parts, strict=True)
    }


def build() -> nn.Module:
    return nn.Sequential(
        nn.Linear(2 * MODULUS, 128, bias=False), nn.ReLU(), nn.Linear(128, MODULUS, bias=False)
    )
