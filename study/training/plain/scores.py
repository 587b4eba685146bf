"""One module's scores on some rows, kept in a form that also gives those of any subset."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from study.data.replicate import Replicate
from study.tasks.metrics import Metric, own_values
from study.tasks.own_loss import aligned
from study.usercode.batches import logits

# A loss that is no mean over rows is given at most this many rows at once, since one that
# compares all pairs, as Cox's does, needs memory for their square.
MOST_ROWS_AT_ONCE = 10_000
_MOST_OUTPUTS_KEPT = 2**25


class _Values(NamedTuple):
    """Each array ends in one entry for each prediction."""

    values: np.ndarray
    y: np.ndarray
    rows: np.ndarray


def as_array(tensor: Tensor) -> np.ndarray:
    tensor = tensor.detach().cpu()
    return (tensor.float() if tensor.dtype in (torch.half, torch.bfloat16) else tensor).numpy()


class Scores:
    def __init__(
        self,
        replicate: Replicate,
        metrics: Iterable[Metric],
        batches: Iterable[tuple[np.ndarray, Any, Tensor]],
    ) -> None:
        """Each batch is its rows' positions, the module's output and the target."""
        self.task, self._replicate, self._metrics = replicate.task, replicate, tuple(metrics)
        self._pieces: dict[Metric | None, list[_Values]] = defaultdict(list)  # None is the loss
        self._outputs: list[tuple[np.ndarray, Tensor, Tensor]] | None = []
        self._kept = 0
        for batch in batches:
            self._add(*batch)
        self._values = {
            key: _Values(*(np.concatenate(arrays, -1) for arrays in zip(*pieces, strict=True)))
            for key, pieces in self._pieces.items()
        }
        self._pieces.clear()

    def _add(self, rows: np.ndarray, output: Any, target: Tensor) -> None:
        predicted = self.task.predicted(logits(output), target)
        losses = self.task.losses(predicted) if predicted else None
        if losses is None:
            self._add_whole(rows, output, target)
        if predicted:
            owners = rows if predicted.rows is None else rows[as_array(predicted.rows)]
            outputs, y = as_array(predicted.outputs), as_array(predicted.y)
        if predicted and losses is not None:
            self._pieces[None].append(_Values(as_array(losses)[None], y, owners))
        for metric in self._metrics:
            if metric.function:
                is_class = predicted is not None and self.task.classes
                own = self._own(metric, output, predicted.y if predicted and is_class else target)
                self._pieces[metric].append(_Values(own[None], rows, rows))
            elif predicted:
                values = self._replicate.row_values(metric, outputs, y)
                self._pieces[metric].append(_Values(values, y, owners))

    def _own(self, metric: Metric, output: Any, target: Tensor) -> np.ndarray:
        assert metric.function is not None
        pair, rows = aligned(output, target), self._replicate
        if rows.y_shift or rows.y_scale != 1:
            pair = pair[0] * rows.y_scale + rows.y_shift, pair[1] * rows.y_scale + rows.y_shift
        return own_values(metric.function, *pair)

    def _add_whole(self, rows: np.ndarray, output: Any, target: Tensor) -> None:
        """For the user's own loss. Where outputs cannot be joined, a row scores its batch's."""
        loss = np.full((1, len(rows)), self.task.module_loss(output, target).item())
        self._pieces[None].append(_Values(loss, rows, rows))
        if (
            self._outputs is None
            or not isinstance(output, Tensor)
            or output.shape[:1] != rows.shape
        ):
            self._outputs = None
            return
        self._outputs.append((rows, output, target))
        self._kept += output.numel()
        _, first, first_target = self._outputs[0]
        alike = (first.shape[1:], first_target.shape[1:]) == (output.shape[1:], target.shape[1:])
        if not alike or self._kept > _MOST_OUTPUTS_KEPT:
            self._outputs = None

    def _chosen(self, key: Metric | None, rows: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        values, y, owners = self._values[key]
        chosen = slice(None) if rows is None else np.isin(owners, rows, kind="table")
        return values[:, chosen], y[chosen]

    def loss(self, rows: np.ndarray | None = None) -> float:
        if not self._outputs:
            return float(self._chosen(None, rows)[0].mean(dtype=float))
        positions, outputs, targets = zip(*self._outputs, strict=True)
        owners, output, target = np.concatenate(positions), torch.cat(outputs), torch.cat(targets)
        chosen = np.ones(len(owners), bool) if rows is None else np.isin(owners, rows)
        count = -(-len(owners) // MOST_ROWS_AT_ONCE)
        groups = [
            g for at in range(count) if len(g := np.flatnonzero(chosen & (owners % count == at)))
        ]
        losses = [self.task.module_loss(output[group], target[group]).item() for group in groups]
        return float(np.average(losses, weights=[len(group) for group in groups]))

    def error(self, metric: Metric, rows: np.ndarray | None = None) -> float:
        """NaN where the module's output does not give this metric."""
        if metric not in self._values:
            return np.nan
        return float(metric.error(*self._chosen(metric, rows)))
