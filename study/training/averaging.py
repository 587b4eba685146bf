"""Keeps a running mean of the weights, for one module or for a whole cohort."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from torch import Tensor


class Average:
    """It starts at the weights after the first step, as torch's `AveragedModel` does."""

    def __init__(
        self,
        values: Sequence[Tensor],
        buffers: Sequence[Tensor],
        share: Tensor | float,
        match_buffers: Callable[[], None],
    ) -> None:
        """`share` is that of the newest weights. `match_buffers` measures the buffers anew."""
        self._values, self._buffers = values, buffers
        self._share, self._match_buffers = share, match_buffers
        self.means, self._is_empty = [value.detach().clone() for value in values], True

    def update(self) -> None:
        for mean, value in zip(self.means, self._values, strict=True):
            mean.lerp_(value, 1.0 if self._is_empty else self._share)
        self._is_empty = False

    def apply(self) -> None:
        """Puts the mean in the place of the weights."""
        for mean, value in zip(self.means, self._values, strict=True):
            value.copy_(mean)
        self._match_buffers()

    @contextmanager
    def applied(self) -> Iterator[None]:
        """Afterwards training goes on as if nothing had happened."""
        state = [*self._values, *self._buffers]
        saved = [tensor.clone() for tensor in state]
        self.apply()
        yield
        for tensor, before in zip(state, saved, strict=True):
            tensor.copy_(before)
