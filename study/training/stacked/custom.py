"""The user's own module, as a cohort of one replicate, through `torch.func`."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

import torch
from torch import Tensor, nn

from study import seeds
from study.regularizers.base import Target, TrainingBatch
from study.training.decay_mask import decayed
from study.training.dropout import dropping
from study.training.plain.batch_norm import match_batch_norm
from study.training.plain.scorer import Member, Scorer
from study.training.stacked.members import Members, Stacked
from study.training.stacked.parameters import Gradient, Parameter
from study.usercode.batches import Batch


class StackedModule(Stacked):
    """The user's module, stacked.

    Each trial is scored by itself, just as if it had trained alone.
    """

    width = 1

    def __init__(self, members: Members, net: nn.Module) -> None:
        """The module's own dropout draws from torch's global generator.

        The hooks that are added to `net` are never removed.
        """
        (replicate,), self.trials = members.replicates, len(members.settings)
        self.net, self.scorer = net, Scorer(members.experiment, replicate, in_full=False)
        net.train()
        self.forward, self.flags = self.scorer.forward(net), decayed(net, members.experiment)
        own = {name: net.get_parameter(name) for name in self.flags}
        self.parameters = [
            Parameter(own[name].detach()[None], self.trials, flag)
            for name, flag in self.flags.items()
        ]
        self.state = {
            name: p.value.view(self.trials, *own[name].shape).detach().requires_grad_()
            for name, p in zip(own, self.parameters, strict=True)
        }
        self.leaves = list(self.state.values())
        buffers = {name: torch.stack([b] * self.trials) for name, b in net.named_buffers()}
        self.state |= buffers
        self.buffers = [buffer[None] for buffer in buffers.values()]
        rates = members.regularizer.dropout
        self.rates = torch.zeros(self.trials) if rates is None else rates(members.columns)[:, 0]
        self.rate, self._hooks = self.rates[0], ExitStack()
        if rates is not None:
            self.streams = [seeds.stream(replicate.seed, "dropout")]
            self._hooks.enter_context(dropping(net, self.streams[0], lambda: self.rate))

    def _run(self, state: dict[str, Tensor], *inputs: Tensor) -> object:
        return torch.func.functional_call(self.net, state, inputs)

    def _gradients(self, loss: Callable[..., Tensor], *of_trials: Tensor) -> Sequence[Gradient]:
        """`loss` gets a function that calls one trial's module, and that trial's `of_trials`."""

        def member(state: dict[str, Tensor], rate: Tensor, *own: Tensor) -> Tensor:
            self.rate = rate
            return loss(partial(self._run, state), *own)

        with torch.enable_grad():
            total = torch.vmap(member, randomness="same")(self.state, self.rates, *of_trials).sum()
        gradients = torch.autograd.grad(total, self.leaves, materialize_grads=True)
        return [gradient.reshape(1, self.trials, -1).contiguous() for gradient in gradients]

    def gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        batch = Batch(x[0].clone(), y[0])  # a module may change its input in place
        return self._gradients(lambda run: self.forward.training_loss(run, batch))

    def changed_gradients(self, batch: TrainingBatch, y: Tensor) -> Sequence[Gradient]:
        def loss(run: Callable[..., object], trial: Tensor, x: Tensor) -> Tensor:
            def own(share: Tensor) -> Tensor:
                return share.expand(1, self.trials).index_select(1, trial)

            targets = [Target(own(share), rows) for share, rows in batch.targets]
            uniform = None if batch.uniform is None else own(batch.uniform)
            return self.forward.mixed_loss(run, Batch(x.clone(), y[0]), targets, uniform)

        x, trials = batch.inputs[0][0], torch.arange(self.trials, device=y.device)[:, None]
        return self._gradients(loss, trials, x.expand(self.trials, *x.shape[1:]))

    def match_buffers(self, trials: Sequence[int]) -> None:
        for state in map(self.member, trials):
            match_batch_norm(self.scorer, self.net, partial(self._run, state))

    def member(self, trial: int) -> dict[str, Tensor]:
        """One trial's parameters and buffers."""
        return {name: tensor.detach()[trial] for name, tensor in self.state.items()}

    def measure(self, is_last: bool) -> Tensor:
        members = (
            Member(partial(self._run, state), [state[n] for n, flag in self.flags.items() if flag])
            for state in map(self.member, range(self.trials))
        )
        points = self.scorer.points(self.net, members, is_complete=is_last)
        return torch.tensor([[point.columns for point in points]], dtype=torch.float64)
