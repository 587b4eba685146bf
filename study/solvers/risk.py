"""The exact expected test loss of a linear model on a linear synthetic signal, and its parts."""

import numpy as np
from scipy.linalg import matmul_toeplitz

from study.config.data import SyntheticData
from study.data.synthetic import true_weights
from study.records import Risk


def split_risk(
    data: SyntheticData, x: np.ndarray, start: np.ndarray, weights: np.ndarray, bias: float
) -> Risk:
    """Risk = ½(eᵀΣe + (b − b*)² + σ²) for e = w − w*.

    e is cut in three: its part within the span of the rows `x`; outside the span, what is left
    of the `start`; and the rest. Decay shrinks the whole start by one factor, so there the
    leftover is exact; for other regularizers it is the projection of w on the start.
    """
    error = weights - true_weights(data)
    vectors = np.stack([error, start, weights], 1)
    if len(x) < data.features:
        basis = np.linalg.qr(x.T).Q
        outside_error, outside_start, outside_weights = (vectors - basis @ (basis.T @ vectors)).T
    else:
        outside_error = outside_start = outside_weights = np.zeros_like(error)
    size = outside_start @ outside_start
    leftover = outside_start * (outside_weights @ outside_start / size if size else 0.0)
    parts = np.stack([leftover, outside_error - leftover, error - outside_error], 1)
    weighted = parts
    if data.correlation:
        weighted = matmul_toeplitz(data.correlation ** np.arange(data.features), parts)
    products = parts.T @ weighted / 2
    return Risk(
        leftover_start=products[0, 0],
        unseen_signal=products[1, 1],
        span_error=products[2, 2],
        intercept=(bias - data.intercept) ** 2 / 2,
        noise=data.noise**2 / 2,
        cross_term=2 * np.triu(products, 1).sum(),
    )
