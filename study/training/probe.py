"""Tries the user's module on a few batches before the study starts."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from study.config.experiment import changed
from study.config.resolved import ResolvedExperiment, ResolvedTraining
from study.data.replicate import Replicate
from study.errors import BadInput
from study.regularizers.base import Regularizer, Setting
from study.regularizers.combination import PLUS
from study.training.decay_mask import decayed, penalized
from study.training.geometry import Weights
from study.training.objections import check_arms
from study.training.plain import building, loop
from study.training.plain.history import History
from study.training.plain.inputs import Inputs
from study.training.plain.rows import Rows
from study.training.plain.scorer import Scorer
from study.training.stacked import loop as stacked_loop
from study.training.stacked.custom import StackedModule
from study.training.stacked.members import Members
from study.training.torch_state import repeatable
from study.usercode.code import UserCode
from study.usercode.export import try_export
from study.usercode.failures import refused
from study.usercode.randomness import Randomness

# Stacking saves Python's overhead on each step. That overhead no longer matters above this much
# arithmetic in a step (parameters × rows of a batch), or this many input values in a batch.
STACK_BELOW_WORK, STACK_BELOW_INPUTS = 2**21, 2**15
_FAILED = "The model failed on its first batch"
_SEED = 1


def _first_batches(whole: Replicate, count: int, batch_size: int) -> Replicate:
    x, y = whole.x[: count * batch_size], whole.y[: count * batch_size]
    return replace(whole, x=x, y=y, x_held=x, y_held=y, blocks=None)


def _was_loaded(tensor: Tensor) -> bool:
    """Whether a tensor looks pretrained, as opposed to zeros, ones or an identity matrix."""
    sample = tensor.flatten()[-1024:]
    return tensor.is_floating_point() and 4 * len(sample.unique()) > len(sample) > 4


def with_start(
    experiment: ResolvedExperiment, replicate: Replicate, code: UserCode
) -> ResolvedExperiment:
    """Detects pretrained weights: most of the module comes out the same from different seeds."""
    device, model = experiment.training.device, experiment.model
    with repeatable(experiment.training), refused("The model factory failed"):
        first = building.template(experiment, replicate, code, {})
        with Randomness(code.functions).seeded(_SEED, device):
            second = building.build(experiment, replicate, code, {})
            seeds_itself = torch.initial_seed() != _SEED
    if {*map(id, (*first.parameters(), *first.buffers()))} & {
        *map(id, (*second.parameters(), *second.buffers()))
    }:
        raise BadInput(
            "The model factory must build a new module each time, but its modules share "
            "parameters. Wrap a part that exists already in copy.deepcopy()."
        )
    again = dict((*second.named_parameters(), *second.named_buffers()))
    own = dict((*first.named_parameters(), *first.named_buffers()))
    new = tuple(name for name in own if not torch.equal(own[name], again[name]))
    sizes = {name: parameter.numel() for name, parameter in first.named_parameters()}
    loaded = sum(sizes[name] for name in sizes.keys() - new if _was_loaded(own[name]))
    pretrained = model.pretrained
    if pretrained is None:
        pretrained = not seeds_itself and 2 * loaded > sum(sizes.values())
    if not pretrained:
        building.forget_template(code)
    model = changed(model, pretrained=pretrained, new_parameters=new if pretrained else ())
    return changed(experiment, model=model)


def starting_weights(experiment: ResolvedExperiment, whole: Replicate, code: UserCode) -> Weights:
    """Takes one step with everything that the arms add, and tries to save the module."""
    replicate = _first_batches(whole, 1, max(experiment.training.batch_size, 2))
    arms = [experiment.regularizer(name, code.functions) for name in experiment.arms]
    arms = [arm for arm in arms if arm.runs_module] or arms[:1]
    with (
        repeatable(experiment.training),
        Randomness(code.functions).seeded(_SEED, experiment.training.device),
        refused(_FAILED),
        building.started(experiment, replicate, code, {}) as module,
    ):
        if not (weights := [*penalized(module, experiment).values()]):
            raise BadInput(
                "No parameter of the model is regularized. Name some in model.decay_mask."
            )
        sizes = Weights(
            sum(module.get_parameter(name).numel() for name in decayed(module, experiment)),
            sum(weight.numel() for weight in weights),
            nn.utils.get_total_norm(weights).item(),
            nn.utils.get_total_norm(weights, 1).item(),
        )
        scorer = Scorer(experiment, replicate, in_full=False)
        forward = scorer.forward(module)
        check_arms(experiment, replicate, bool(forward.inputs.real), forward.inputs.others)
        for arm in arms:
            setting = {name: min(value, 1e9) or 1e-9 for name, value in arm.neutral.items()}
            loop.train(module, code, arm, setting | {"lr": 1e-6}, History(scorer, last=1))
        _, unsaved = try_export(module, forward.call.arguments(forward.example))
    return replace(
        sizes,
        unsaved=unsaved,
        gives_scores=forward.gives_scores,
        input_spread=forward.inputs.spread,
    )


def input_spread(experiment: ResolvedExperiment, replicate: Replicate) -> float:
    """The standard deviation of the first rows' inputs, for a study that has no module to try."""
    training = changed(experiment.training, device="cpu")
    return Inputs(Rows(replicate.x[:32], replicate.y[:32], training).first(32)).spread


