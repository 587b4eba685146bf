"""Whatever the user's own loss function measures."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from study.tasks.base import Task

if TYPE_CHECKING:
    from torch import Tensor


@dataclass(frozen=True)
class OwnLoss(Task):
    function: Callable[..., Any] | None = None  # None in a report, which needs no code

    loss_name = "your own loss"

    def module_loss(self, output: Any, target: Tensor) -> Tensor:
        assert self.function is not None
        target = target.clone()  # the function may change it in place
        if hasattr(output, "numel") and output.numel() == target.numel():
            # Value for value: (n, 1) against (n,) would broadcast to (n, n).
            output, target = output.reshape(target.shape), target.to(output.dtype)
        loss: Tensor = self.function(output, target)
        return loss.mean()
