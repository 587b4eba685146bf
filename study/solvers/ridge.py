"""Ridge regression at every strength from one decomposition, and least squares as its limit."""

import numpy as np

from study.solvers.design import DesignMatrix

# From this many rows and columns on, the path is quicker without the singular vectors.
FEWEST_FOR_TRIDIAGONAL = 400


def ridge(design: DesignMatrix, strengths: np.ndarray) -> np.ndarray:
    """The weights [strengths, q]. At λ = 0 they are the fit of minimum norm."""
    is_large = min(design.x.shape) >= FEWEST_FOR_TRIDIAGONAL
    if is_large and (reduced := design.tridiagonal) is not None:
        if design.is_tall:  # w = (xᵀx + nλ)⁻¹·xᵀy
            return reduced.solve(design.y @ design.x, design.rows * strengths)
        # w = xᵀ·(xxᵀ + nλ)⁻¹·y
        return np.asarray(reduced.solve(design.y, design.rows * strengths) @ design.x)
    # w = V·diag(d/(d² + nλ))·Uᵀy
    spectrum = design.spectrum
    gains = spectrum.values / (spectrum.values**2 + design.rows * strengths[:, None])
    return np.asarray((gains * spectrum.target) @ spectrum.directions)


def degrees_of_freedom(design: DesignMatrix, strength: float) -> float:
    """Σ d²/(d² + nλ), plus one for each independent unpenalized column, without the intercept."""
    squares = design.spectrum.values**2
    return float(np.sum(squares / (squares + design.rows * strength)) + design.free.shape[1] - 1)
