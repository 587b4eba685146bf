"""What a cohort is made of, and what the loop asks of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from study import seeds
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.regularizers.base import Regularizer, Setting, TrainingBatch
from study.tasks.base import Task
from study.training.dropout import kept
from study.training.stacked.parameters import Gradient, Parameter, penalized_weights


@dataclass
class Members:
    """Trials × replicates. The replicates all have one shape."""

    experiment: ResolvedExperiment
    regularizer: Regularizer
    settings: Sequence[Setting]
    replicates: Sequence[Replicate]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.replicates), len(self.settings)

    @property
    def task(self) -> Task:
        return self.replicates[0].task

    def tensor(self, values: np.ndarray | Sequence[np.ndarray]) -> Tensor:
        """On the experiment's device, and in its precision unless the values are integers."""
        training = self.experiment.training
        several = not isinstance(values, np.ndarray) and len(values) > 1
        array = np.asarray(values) if several or isinstance(values, np.ndarray) else values[0][None]
        dtype = getattr(torch, training.dtype) if array.dtype.kind == "f" else None
        return torch.as_tensor(array, dtype=dtype, device=training.device)

    @cached_property
    def columns(self) -> dict[str, Tensor]:
        """Each value of the settings as a column [trial, 1]."""
        return {
            name: self.tensor(np.array([[setting[name]] for setting in self.settings], float))
            for name in self.settings[0]
        }


class Dropout:
    """Inverted dropout. Trials share a replicate's noise, so a mask is the same in any cohort."""

    def __init__(self, members: Members, rates: Tensor) -> None:
        self.rates = rates
        self.streams = [seeds.stream(r.seed, "dropout") for r in members.replicates]

    def mask(self, units: int, rows: int) -> Tensor:
        """[replicate, trial, unit, row]"""
        noise = np.empty((len(self.streams), 1, units, rows), np.float32)
        for stream, part in zip(self.streams, noise, strict=True):
            stream.random(out=part, dtype=np.float32)
        return kept(torch.from_numpy(noise).to(self.rates), self.rates[..., None])

    @classmethod
    def of(cls, members: Members) -> "Dropout | None":
        rates = members.regularizer.dropout
        return None if rates is None else cls(members, rates(members.columns))


class Stacked(ABC):
    """A model for every member. Inputs are [replicate, row, ...], targets [replicate, row, ...]."""

    parameters: list[Parameter]
    buffers: list[Tensor]  # other state that training changes, each [replicate, trial, ...]
    streams: Sequence[np.random.Generator] = ()  # of the dropout arm
    start: Tensor | None = None  # a linear model's first weights: [replicate, output, feature]
    width: int  # about how many values a member holds for each row that it evaluates

    def prepare(self, x: Tensor) -> Tensor:
        """The inputs as the other methods take them."""
        return x

    @property
    def matrices(self) -> Tensor | None:
        """A linear model's weights: [replicate, trial, output, feature], the bias last."""
        return None

    def layer_norms(self) -> dict[str, Tensor]:
        """For a network: the norm [replicate, trial] of each layer's weights."""
        return {}

    def measure(self, is_last: bool) -> Tensor | None:
        """`Cohort.measure`, if the model scores itself. Only the last point needs all rows."""
        return None

    def module(self) -> nn.Module:
        """A built-in model's first member, as a plain module."""
        raise NotImplementedError

    def weights(self) -> Tensor:
        """The penalized weights: [replicate, trial, weight]."""
        return penalized_weights(self.parameters)

    @abstractmethod
    def gradients(self, x: Tensor, y: Tensor) -> Sequence[Gradient]:
        """The gradients of the mean loss in training mode, one for each parameter."""

    @abstractmethod
    def changed_gradients(self, batch: TrainingBatch, y: Tensor) -> Sequence[Gradient]:
        """Like `gradients`, for a batch that the arm has changed. Its inputs are not prepared."""

    def match_buffers(self, trials: Sequence[int]) -> None:  # noqa: B027
        """Measures these trials' buffers anew, after their weights were replaced."""

    def outputs(self, x: Tensor) -> Tensor:
        """In evaluation mode: [replicate, trial, output, row]. Not needed beside `measure`."""
        raise NotImplementedError

    def losses(self, x: Tensor, y: Tensor) -> Tensor:
        """The mean loss in evaluation mode: [replicate, trial]. Not needed beside `measure`."""
        raise NotImplementedError
