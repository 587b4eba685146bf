"""The ways of fitting a model, and the one place that picks among them."""

from study.config.resolved import ResolvedExperiment
from study.engine.fitters.base import Fitter
from study.engine.fitters.exact import Exact
from study.engine.fitters.gradient import Stacking


def fitter_for(experiment: ResolvedExperiment) -> Fitter:
    return Exact(experiment) if experiment.training.exact else Stacking(experiment)
