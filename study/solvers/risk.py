"""The exact expected test loss of a linear model on a linear synthetic signal, and its parts."""

import numpy as np
from scipy.linalg import matmul_toeplitz

from study.config.data import SyntheticData
from study.data.synthetic import true_weights
from study.records import Risk


def split_risk(
    data: SyntheticData, x: np.ndarray, start: np.ndarray, weights: np.ndarray, bias: float
) -> Risk:
    """Splits the risk ½(eᵀΣe + (b − b*)² + σ²), where e = w − w*.

    The error e has three parts. The first lies within the span of the rows `x`. The second is what
    is left of the starting weights `start` outside that span. The third is the rest. Weight decay
    shrinks all of `start` by one factor, so its leftover is exact. For other regularizers, the
    leftover is the projection of w on `start`.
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
