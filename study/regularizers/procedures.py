"""Regularizers that change how training runs, and leave the objective alone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from study.regularizers.base import Regularizer, Strength
from study.regularizers.lines import Lines

if TYPE_CHECKING:
    from torch import Tensor

BATCH_NORM_BATCHES = 100  # from at most this many, the statistics of averaged weights are taken

RATE = Strength(
    "rate",
    neutral=0,
    default=lambda scales: (0.01, 0.9),
    log=False,
    caption="dropout rate",
    allows=lambda value: value < 1,
    rule="must be below 1",
    widest=lambda weights, epochs: (0.01, 0.99),
)
STOP_EPOCH = Strength(
    "stop_epoch",
    neutral=math.inf,
    default=lambda scales: (1, scales.epochs),
    step=1,
    symbol="last epoch",
    widest=lambda weights, epochs: (1, epochs),
)
HALF_LIFE = Strength.from_zero(
    "half_life",
    lambda scales: (scales.epochs / 200, scales.epochs / 4),
    symbol="half-life",
    caption="half-life in epochs",
    widest=lambda weights, epochs: (0, epochs),
)
RHO = Strength.from_zero("rho", lambda scales: (0.005, 1), symbol="ρ")


def newest_share(setting: Mapping[str, Tensor], steps_per_epoch: int) -> Tensor:
    """1 − ½^(1/steps), for a half-life of that many steps."""
    return -(-math.log(2) / (setting["half_life"] * steps_per_epoch)).expm1()


DROPOUT = Regularizer(
    "dropout",
    (RATE,),
    dropout=lambda s: s["rate"],
    lines=Lines(
        setup="""
# Dropout acts on the inputs of each linear layer, unless those are the data.
def drop(layer, inputs):
    return F.dropout(inputs[0], {rate}, layer.training)
kinds = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Embedding
layers = [layer for layer in model.modules() if isinstance(layer, kinds)]
for layer in layers[1:] or layers:
    if isinstance(layer, nn.Linear):
        layer.register_forward_pre_hook(drop)"""
    ),
)
EARLY_STOPPING = Regularizer("early stopping", (STOP_EPOCH,), last_epoch=lambda s: s["stop_epoch"])
EMA = Regularizer(
    "weight averaging (EMA)",
    (HALF_LIFE,),
    average=newest_share,
    lines=Lines(
        setup="""
decay = 0.5 ** (1 / ({half_life} * len(loader)))  # of the average, in each step
trained, means = list(named.values()), []""",
        after_step="""
means = means or [p.detach().clone() for p in trained]
for mean, p in zip(means, trained):
    mean.lerp_(p.detach(), 1 - decay)""",
        end=f"""
for mean, p in zip(means, trained):
    p.data.copy_(mean)
# Batch norm needs the statistics of the averaged weights.
kind = nn.modules.batchnorm._BatchNorm
norms = [layer for layer in model.train().modules() if isinstance(layer, kind) and layer.training]
model.eval()
for count, batch in zip(range(1, {BATCH_NORM_BATCHES + 1}), loader if norms else []):
    for layer in norms:
        layer.train().momentum = 1 / count
    {{unpack}}
    {{forward}}
model.eval()""",
    ),
)
SAM = Regularizer(
    "sharpness-aware minimization (SAM)",
    (RHO,),
    ascent=lambda s: s["rho"],
    lines=Lines(
        first_pass="""
# A first pass finds the way uphill. The second gets the same dropout masks.
with torch.random.fork_rng():
    {backward}
saved = [(t, t.detach().clone()) for t in (*model.parameters(), *model.buffers())]
moved = [p for p in model.parameters() if p.grad is not None]
length = nn.utils.get_total_norm([p.grad for p in moved])
for p in moved:
    p.data += {rho} * p.grad / (length + 1e-12)""",
        after_backward="""
for t, before in saved:
    t.data.copy_(before)""",
    ),
)
