"""Ridge regression at every strength from one decomposition, and least squares as its limit."""

import numpy as np

from study.solvers.design import DesignMatrix


def ridge(design: DesignMatrix, strengths: np.ndarray) -> np.ndarray:
    """w = V·diag(d/(d² + nλ))·Uᵀy, [strengths, q]. At λ = 0 it is the fit of minimum norm."""
    spectrum = design.spectrum
    gains = spectrum.values / (spectrum.values**2 + design.rows * strengths[:, None])
    return np.asarray((gains * spectrum.target) @ spectrum.directions)


def degrees_of_freedom(design: DesignMatrix, strength: float) -> float:
    """Σ d²/(d² + nλ), plus one for each independent unpenalized column, without the intercept."""
    squares = design.spectrum.values**2
    return float(np.sum(squares / (squares + design.rows * strength)) + design.free.shape[1] - 1)
