"""Draws from a known population, so that the true risk of a fit can be computed."""

import numpy as np

from study import seeds
from study.config.data import SyntheticData
from study.data.replicate import Replicate


def true_weights(data: SyntheticData) -> np.ndarray:
    """The non-zero ones are evenly spaced, so that their features are the least correlated."""
    count = data.features if data.nonzero is None else data.nonzero
    weights = np.zeros(data.features)
    weights[np.arange(count) * data.features // max(count, 1)] = data.weight
    return weights


def correlated(z: np.ndarray, correlation: float) -> np.ndarray:
    """z·Lᵀ for L·Lᵀ = Σ, Σᵢⱼ = correlation^|i − j|: an autoregression along the features."""
    if not correlation:
        return z
    x: np.ndarray = z * np.sqrt(1 - correlation**2)
    x[:, 0] = z[:, 0]
    for column in range(1, x.shape[1]):
        x[:, column] += correlation * x[:, column - 1]
    return x


def draw(data: SyntheticData, seed: int) -> Replicate:
    """The two parts have streams of their own, so a sweep over rows keeps its held-out rows."""
    weights = true_weights(data)

    def part(name: str, rows: int) -> tuple[np.ndarray, np.ndarray]:
        z = seeds.stream(seed, f"{name} rows").standard_normal((rows, data.features))
        x = correlated(z, data.correlation)
        terms = x if data.signal == "linear" else np.tanh(2 * x) + np.abs(x) - np.sqrt(2 / np.pi)
        noise = seeds.stream(seed, f"{name} noise").standard_normal(rows)
        return x, data.intercept + terms @ weights + data.noise * noise

    return Replicate(*part("train", data.train_rows), *part("held", data.held_out_rows), seed)
