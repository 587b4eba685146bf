"""Regularizers that change how training runs, and leave the objective alone."""

import math

from study.regularizers.base import Regularizer, Strength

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

DROPOUT = Regularizer("dropout", (RATE,), dropout=lambda s: s["rate"])
EARLY_STOPPING = Regularizer("early stopping", (STOP_EPOCH,), last_epoch=lambda s: s["stop_epoch"])
