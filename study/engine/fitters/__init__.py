"""The ways of fitting a model, and the one place that picks among them."""

from study.config.resolved import ResolvedExperiment
from study.engine.fitters.base import Fitter
from study.engine.fitters.exact import Exact
from study.engine.fitters.gradient import OwnLoop, Plain, Stacking
from study.training.models import model_for


def fitter_for(experiment: ResolvedExperiment) -> Fitter:
    training = experiment.training
    if training.exact:
        return Exact(experiment)
    if training.loop:
        return OwnLoop(experiment)
    # A built-in model's formulas are quicker than autograd, also for one model at a time.
    has_formulas = model_for(experiment).built_in and experiment.can_stack
    return Stacking(experiment) if training.stacked or has_formulas else Plain(experiment)
