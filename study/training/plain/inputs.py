"""Tells a batch's real-valued inputs, which an arm may change, from its ids and masks."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import torch
from torch import Tensor, nn

from study.usercode.batches import Batch, mapped


def _parts(x: Any, name: str = "x") -> Iterator[tuple[str, Any]]:
    """Each part of the input, with the expression that reaches it."""
    if isinstance(x, Mapping):
        for key, part in x.items():
            yield from _parts(part, f"{name}[{key!r}]")
    elif isinstance(x, tuple | list):
        for at, part in enumerate(x):
            yield from _parts(part, f"{name}[{at}]")
    else:
        yield name, x


def _is_mask(name: str, part: Tensor, others: Sequence[Tensor]) -> bool:
    """It is called one, or it has a 0 or a 1 for each position of another input."""

    def is_binary(tensor: Tensor) -> bool:
        return bool(((tensor == 0) | (tensor == 1)).all())

    covered = (other for other in others if other.shape[: part.ndim] == part.shape)
    is_like_one = part.ndim > 1 and is_binary(part) and not all(map(is_binary, covered))
    return "mask" in name.lower() or is_like_one


def _looked_up(module: nn.Module, run: Callable[[], Any]) -> list[Any] | None:
    """The ids that the module's embeddings get. None if it fails."""
    ids: list[Any] = []
    with ExitStack() as hooks:
        for layer in module.modules():
            if isinstance(layer, nn.Embedding | nn.EmbeddingBag):
                note = layer.register_forward_pre_hook(
                    lambda _, given: ids.extend(each.tolist() for each in given[:1])
                )
                hooks.enter_context(note)
        try:
            run()
        except (IndexError, RuntimeError):
            return None
    return ids


class Inputs:
    def __init__(self, batch: Batch) -> None:
        parts = dict(_parts(batch.x))
        tensors = [part for part in parts.values() if isinstance(part, Tensor)]
        self._batch, self.real = batch, list[str]()  # as in `x["pixel_values"]`
        self.others: list[str] = []  # what each of them is, as a clause
        for name, part in parts.items():
            if not (isinstance(part, Tensor) and part.shape[:1] == batch.y.shape[:1]):
                self._set_aside(name, "is not a tensor with one entry for each row")
            elif not part.is_floating_point():
                self._set_aside(name, "holds whole numbers, such as token ids")
            elif _is_mask(name, part, tensors):
                self._set_aside(name, "is a mask")
            else:
                self.real.append(name)

    def _set_aside(self, name: str, reason: str) -> None:
        self.others.append(f"the input{'' if name == 'x' else f' {name}'} {reason}")

    def set_ids_aside(self, module: nn.Module, run: Callable[[Batch], Any]) -> None:
        """Ids may be stored as floats. Lowering them then changes what the embeddings get."""
        if not any(isinstance(each, nn.Embedding | nn.EmbeddingBag) for each in module.modules()):
            return

        def ids(lowered: str | None) -> list[Any] | None:
            pairs = zip(self.real, self.of(self._batch), strict=True)
            values = [(x - 0.6).where(x != 0, x) if n == lowered else x.clone() for n, x in pairs]
            return _looked_up(module, lambda: run(self.replaced(self._batch, values)))

        usual = ids(None) if self.real else None
        for name in [name for name in self.real if ids(name) != usual]:
            self.real.remove(name)
            self._set_aside(name, "holds the ids of an embedding")

    def of(self, batch: Batch) -> list[Tensor]:
        parts = dict(_parts(batch.x))
        return [parts[name] for name in self.real]

    def replaced(self, batch: Batch, values: Sequence[Tensor]) -> Batch:
        new = {id(old): value for old, value in zip(self.of(batch), values, strict=True)}
        return batch._replace(x=mapped(lambda part: new.get(id(part), part), batch.x))

    @property
    def spread(self) -> float:
        """The standard deviation of the real-valued inputs, or 1 if they have none."""
        values = [x.flatten() for x in self.of(self._batch)]
        spread = torch.cat(values).std().nan_to_num(0).item() if values else 0
        return spread or 1.0
