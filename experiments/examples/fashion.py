"""A small convolutional network on Fashion-MNIST, with random crops and flips.

The images are Zalando Research's (Xiao, Rasul and Vollgraf 2017, MIT licence), from Debian's
package dataset-fashion-mnist.
"""

import gzip
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

FOLDER = Path("/usr/share/datasets/fashion-mnist")


class Images(Dataset):
    def __init__(self, images: torch.Tensor, labels: torch.Tensor, augments: bool) -> None:
        self.images, self.labels, self.augments = images, labels, augments

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, at: int) -> tuple[torch.Tensor, torch.Tensor]:
        image = self.images[at] / 255
        if self.augments:
            top, left = torch.randint(5, (2,)).tolist()
            image = nn.functional.pad(image, (2, 2, 2, 2))[:, top : top + 28, left : left + 28]
            image = image.flip(-1) if torch.rand(()) < 0.5 else image
        return image, self.labels[at]


def read(name: str, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    images, labels = (
        np.frombuffer(gzip.decompress((FOLDER / f"{name}-{kind}-ubyte.gz").read_bytes()), np.uint8)
        for kind in ("images-idx3", "labels-idx1")
    )
    pixels = images[16:].reshape(-1, 1, 28, 28)[:count]
    return torch.tensor(pixels), torch.tensor(labels[8:][:count]).long()


def data() -> dict[str, DataLoader | Dataset]:
    train = Images(*read("train", 1_500), augments=True)
    return {
        "train": DataLoader(train, batch_size=64, shuffle=True),
        "validation": Images(*read("t10k", 2_000), augments=False),
    }


def network() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 16, 3, stride=2), nn.BatchNorm2d(16), nn.ReLU()),
        *(nn.Conv2d(16, 32, 3, stride=2), nn.BatchNorm2d(32), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(32 * 6 * 6, 10)),
    )


def nesterov(groups: list[dict], lr: float) -> torch.optim.Optimizer:
    return torch.optim.SGD(groups, lr, momentum=0.9, nesterov=True)


def one_cycle(optimizer: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    return torch.optim.lr_scheduler.OneCycleLR(optimizer, optimizer.param_groups[0]["lr"], steps)
