"""The sizes of the data and of the starting weights, from which default ranges follow."""

from dataclasses import dataclass

import numpy as np

from study.data.replicate import Replicate

_SAMPLED_ROWS = 2_000


@dataclass(frozen=True)
class Weights:
    """A model before training."""

    parameters: int
    penalized: int
    l2_norm: float
    l1_norm: float
    unsaved: str = ""  # why the model cannot be saved
    gives_scores: bool = False  # under an own loss: one value a row, or one for each class
    input_spread: float = 1.0  # their standard deviation; a built-in model's are standardized


@dataclass(frozen=True)
class Geometry:
    """One training set, as a linear model's loss sees it."""

    rows: int
    largest_eigenvalue: float  # of the loss's Hessian
    largest_row_eigenvalue: float  # the same for the worst single row, with its intercept
    lambda_max: float  # max|Xᵀ(y − ȳ)|/n: from this λ on, the lasso is all zero
    full_norm: float  # the ‖w‖ that would explain the target's whole spread

    def stable_rate(self, batch: int) -> float:
        """Gradient descent on batches of this size is stable below this learning rate."""
        whole = max(self.largest_eigenvalue, 1.0)  # the intercept's own curvature is 1
        extra = 0 if batch >= self.rows else max(self.largest_row_eigenvalue - whole, 0) / batch
        return 2 / (whole + extra)


def geometry(replicate: Replicate) -> Geometry:
    x, rows, task = replicate.x, len(replicate.x), replicate.task
    y = np.eye(task.classes)[replicate.y] if task.classes else replicate.y[:, None]
    sample = x[:: -(-rows // _SAMPLED_ROWS)]
    direction = np.random.default_rng(0).standard_normal(x.shape[1])
    for _ in range(30):  # power iteration
        direction = sample.T @ (sample @ (direction / (np.linalg.norm(direction) or 1)))
    lengths = np.einsum("ij,ij->i", x, x)
    spread = 3.0 if task.classes else float(y.std()) or 1.0
    correlations = np.abs((y - y.mean(0)).T @ x)[:, replicate.penalized]
    return Geometry(
        rows=rows,
        largest_eigenvalue=task.curvature * (float(np.linalg.norm(direction)) / len(sample) or 1.0),
        largest_row_eigenvalue=task.curvature * (float(lengths.max()) + 1),
        lambda_max=float(correlations.max(initial=0)) / rows or 1.0,
        full_norm=spread / (float(np.sqrt(lengths.mean() / x.shape[1])) or 1.0),
    )
