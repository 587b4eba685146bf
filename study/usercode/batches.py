"""The forms that the user's batches may take, and how their module is called with each form."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import torch
from torch import Tensor, nn

LABELS = "labels"
Arguments = tuple[Any, ...] | dict[str, Any]


class Batch(NamedTuple):
    x: Any  # a tensor, or a tuple or a mapping of them
    y: Tensor  # classes are numbered from 0
    labels: Any = None  # the original targets, if the batch was a mapping; `forward` may take them

    def to(self, device: torch.device | str, dtype: torch.dtype, copy: bool = False) -> "Batch":
        """Moves the batch to the device. Only floating-point tensors are cast to `dtype`."""

        def moved(value: Any) -> Any:
            if not isinstance(value, Tensor):
                return value.to(device)
            return value.to(device, dtype if value.is_floating_point() else None, copy=copy)

        return Batch(*(mapped(moved, part) for part in self))


def mapped(change: Callable[[Any], Any], x: Any) -> Any:
    """Applies `change` to each tensor in `x`, and to each object with a `to`, such as a graph."""
    if isinstance(x, Mapping):
        return {name: mapped(change, part) for name, part in x.items()}
    if hasattr(x, "to"):
        return change(x)
    return [mapped(change, part) for part in x] if isinstance(x, tuple | list) else x


def tensors(x: Any) -> Iterator[Tensor]:
    if isinstance(x, Tensor):
        yield x
    elif isinstance(x, Mapping | tuple | list):
        for part in x.values() if isinstance(x, Mapping) else x:
            yield from tensors(part)


def called(module: Callable[..., Any], arguments: Arguments) -> Any:
    return module(**arguments) if isinstance(arguments, dict) else module(*arguments)


def logits(output: Any) -> Any:
    """The logits, also from a module that returns more than those, as Hugging Face's models do."""
    if isinstance(output, Mapping) and "logits" in output:
        return output["logits"]
    return getattr(output, "logits", output)


@dataclass(frozen=True)
class Call:
    """How a module is called with a batch.

    A tuple or a mapping of inputs is unpacked if `forward` takes its parts. Otherwise it is passed
    as one argument.
    """

    form: Literal["whole", "positional", "keywords"]
    unwanted: tuple[str, ...] = ()  # keys that `forward` does not take
    takes_labels: bool = False

    @classmethod
    def of(cls, module: nn.Module, batch: Batch) -> Self:
        x = batch.x
        if isinstance(x, Tensor) or not isinstance(x, dict | list):
            return cls("whole")
        named = dict(inspect.signature(module.forward).parameters)
        kinds = {parameter.kind for parameter in named.values()}
        if isinstance(x, list):
            has_room = len(named) >= len(x) or inspect.Parameter.VAR_POSITIONAL in kinds
            return cls("positional" if has_room else "whole")
        takes_any = inspect.Parameter.VAR_KEYWORD in kinds
        if not (takes_any or named.keys() & x.keys()):
            return cls("whole")
        unwanted = () if takes_any else tuple(key for key in x if key not in named)
        return cls("keywords", unwanted, batch.labels is not None and LABELS in named)

    def arguments(self, batch: Batch) -> Arguments:
        if self.form != "keywords":
            return (batch.x,) if self.form == "whole" else tuple(batch.x)
        wanted = {key: value for key, value in batch.x.items() if key not in self.unwanted}
        return wanted | ({LABELS: batch.labels} if self.takes_labels else {})

    def lines(self, batch: Batch) -> list[str]:
        """The report's lines of code that compute `output` and `y` from a DataLoader's `batch`."""
        start = ["x, y = batch"]
        if batch.labels is not None:
            start = ["x = dict(batch)", f'y = x.pop("{LABELS}")']
        elif isinstance(batch.x, list):
            start = ["x, y = list(batch[0] if len(batch) == 2 else batch[:-1]), batch[-1]"]
        if self.unwanted:
            start += [f"x = {{key: x[key] for key in x if key not in {list(self.unwanted)}}}"]
        x = {"whole": "x", "positional": "*x", "keywords": "**x"}[self.form]
        return [*start, f"output = model({x}{f', {LABELS}=y' * self.takes_labels})"]
