"""Classification of each token or pixel. The loss is the mean over those that are not ignored."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from study.errors import BadInput
from study.tasks.base import Predicted, Task
from study.tasks.metrics import ACCURACY, Metric

if TYPE_CHECKING:
    from torch import Tensor

TOKENS = "tokens"
IGNORED = -100  # torch's mark for a target that does not count, such as padding


class Tokens(Task):
    loss_name = "the mean cross-entropy of a token"

    @property
    def qualities(self) -> tuple[Metric, ...]:
        return (ACCURACY,)

    @property
    def has_classes(self) -> bool:
        return True

    def takes(self, metric: Metric) -> bool:
        return metric is ACCURACY or metric.for_classes is None

    def module_loss(self, output: Any, target: Tensor) -> Tensor:
        from torch.nn.functional import cross_entropy

        total = cross_entropy(_flat(output, target), target.reshape(-1), reduction="sum")
        return total / (target != IGNORED).sum().clamp(min=1)

    def uniform_loss(self, output: Any, target: Tensor) -> Tensor:
        counted = target.reshape(-1) != IGNORED
        total = _flat(output, target).log_softmax(-1).mean(-1).where(counted, 0).sum()
        return -total / counted.sum().clamp(min=1)

    def uniform_line(self, output: str, target: str, width: int) -> str:
        counted = f"{target}.reshape(-1) != {IGNORED}"
        return f"-{output}.reshape(-1, {width}).log_softmax(1)[{counted}].mean()"

    def predicted(self, output: Any, target: Tensor) -> Predicted:
        y = target.reshape(-1)
        counted = (y != IGNORED).nonzero()[:, 0]
        return Predicted(
            _flat(output, target)[counted].mT, y[counted], counted // target[0].numel()
        )

    def losses(self, predicted: Predicted) -> Tensor:
        from torch.nn.functional import cross_entropy

        return cross_entropy(predicted.outputs.mT, predicted.y, reduction="none")

    def loss_line(self, output: str, target: str, width: int) -> str:
        return f"F.cross_entropy({output}.reshape(-1, {width}), {target}.reshape(-1))"


def has_classes_second(output: Tensor, target: Tensor) -> bool:
    """Whether the output is [row, class, ...], as for images. For text, the classes come last."""
    return output.shape[:-1] != target.shape and output.shape[:1] + output.shape[2:] == target.shape


def _flat(output: Any, target: Tensor) -> Tensor:
    """The logits as [token, class]."""
    shape = getattr(output, "shape", None)
    if shape is not None and has_classes_second(output, target):
        output = output.movedim(1, -1)
    elif shape is None or shape[:-1] not in (target.shape, (target.numel(),)):
        got = type(output).__name__ if shape is None else tuple(shape)
        raise BadInput(
            f"For targets of shape {tuple(target.shape)} the model returned {got}. If a row has "
            "several whole numbers as targets, they are taken as tokens. Each token needs a logit "
            "for each class. For other targets, give your own model.loss."
        )
    flat: Tensor = output.reshape(target.numel(), -1)
    return flat
