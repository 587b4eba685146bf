"""The kinds of model, by the name that `model.kind` gives them."""

from study.config.resolved import ResolvedExperiment
from study.training.models.base import Model
from study.training.models.custom import Custom, Reported
from study.training.models.linear import Linear
from study.training.models.mlp import MLP

MODELS: dict[str, type[Model]] = {"linear": Linear, "mlp": MLP, "custom": Custom}


def model_for(experiment: ResolvedExperiment) -> Model:
    return (Reported if experiment.training.loop else MODELS[experiment.model.kind])(experiment)