def stacks(
    experiment: ResolvedExperiment, asked: bool | None, whole: Replicate, code: UserCode
) -> bool:
    """Whether to train through torch.func.

    The answer depends on the model and never on a timing, so that results can be repeated.
    """
    training, parameters = experiment.training, starting_weights(experiment, whole, code).parameters
    inputs = whole.x[: training.batch_size].size
    small = parameters * training.batch_size < STACK_BELOW_WORK and inputs < STACK_BELOW_INPUTS
    # A pruned trial in a stack would train on with the others. So pruning saves time only if trials
    # train one at a time.
    pays = (small or training.device != "cpu") and not experiment.search.prune
    if not (asked or (asked is None and pays and experiment.can_stack)):
        return False
    if not isinstance(whole.x, np.ndarray):
        objection = "the Dataset is read live"
    elif experiment.model.pretrained and not asked:
        objection = "its weights would be loaded again for each stack"
    else:
        objection = _objection(experiment, whole, code)
    if objection and asked:
        raise BadInput(f"training.stacked is true, but the model cannot be stacked: {objection}.")
    return not objection


def _objection(experiment: ResolvedExperiment, whole: Replicate, code: UserCode) -> str:
    """Why the module cannot be stacked, or nothing if it can.

    It trains two trials for three steps, stacked and alone, and compares them. It uses plain SGD,
    since Adam would turn a rounding error in a tiny gradient into a whole step.
    """
    own = experiment.training.model_dump(include={"batch_size", "dtype", "device", "threads"})
    trial = changed(experiment, training=ResolvedTraining(epochs=1, **own), regularizers={})
    replicate = _first_batches(whole, 3, trial.training.batch_size)
    parts = [name for name, arm in experiment.single_arms.items() if arm.runs_module]
    regularizer = trial.regularizer(PLUS.join(["l2", *parts]))
    strong = dict.fromkeys(regularizer.neutral, 0.2) | {"lr": 0.01, "lambda": 0.5}
    settings = [strong, regularizer.neutral | {"lr": 0.003}]
    randomness = Randomness(code.functions)
    with repeatable(trial.training):
        try:
            with randomness.seeded(_SEED, trial.training.device):
                members = Members(trial, regularizer, settings, [replicate])
                model = StackedModule(members, building.build(experiment, replicate, code, {}))
                start = {name: tensor.clone() for name, tensor in model.member(0).items()}
                cohort = stacked_loop.Cohort(model, members)
                curves = stacked_loop.train(cohort, [1], np.ones(2, int), None).numpy(force=True)
        except Exception as error:  # torch.func, or the module, may object in any way
            return f"torch.func refuses it ({error})"
        for at, setting in enumerate(settings):
            with randomness.seeded(_SEED, trial.training.device):
                module = building.build(experiment, replicate, code, {})
                columns = _trained_alone(trial, replicate, module, regularizer, setting)
            alone = dict((*module.named_parameters(), *module.named_buffers()))
            same = all(_moved_alike(start[n], t, alone[n]) for n, t in model.member(at).items())
            if not (same and np.allclose(curves[0, at, 0, :3], columns[:3], rtol=1e-3)):
                return "in a trial run, it came out differently stacked and alone"
    return ""


def _trained_alone(
    experiment: ResolvedExperiment,
    replicate: Replicate,
    module: nn.Module,
    regularizer: Regularizer,
    setting: Setting,
) -> list[float]:
    history = History(Scorer(experiment, replicate, in_full=False), last=1)
    loop.train(module, UserCode(), regularizer, setting, history)
    return history.finish(module)[1].columns


def _moved_alike(start: Tensor, stacked: Tensor, alone: Tensor) -> bool:
    if not start.shape == stacked.shape == alone.shape:
        return False
    start, stacked, alone = (tensor.cpu().double() for tensor in (start, stacked, alone))
    if torch.equal(stacked, alone):  # also where a mask holds infinities
        return True
    room = 1e-2 * (alone - start).norm() + 1e-6 * (start.norm() + 1)
    return bool((stacked - alone).norm() <= room)
