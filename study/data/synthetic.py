"""Draws from a known population, so that the true risk of a fit can be computed."""

from collections.abc import Iterator

import numpy as np

from study import seeds
from study.config.data import SyntheticData
from study.config.experiment import Experiment
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Draw, Replicate
from study.data.source import Defaults, Source, batch_size_for
from study.tasks.base import Task


def true_weights(data: SyntheticData) -> np.ndarray:
    """The true weights.

    The non-zero weights are evenly spaced, so that their features correlate as little as possible.
    """
    count = data.features if data.nonzero is None else data.nonzero
    weights = np.zeros(data.features)
    weights[np.arange(count) * data.features // max(count, 1)] = data.weight
    return weights


def correlated(z: np.ndarray, correlation: float) -> np.ndarray:
    """Gives standard normal rows `z` the covariance Σᵢⱼ = correlation^|i − j|.

    The result is z·Lᵀ, where L·Lᵀ = Σ. It is computed as an autoregression along the features.
    """
    if not correlation:
        return z
    x: np.ndarray = z * np.sqrt(1 - correlation**2)
    x[:, 0] = z[:, 0]
    for column in range(1, x.shape[1]):
        x[:, column] += correlation * x[:, column - 1]
    return x


class SyntheticSource(Source):
    """Draws synthetic rows on demand.

    It keeps no settings of its own, because a sweep may change the population between calls.
    """

    def population(self, experiment: Experiment) -> SyntheticData:
        assert isinstance(experiment.data, SyntheticData)
        return experiment.data

    def defaults(self, experiment: Experiment) -> Defaults:
        return Defaults("fresh", 16, 200, batch_size_for(self.population(experiment).train_rows))

    def contents(self, experiment: Experiment) -> Iterator[str]:
        yield from (experiment.data.model_dump_json(), str(experiment.seed))

    def replicate(self, experiment: ResolvedExperiment, draw: Draw, task: Task) -> Replicate:
        """One draw of the data.

        Training and held-out rows have separate random streams. So a sweep over the number of
        training rows keeps the same held-out rows.
        """
        data, seed = self.population(experiment), draw.seed(experiment.seed)
        weights = true_weights(data)

        def part(name: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
            z = seeds.stream(seed, f"{name} rows").standard_normal((rows, data.features))
            x = terms = correlated(z, data.correlation)
            if data.signal == "nonlinear":
                terms = np.tanh(2 * x) + np.abs(x) - np.sqrt(2 / np.pi)
            noise = seeds.stream(seed, f"{name} noise").standard_normal(rows)
            return x, data.intercept + terms @ weights + data.noise * noise

        train, held = part("train", data.train_rows), part("held", data.held_out_rows)
        return Replicate(*train, *held, seed, task)
