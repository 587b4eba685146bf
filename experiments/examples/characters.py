"""A small transformer that predicts the next character. Its output layer is its embedding.

The text is from Debian's package fortunes.
"""

from pathlib import Path

import torch
from torch import nn
from torch.utils.data import TensorDataset

TEXT = Path("/usr/share/games/fortunes/literature")
LENGTH, WIDTH, CHARACTERS = 32, 48, 128


def data() -> TensorDataset:
    """The pieces do not overlap, so no held-out character is trained on."""
    codes = torch.tensor(list(TEXT.read_bytes()[: 400 * (LENGTH + 1)])).clamp(max=CHARACTERS - 1)
    pieces = codes.view(-1, LENGTH + 1)
    return TensorDataset(pieces[:, :-1], pieces[:, 1:])


class Transformer(nn.Module):
    def __init__(self, drop: float = 0.0) -> None:
        super().__init__()
        self.embedding = nn.Embedding(CHARACTERS, WIDTH)
        nn.init.normal_(self.embedding.weight, std=0.05)
        self.position = nn.Parameter(torch.zeros(LENGTH, WIDTH))
        self.layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, drop, batch_first=True)
        self.head = nn.Linear(WIDTH, CHARACTERS, bias=False)
        self.head.weight = self.embedding.weight

    def no_weight_decay(self) -> set[str]:
        return {"position"}

    def forward(self, codes: torch.Tensor) -> torch.Tensor:
        mask = nn.Transformer.generate_square_subsequent_mask(LENGTH, codes.device)
        return self.head(self.layer(self.embedding(codes) + self.position, mask, is_causal=True))
