"""Scores besides the loss, by the name that `search.metric` gives them.

Outputs are [..., output, row], in the target's units. A metric is computed in two steps, so that
rows can be scored in batches: first some values for each row, and then one score from all rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from study.errors import BadInput

LOSS = "loss"
Step = Callable[[np.ndarray, np.ndarray], np.ndarray]


def _mean(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(values[..., 0, :].mean(-1))


@dataclass(frozen=True)
class Metric:
    name: str
    label: str  # its name as it reads within a sentence
    of_rows: Step  # outputs and targets → [..., value, row]
    over_rows: Step = _mean  # those values and the targets → [...]
    is_share: bool = False  # it lies between 0 and 1, and higher is better
    for_classes: bool | None = None  # None if it suits any target
    function: Callable[..., Any] | None = None  # set if the metric is the user's own function

    @property
    def is_row_mean(self) -> bool:
        return self.over_rows is _mean

    def error(self, values: np.ndarray, y: np.ndarray) -> np.ndarray:
        """The score as an error, such as 1 − accuracy. Inside a study, lower is always better."""
        return np.asarray(self.shown(self.over_rows(values, y)))

    def shown(self, error: Any) -> Any:
        """Converts an error back to the metric, as from 1 − accuracy to accuracy."""
        return 1 - error if self.is_share else error


def _absolute_errors(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(outputs - y))


def _correct(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    chosen = outputs > 0 if outputs.shape[-2] == 1 else outputs.argmax(-2, keepdims=True)
    return np.asarray(chosen == y)


def _mean_of_classes(values: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.asarray(np.average(values[..., 0, :], -1, 1 / np.bincount(y)[y]))


def _class_scores(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The scores by which AUC ranks the rows, which are log probabilities.

    Two classes get log odds instead, because log probabilities near 0 would tie.
    """
    # A model may rule a class out with a logit of −∞. That logit must still rank last.
    logits = np.nan_to_num(outputs.astype(float), posinf=1e100, neginf=-1e100)
    if logits.shape[-2] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], -2)
    if logits.shape[-2] == 2:
        return np.asarray(logits - logits[..., ::-1, :])
    return np.asarray(logits - np.logaddexp.reduce(logits, -2, keepdims=True))


def _area_under_curve(scores: np.ndarray, y: np.ndarray) -> np.ndarray:
    """The mean AUC of each class against the rest, from the Mann-Whitney U statistic.

    It is NaN if only one class occurs.
    """
    from scipy.stats import rankdata  # slow to import

    present, counts = np.unique(y, return_counts=True)
    if len(present) < 2:
        return np.full(scores.shape[:-2], np.nan)
    sums = (rankdata(scores[..., present, :], axis=-1) * (y == present[:, None])).sum(-1)
    return np.asarray(((sums - counts * (counts + 1) / 2) / (counts * (len(y) - counts))).mean(-1))


ACCURACY = Metric("accuracy", "accuracy", _correct, is_share=True, for_classes=True)
AUC = Metric("auc", "AUC", _class_scores, _area_under_curve, is_share=True, for_classes=True)
METRICS = {
    metric.name: metric
    for metric in (
        ACCURACY,
        Metric("balanced_accuracy", "balanced accuracy", _correct, _mean_of_classes, True, True),
        AUC,
        Metric("mae", "mean absolute error", _absolute_errors, for_classes=False),
    )
}


def metric_for(setting: str, function: Callable[..., Any] | None = None) -> Metric | None:
    """The metric that the setting names, or None for the loss.

    A report can leave out `function`, since it never computes the user's own metric.
    """
    if setting == LOSS or setting in METRICS:
        return METRICS.get(setting)

    def of_rows(outputs: np.ndarray, y: np.ndarray) -> np.ndarray:
        """Calls the user's function with what a module would return for these rows."""
        import torch

        assert function is not None
        models = torch.tensor(outputs.reshape(-1, *outputs.shape[-2:])).mT.squeeze(-1)
        values = [own_values(function, output, torch.tensor(y)) for output in models]
        return np.reshape(values, (*outputs.shape[:-2], 1, -1))

    name = setting.rpartition(":")[2]
    return Metric("metric", name if name.isidentifier() else "metric", of_rows, function=function)


def own_values(function: Callable[..., Any], output: Any, target: Any) -> np.ndarray:
    """What the user's metric gives for each row of one batch."""
    import torch

    values = torch.as_tensor(function(output, target)).cpu().double()
    if values.shape[:1] != target.shape[:1] and values.numel() != len(target):
        raise BadInput(
            f"For {len(target)} rows, search.metric returned the shape {tuple(values.shape)}. "
            "It must give one value for each row, where lower is better."
        )
    return values.reshape(len(target), -1).mean(1).numpy(force=True)
