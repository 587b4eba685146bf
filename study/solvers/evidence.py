"""The strength of L2 that the marginal likelihood picks, with no validation data."""

from dataclasses import dataclass

import numpy as np

from study.solvers.design import NEGLIGIBLE, DesignMatrix

# The range of nλ that is searched, in powers of ten of the largest d².
DECADES = np.linspace(-12, 6, 181)


@dataclass(frozen=True)
class Evidence:
    """The noise σ and the prior w ~ N(0, τ²) under which the targets are most probable."""

    strength: float  # λ = σ²/(n·τ²)
    noise: float
    prior_scale: float
    at_edge: bool  # the maximum lies at λ → 0 or λ → ∞, and the values are the range's end


def maximize_evidence(design: DesignMatrix, noise: float | None = None) -> Evidence | None:
    """Maximizes the density of y ~ N(0, σ²I + τ²XXᵀ) in the m dimensions that no free column spans.

    At a given λ, the best σ² is (Σ z²/(1 + d²/nλ) + ‖y − Uz‖²)/m, where z = Uᵀy. That leaves
    m·log σ² + Σ log(1 + d²/nλ) to minimize. With far more features than rows, σ and τ can hardly
    be told apart. So if `noise` is given, it is used as σ. The result is None if the target is
    constant, or if every feature is.
    """
    from scipy.optimize import minimize_scalar

    spectrum = design.spectrum
    spread = np.sqrt(np.mean(design.y**2))
    if not spectrum.values.size or spread <= NEGLIGIBLE * np.linalg.norm(design.free_fit):
        return None
    dimensions = design.rows - design.free.shape[1]
    squares = spectrum.values**2

    def ratios(decade: float) -> np.ndarray:
        return np.asarray(squares / (squares[0] * 10**decade))

    def variance(decade: float) -> float:
        shrunk = np.sum(spectrum.target**2 / (1 + ratios(decade)))
        return float((shrunk + spectrum.unexplained) / dimensions)

    def deviance(decade: float) -> float:
        misfit = variance(decade) / noise**2 if noise else np.log(variance(decade))
        return float(dimensions * misfit + np.log1p(ratios(decade)).sum())

    # There can be several local minima, so a grid comes first.
    curve = np.array([deviance(decade) for decade in DECADES])
    best, end = curve.argmin(), 0 if curve[0] < curve[-1] else -1
    # The curve levels off towards its ends, where rounding alone would make a minimum.
    at_edge = bool(curve[end] <= curve[best] + 1e-9 * dimensions)
    if at_edge:
        decade = DECADES[end]
    else:
        decade = minimize_scalar(deviance, bounds=DECADES[[best - 1, best + 1]]).x
    penalty, noise = float(squares[0] * 10**decade), noise or variance(decade) ** 0.5
    return Evidence(penalty / design.rows, noise, noise / penalty**0.5, at_edge)
