"""What weight decay did to a network: its memory, and each layer's norm with and without it."""

from collections.abc import Mapping, Sequence

import numpy as np

from study.comparison.confirm import Confirmed
from study.comparison.plan import Plan
from study.config.experiment import TrainingSettings
from study.records.gains import Decay, Layer
from study.regularizers import CONTROL
from study.regularizers.base import Regularizer, Setting

MOST_EPOCHS = 60  # at which norms are stored


def strength(regularizer: Regularizer, setting: Setting) -> float:
    """The λ of its decay, whether that is toward zero or toward the start."""
    hooks = filter(None, (regularizer.decay, regularizer.decay_to_start))
    return float(sum(hook(setting) for hook in hooks))


def memory(training: TrainingSettings, rate: float, decay: float, steps: int) -> float | None:
    """In epochs, for a run of `steps`. Each step keeps 1 − rate·λ of the weights.

    Momentum lengthens SGD's step. Adam rescales a penalty's gradient, so it has no such time.
    """
    algorithm = training.algorithm
    is_sgd = algorithm.stacks and not algorithm.adaptive
    if training.loop or not (algorithm.decoupled or is_sgd) or not rate * decay:
        return None
    return (1 - training.momentum) / (rate * decay) * training.epochs / steps


def _norms(result: Confirmed) -> tuple[list[int], dict[str, list[float]]]:
    """The epochs at which every sound replicate was scored, and each layer's mean norm there."""
    pairs = zip(result.fits, result.outcome.diverged[0], strict=True)
    fits = [fit.layer_norms for fit, has_diverged in pairs if not has_diverged]
    every = sorted(set.intersection(*map(set, fits))) if fits else []
    if not every:
        return [], {}
    places = np.linspace(0, len(every) - 1, min(len(every), MOST_EPOCHS)).round().astype(int)
    epochs = [every[at] for at in places]
    names = [n for n in fits[0][epochs[0]] if all(n in fit[e] for fit in fits for e in epochs)]
    return epochs, {
        name: [float(np.mean([fit[epoch][name] for fit in fits])) for epoch in epochs]
        for name in names
    }


def measure_decay(
    plan: Plan, results: Mapping[str, Confirmed], preferred: Sequence[str]
) -> Decay | None:
    """Of the first among the `preferred` arms that decays the weights."""
    strengths = {n: strength(plan.arms[n].regularizer, results[n].score.params) for n in preferred}
    name = next(filter(strengths.get, preferred), None)
    if name is None or CONTROL not in plan.arms:
        return None
    (control_epochs, without), (arm_epochs, own) = (_norms(results[n]) for n in (CONTROL, name))
    rate = results[name].score.params["lr"]
    return Decay(
        arm=name,
        strength=strengths[name],
        memory=memory(plan.experiment.training, rate, strengths[name], plan.design.steps),
        control_epochs=control_epochs,
        arm_epochs=arm_epochs,
        layers=[Layer(name=n, control=without[n], arm=own[n]) for n in own if n in without],
    )
