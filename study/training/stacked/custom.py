"""The user's own module, as a cohort of one replicate: through `torch.func`, or one at a time."""

import inspect
from collections.abc import Callable, Sequence
from fnmatch import fnmatchcase
from typing import Any

import torch
from torch import Tensor, nn

from study import seeds
from study.data.replicate import Replicate
from study.errors import BadInput, suggestion
from study.tasks.base import BuiltInTask
from study.training.stacked.members import Dropout, Members, Stacked
from study.training.stacked.parameters import Gradient, Parameter
from study.usercode.code import UserCode

_DENSE = (nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d)


def build(factory: Callable[..., Any], replicate: Replicate) -> nn.Module:
    """Calls `factory()`, `factory(inputs)` or `factory(inputs, outputs)`, as it asks."""
    shape = replicate.x.shape[1:]
    offered = (shape[0] if len(shape) == 1 else shape, replicate.task.classes or 1)
    needed = [
        p
        for p in inspect.signature(factory).parameters.values()
        if p.default is p.empty and p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)
    ]
    module = factory(*offered[: len(needed)])
    if not isinstance(module, nn.Module):
        raise BadInput(
            f"The model factory returned {type(module).__name__}, not a torch.nn.Module."
        )
    return module


def decayed(module: nn.Module, members: Members) -> dict[str, bool]:
    """For each trainable parameter, whether regularizers act on it."""
    experiment = members.experiment
    flags = {}
    for name, parameter in module.named_parameters():
        path, _, own_name = name.rpartition(".")
        kinds = type(module.get_submodule(path)).__mro__
        normalizes = any(kind.__name__.rstrip("123d").endswith("Norm") for kind in kinds)
        if parameter.requires_grad:
            is_bias = "bias" in own_name
            is_weight = parameter.ndim > 1 and not is_bias
            flags[name] = not normalizes and (
                is_weight or (is_bias and experiment.training.decay_bias)
            )
    for pattern, flag in experiment.model.decay_mask.items():
        if not (matches := [name for name in flags if fnmatchcase(name, pattern)]):
            raise BadInput(
                f"model.decay_mask: '{pattern}' matches nothing. {suggestion(pattern, flags)}"
            )
        flags |= dict.fromkeys(matches, flag)
    return flags


class StackedModule(Stacked):
    """Seeds torch's global generator, from which the module takes its start and its dropout."""

    width = 2048

    def __init__(self, members: Members, code: UserCode) -> None:
        (replicate,), trials = members.replicates, len(members.settings)
        self.task, self.trials = members.task, trials
        torch.manual_seed(seeds.derived(replicate.seed, "start"))
        training = members.experiment.training
        self.net = build(code.functions["model.factory"], replicate).to(
            training.device, getattr(torch, training.dtype)
        )
        with torch.no_grad():  # lazy layers take their shapes from a first input
            self.net.eval()(members.tensor(replicate.x[:2]).clone())
        flags = decayed(self.net, members)
        if not flags:
            raise BadInput("The model has no parameter to train.")
        own = {name: self.net.get_parameter(name) for name in flags}
        self.parameters = [Parameter(own[n].detach()[None], trials, flags[n]) for n in flags]
        self.state = {
            name: p.value.view(trials, *own[name].shape).detach().requires_grad_()
            for name, p in zip(flags, self.parameters, strict=True)
        }
        self.leaves = list(self.state.values())
        buffers = dict(self.net.named_buffers())
        if trials == 1:  # the module runs as it is, on the cohort's memory
            for name, parameter in own.items():
                parameter.data = self.state[name].detach()[0]
            self.leaves = list(own.values())
            self.buffers = [buffer[None, None] for buffer in buffers.values()]
        else:
            self.state |= {name: torch.stack([b] * trials) for name, b in buffers.items()}
            self.buffers = [self.state[name][None] for name in buffers]
        self._add_dropout(members)

    def _add_dropout(self, members: Members) -> None:
        """The dropout arm drops the inputs of each linear layer, unless those are the data."""
        dropout, self.hooks = Dropout.of(members), []
        self.rates = torch.zeros(self.trials) if dropout is None else dropout.rates[:, 0]
        self.rate = self.rates[0]
        if dropout is None:
            return

        def drop(layer: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
            if not layer.training:
                return None
            return inputs[0] * dropout.kept(dropout.noise(*inputs[0].shape)[0], self.rate)

        layers = [m for m in self.net.modules() if isinstance(m, (*_DENSE, nn.Embedding))]
        linear = [layer for layer in layers[1:] or layers if isinstance(layer, nn.Linear)]
        if not linear:
            raise BadInput("The arm 'dropout' needs an nn.Linear layer, whose inputs it drops.")
        self.hooks = [layer.register_forward_pre_hook(drop) for layer in linear]

    def _each(self, then: Callable[[Any], Tensor], x: Tensor, training: bool) -> Tensor:
        """`then(module(x))` for each trial: [1, trial, ...]."""
        if self.net.training != training:
            self.net.train(training)
        rows = x[0].clone()  # a module may change its input in place
        if self.trials == 1:
            return then(self.net(rows))[None, None]

        def member(state: dict[str, Tensor], rate: Tensor) -> Tensor:
            self.rate = rate
            return then(torch.func.functional_call(self.net, state, (rows,)))

        stacked: Tensor = torch.vmap(member, randomness="same")(self.state, self.rates)
        return stacked[None]

    def _losses(self, x: Tensor, y: Tensor, training: bool) -> Tensor:
        if isinstance(task := self.task, BuiltInTask):
            return task.mean_loss(self._outputs(x, training), y.view(1, 1, 1, -1))
        return self._each(lambda output: task.module_loss(output, y[0]), x, training)

    def _outputs(self, x: Tensor, training: bool) -> Tensor:
        task = self.task
        assert isinstance(task, BuiltInTask)
        return self._each(lambda output: task.columns(output, x.shape[1]), x, training)

    def gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        with torch.enable_grad():
            total = self._losses(x, y, training=True).sum()
        gradients = torch.autograd.grad(total, self.leaves, materialize_grads=True)
        return [gradient.reshape(1, self.trials, -1).contiguous() for gradient in gradients]

    def outputs(self, x: Tensor) -> Tensor:
        return self._outputs(x, training=False)

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        return self._losses(x, y, training=False)

    def module(self) -> nn.Module:
        """The trained module of a cohort of one."""
        for hook in self.hooks:
            hook.remove()
        return self.net.eval()
