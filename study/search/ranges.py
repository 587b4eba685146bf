"""Default ranges, derived from the data and the model, so that nobody has to guess them."""

from dataclasses import dataclass, replace

import numpy as np

from study.config.experiment import Experiment
from study.data.replicate import Replicate
from study.regularizers import REGULARIZERS, Axis, Scales

Space = dict[str, Axis]
_SAMPLED_ROWS = 2_000


@dataclass(frozen=True)
class Weights:
    """A model before training."""

    parameters: int
    penalized: int
    l2_norm: float
    l1_norm: float


@dataclass(frozen=True)
class Geometry:
    """One training set, as a linear model's loss sees it."""

    rows: int
    top: float  # the largest eigenvalue of the loss's Hessian
    longest: float  # the same for the worst single row, with its intercept
    pull: float  # max|Xᵀ(y − ȳ)|/n: from this λ on, the lasso is all zero
    unit: float  # the ‖w‖ that would explain the target's whole spread

    def curvature(self, batch: int) -> float:
        """Descent on batches of this size is stable below a rate of 2/curvature."""
        whole = max(self.top, 1.0)  # the intercept's own curvature is 1
        return whole if batch >= self.rows else whole + max(self.longest - whole, 0) / batch


def geometry(replicate: Replicate) -> Geometry:
    x, rows = replicate.x, len(replicate.x)
    y = np.eye(replicate.classes)[replicate.y] if replicate.classes else replicate.y[:, None]
    bend = {0: 1.0, 2: 0.25}.get(replicate.classes, 0.5)  # the loss's largest second derivative
    sample = x[:: -(-rows // _SAMPLED_ROWS)]
    direction = np.random.default_rng(0).standard_normal(x.shape[1])
    for _ in range(30):  # power iteration
        direction = sample.T @ (sample @ (direction / (np.linalg.norm(direction) or 1)))
    lengths = np.einsum("ij,ij->i", x, x)
    spread = 3.0 if replicate.classes else float(y.std()) or 1.0
    return Geometry(
        rows=rows,
        top=bend * (float(np.linalg.norm(direction)) / len(sample) or 1.0),
        longest=bend * (float(lengths.max()) + 1),
        pull=float(np.abs((y - y.mean(0)).T @ x)[:, replicate.penalized].max(initial=0)) / rows
        or 1.0,
        unit=spread / (float(np.sqrt(lengths.mean() / x.shape[1])) or 1.0),
    )


def steps(experiment: Experiment, rows: int) -> int:
    size = min(experiment.training.batch_size or rows, rows)
    return experiment.training.epochs * (rows // size + (rows % size > 1))


def _rates(experiment: Experiment, shape: Geometry | None, count: int) -> tuple[float, float]:
    training, model = experiment.training, experiment.model
    adam, damping = training.optimizer != "sgd", 1 - training.momentum
    if shape is None:
        return (1e-4, 3e-2) if adam else (1e-3 * damping, 1.0)
    stable = 2 / shape.curvature(training.batch_size or shape.rows)
    if model.kind == "mlp":
        return (1e-4, 1e-1) if adam else (min(1, 5 * stable) * damping / 1e3, min(1, 5 * stable))
    if adam:  # each step moves each weight by about the rate
        return 0.03 * shape.unit / count, 0.3 * max(shape.unit, model.init_std or 0)
    # From a rate that barely learns the strongest direction, to just past stability.
    return min(1 / (count * shape.top), stable / 30) * damping, 1.25 * stable


def _scales(
    experiment: Experiment, shape: Geometry | None, weights: Weights, reach: tuple[float, float]
) -> Scales:
    """`reach` is the range of rate × steps."""
    training, count = experiment.training, max(weights.penalized, 1)
    scales = Scales(
        decay=(1e-6, 1.0),
        threshold=(1e-6, 0.1),
        l2_radius=(0.1 * (weights.l2_norm or 1), 5 * (weights.l2_norm or 1)),
        l1_radius=(0.01 * (weights.l1_norm or 1), 3 * (weights.l1_norm or 1)),
        weights=count,
        subset=count,
        epochs=training.epochs,
    )
    if shape is not None and experiment.model.kind == "linear":
        # L1 pulls a weight in by rate × λ a step, and must be able to undo a random start.
        undo = 0 if training.exact else 10 * (experiment.model.init_std or 0) / reach[1]
        small, large = (1e-6, 1e2) if training.exact else (1e-4, 10)
        scales = replace(
            scales,
            decay=(small * shape.top, large * shape.top),
            threshold=(shape.pull * (1e-2 if count > shape.rows else 1e-3), max(shape.pull, undo)),
            l2_radius=(0.02 * shape.unit, 5 * shape.unit),
            l1_radius=(0.05 * shape.unit, 5 * shape.unit * np.sqrt(min(count, shape.rows))),
            subset=count if count <= 20 else max(1, min(count, shape.rows // 2, 100)),
        )
    if training.optimizer == "adamw":  # what counts is rate × λ × steps, here at a middling rate
        middle = np.sqrt(reach[0] * reach[1])
        scales = replace(scales, decay=(0.01 / middle, 100 / middle))
    return scales


def _rounded(axis: Axis) -> Axis:
    """Two digits read well, and are the same on every machine."""
    if axis.step is not None:
        return axis
    return replace(axis, low=float(f"{axis.low:.2g}"), high=float(f"{axis.high:.2g}"))


def spaces(
    experiment: Experiment,
    arms: tuple[str, ...],
    shape: Geometry | None,
    weights: Weights,
    rows: int,
) -> dict[str, Space]:
    """Each arm's axes: the user's range where there is one, else the derived one."""
    count = steps(experiment, rows)
    rates = _rates(experiment, shape, count)

    def space(arm: str) -> Space:
        given = experiment.search.ranges_of(arm)
        low, high = given.get("lr", rates)
        derived = REGULARIZERS[arm].axes(
            _scales(experiment, shape, weights, (low * count, high * count))
        )
        derived |= {} if experiment.training.exact else {"lr": Axis(low, high)}
        return {
            name: Axis(*given[name], axis.log, 1 if axis.step == 1 else None)
            if name in given
            else _rounded(axis)
            for name, axis in derived.items()
        }

    return {arm: space(arm) for arm in arms}
