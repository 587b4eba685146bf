"""Default ranges, derived from the data and the model, so that nobody has to guess them."""

from collections.abc import Iterable
from dataclasses import replace

from study.config.resolved import ResolvedExperiment
from study.engine.fitters import fitter_for
from study.regularizers import LEARNING_RATE
from study.regularizers.base import Axis, Ends, Setting
from study.training.geometry import Geometry, Weights
from study.training.models import model_for

Space = dict[str, Axis]


def space(
    experiment: ResolvedExperiment, arm: str, geometry: Geometry | None, weights: Weights, rows: int
) -> Space:
    """The arm's axes: the user's range where there is one, else the derived one."""
    fitter, given = fitter_for(experiment), experiment.search.ranges_of(arm)
    rates, steps = given.get("lr") or fitter.rates(geometry, rows), fitter.steps(rows)
    reach: Ends | None = (rates[0] * steps, rates[1] * steps) if rates else None
    scales = model_for(experiment).scales(geometry, weights, reach)
    if reach and experiment.training.algorithm.decoupled:
        scales = replace(scales, decay=model_for(experiment).decay_rates(reach))
    derived = {
        strength.name: Axis(*strength.default(scales), strength.log, strength.step)
        for strength in experiment.regularizer(arm).strengths
    } | ({"lr": Axis(*rates)} if rates else {})
    return {
        name: Axis(*given[name], axis.log, 1 if axis.step == 1 else None)
        if name in given
        else _rounded(axis)
        for name, axis in derived.items()
    }


def limits(experiment: ResolvedExperiment, arm: str, weights: int) -> dict[str, Ends]:
    """How far each default range may extend itself.

    `weights` is the number of penalized weights.
    """
    given = {*experiment.search.ranges_of(arm), *experiment.regularizers}
    return {
        strength.name: strength.widest(weights, experiment.training.epochs)
        for strength in (*experiment.regularizer(arm).strengths, LEARNING_RATE)
        if strength.name not in given
    }


def holding(space: Space, settings: Iterable[Setting]) -> Space:
    """The space, widened just enough to hold these settings."""
    for setting in settings:
        space = {
            name: axis
            if axis.low <= (value := setting[name]) <= axis.high
            else replace(axis, low=min(axis.low, value), high=max(axis.high, value))
            for name, axis in space.items()
        }
    return space


def _rounded(axis: Axis) -> Axis:
    """Rounds the range to two digits, which read well and are the same on every machine."""
    if axis.step is not None:
        return axis
    return replace(axis, low=float(f"{axis.low:.2g}"), high=float(f"{axis.high:.2g}"))
