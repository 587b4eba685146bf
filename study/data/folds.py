"""Makes one replicate of a table. Its encoding and scaling are learned from its training rows."""

import pandas as pd

from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw, Replicate
from study.data.splits import Splits
from study.data.tables.encoding import Encoder
from study.data.tables.table import Table
from study.tasks.base import Task


def fold(table: Table, experiment: ResolvedExperiment, draw: Draw, task: Task) -> Replicate:
    splits = Splits(table, experiment)
    train, held = splits.rows(draw)
    y, y_held = table.target[train], table.target[held]
    encoder, unpenalized, shift, scale = None, [], 0.0, 1.0
    if isinstance(table.features, pd.DataFrame):
        encoder, x = Encoder.fit_transform(
            table.features.iloc[train], table.missing, table.decimal, table.missing_indicators
        )
        x_held = encoder.transform(table.features.iloc[held])
        unpenalized = [at for at, name in enumerate(encoder.sources) if name in table.unpenalized]
        if task.rescalable:
            # A network needs a target of unit scale. A linear model does not, and an unscaled
            # target keeps its λ comparable with other libraries.
            shift = float(y.mean())
            scale = 1.0 if experiment.model.kind == "linear" else float(y.std()) or 1.0
            y, y_held = (y - shift) / scale, (y_held - shift) / scale
    else:  # a custom model gets the user's tensors as they are
        x, x_held = table.features[train], table.features[held]
    return Replicate(
        x,
        y,
        x_held,
        y_held,
        draw.seed(experiment.seed),
        task,
        unpenalized=tuple(unpenalized),
        encoder=encoder,
        y_shift=shift,
        y_scale=scale,
        blocks=splits.confirmation_blocks(train, held) if draw.purpose == "confirm" else None,
    )
