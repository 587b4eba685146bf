"""One step for every member: penalty, clipping, the optimizer's direction, then the constraint."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.optim.adam import adam

from study.regularizers.base import Hook
from study.regularizers.penalties import soft_threshold
from study.training.stacked.members import Members
from study.training.stacked.parameters import (
    Gradient,
    Parameter,
    add_scaled,
    dense,
    penalized_weights,
    set_penalized_weights,
)
from study.training.start_decay import StartDecay

EPSILON = 1e-8  # torch's default for Adam


class Momentum:
    """v ← μ·v + g"""

    def __init__(self, parameters: list[Parameter], momentum: float) -> None:
        self.momentum = momentum
        self.velocities = [torch.zeros_like(p.value) for p in parameters]

    def directions(self, gradients: list[Tensor]) -> list[Tensor]:
        for velocity, gradient in zip(self.velocities, gradients, strict=True):
            torch.add(gradient, velocity, alpha=self.momentum, out=velocity)
        return self.velocities

    def gain(self, index: int) -> Tensor | float:
        """The direction that a steady gradient of 1 leads to."""
        return 1 / (1 - self.momentum)


class Adam:
    """m̂/(√v̂ + ε)"""

    def __init__(self, parameters: list[Parameter], betas: tuple[float, float]) -> None:
        self.betas = betas
        self.means, self.squares, self.out = (
            [torch.zeros_like(p.value) for p in parameters] for _ in range(3)
        )
        self.steps = [torch.zeros((), device=p.value.device) for p in parameters]

    def directions(self, gradients: list[Tensor]) -> list[Tensor]:
        # torch's fused kernel takes one rate for all members. At rate −1 and decay −1 it wipes
        # its "parameters" and leaves the bare direction there, for each member to scale.
        self.apply(range(len(gradients)), self.out, gradients, -1.0, -1.0)
        return self.out

    def apply(
        self,
        chosen: Sequence[int],
        values: list[Tensor],
        gradients: list[Tensor],
        rate: float,
        decay: float,
    ) -> None:
        """An AdamW step on the chosen tensors of `values`, in place."""
        tensors = (values, gradients, self.means, self.squares, self.steps)
        own_values, own_gradients, means, squares, steps = (
            [t[at] for at in chosen] for t in tensors
        )
        adam(
            own_values,
            own_gradients,
            means,
            squares,
            [],
            steps,
            fused=True,
            decoupled_weight_decay=True,
            amsgrad=False,
            beta1=self.betas[0],
            beta2=self.betas[1],
            lr=rate,
            weight_decay=decay,
            eps=EPSILON,
            maximize=False,
        )

    def gain(self, index: int) -> Tensor | float:
        correction = 1 - self.betas[1] ** self.steps[index].item()
        return (self.squares[index] / correction).sqrt_().add_(EPSILON).reciprocal_()


class Update:
    def __init__(self, parameters: list[Parameter], members: Members) -> None:
        training, regularizer = members.experiment.training, members.regularizer
        self.parameters, self.training, self.columns = parameters, training, members.columns
        self.project = regularizer.project
        self.optimizer: Adam | Momentum | None = None
        if training.algorithm.adaptive:
            self.optimizer = Adam(parameters, training.betas)
        elif training.momentum:
            self.optimizer = Momentum(parameters, training.momentum)
        self.plain = self.optimizer is None and training.clip_norm is None

        def on_weights(hook: Hook | None) -> dict[int, Tensor]:
            if hook is None:
                return {}
            return {at: hook(self.columns) * p.mask for at, p in enumerate(parameters) if p.count}

        # Under plain SGD, adding λ·w to the gradient is the same as shrinking w by 1 − ηλ.
        decoupled = self.plain or training.algorithm.decoupled
        self.decoupled = on_weights(regularizer.decay if decoupled else None)
        self.coupled = on_weights(None if decoupled else regularizer.decay)
        self.thresholds = on_weights(regularizer.threshold)
        self.to_start = [
            (at, StartDecay(parameters[at].value, strength))
            for at, strength in on_weights(regularizer.decay_to_start).items()
        ]
        # Where Adam has one trial, and one decay for each whole tensor: the tensors by that decay.
        self.by_decay: dict[float, list[int]] = {}
        if len(members.settings) == 1 and all(len(p.mask) == 1 for p in parameters):
            for at in range(len(parameters)):
                self.by_decay.setdefault(float(self.decoupled.get(at, 0)), []).append(at)
        self._set_rate(1.0)

    def _set_rate(self, share: float) -> None:
        self.share, self.rate = share, self.columns["lr"] * share
        self.descent = -self.rate
        self.shrinks = [
            (self.parameters[at].value, 1 - self.rate * decay)
            for at, decay in self.decoupled.items()
        ]

    def step(self, gradients: Sequence[Gradient], share: float) -> None:
        if share != self.share:
            self._set_rate(share)
        for at, decay in self.to_start:
            if self.plain or self.training.algorithm.decoupled:
                decay.shrink(self.rate)
            else:
                gradients = [*gradients]
                gradients[at] = dense(gradients[at]) + decay.gradient
        if self.plain:
            self._descend(gradients)
        else:
            self._optimize([dense(gradient) for gradient in gradients])
        for at, threshold in self.thresholds.items():
            # The gradient's own step size sets the threshold. Then the fixed point is the lasso's.
            gain = 1.0 if self.optimizer is None else self.optimizer.gain(at)
            value = self.parameters[at].value
            value.copy_(soft_threshold(value, threshold * self.rate * gain))
        if self.project is not None:
            weights = self.project(penalized_weights(self.parameters), self.columns)
            set_penalized_weights(self.parameters, weights)

    def _descend(self, directions: Sequence[Gradient]) -> None:
        for value, shrink in self.shrinks:
            value.mul_(shrink)
        for parameter, direction in zip(self.parameters, directions, strict=True):
            add_scaled(parameter.value, direction, self.descent)

    def _optimize(self, gradients: list[Tensor]) -> None:
        # A penalty in the loss is clipped with the gradient; an optimizer's decay comes after.
        penalty_first = self.training.form == "penalty"
        for stage in (self._decay, self._clip) if penalty_first else (self._clip, self._decay):
            stage(gradients)
        if isinstance(self.optimizer, Adam) and self.by_decay:  # one pass over memory, not three
            values = [p.value for p in self.parameters]
            for decay, chosen in self.by_decay.items():
                self.optimizer.apply(chosen, values, gradients, float(self.rate), decay)
        else:
            self._descend(self.optimizer.directions(gradients) if self.optimizer else gradients)

    def _decay(self, gradients: list[Tensor]) -> None:
        for at, decay in self.coupled.items():
            gradients[at] = gradients[at].addcmul(self.parameters[at].value, decay)

    def _clip(self, gradients: list[Tensor]) -> None:
        """As `clip_grad_norm_`, for each member."""
        if (limit := self.training.clip_norm) is not None:
            norms = torch.stack([gradient.norm(dim=-1, keepdim=True) for gradient in gradients])
            scale = (limit / (norms.norm(dim=0) + 1e-6)).clamp(max=1)
            gradients[:] = [gradient * scale for gradient in gradients]
