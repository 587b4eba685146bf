"""Refuses combinations of settings that make no sense, by name, before anything is trained."""

from collections.abc import Iterator

from study.config.data import SyntheticData
from study.config.experiment import SCHEDULES, Experiment, TrainingSettings
from study.config.references import is_code
from study.errors import BadInput, suggestion
from study.optimizers import OPTIMIZERS, OWN_LOOP
from study.regularizers import CONTROL, LEARNING_RATE, strength_named
from study.regularizers.base import Strength
from study.tasks import TASKS
from study.tasks.metrics import LOSS, METRICS

MAX_TRIALS = 100_000  # over all arms and values of a sweep
MAX_SYNTHETIC_CELLS = 100_000_000  # in one draw
# The control, and the other columns of `trials.csv`.
_TAKEN = {CONTROL, "lr", "arm", "trial", "state", "value", "gap", "weight_norm", "nonzeros"}
_TAKEN |= {"train_loss", "val_loss", "val_error", "val_metric", "l1_norm"}
_OF_REGSTUDYS_LOOP = ("momentum", "betas", "schedule", "warmup_epochs", "clip_norm", "form")


def check(experiment: Experiment) -> None:
    for problems in (_own_arms, _names, _arms, _ranges, _data, _model, _own_training, _loop):
        for problem in problems(experiment):
            raise BadInput(problem)


def _own_arms(experiment: Experiment) -> Iterator[str]:
    for name, own in experiment.regularizers.items():
        key = f"regularizers.{name}"
        if not (name.isascii() and name.isidentifier() and len(name) <= 40):
            yield f"{key}: a name has up to 40 letters, digits and underscores."
        if name in _TAKEN or strength_named(name).whole:
            yield f"{key}: regstudy uses that name for something else. Choose another."
        for arm, other in experiment.single_arms.items() if not own.penalty else ():
            if arm != name and name in other.neutral:
                yield f"{key}: the arm '{arm}' has a strength of that name too. Choose another."
        if problem := _range_problem(own.strength(name), *own.range):
            yield f"{key}.range is [{own.range[0]:g}, {own.range[1]:g}], but {problem}."
        if own.penalty and own.neutral:
            yield f"{key}.neutral must be 0, because the strength multiplies the penalty."
        if not own.penalty and experiment.model.kind != "custom":
            yield f"{key} needs a penalty, or your own model or loop to hand its strength to."


def _names(experiment: Experiment) -> Iterator[str]:
    for arm in (*experiment.arms, *experiment.search.arm_ranges):
        experiment.regularizer(arm)
    training = experiment.training
    optimizers = [*OPTIMIZERS, "exact", *[OWN_LOOP] * bool(training.loop)]
    for key, name, known in (
        ("training.optimizer", training.optimizer, optimizers),
        ("training.schedule", training.schedule, [*SCHEDULES]),
        ("search.metric", experiment.search.metric, [LOSS, *METRICS]),
        ("data.task", experiment.data.task, [*TASKS]),
    ):
        if name not in (None, *known) and (key == "data.task" or not is_code(name)):
            yield f"{key} is '{name}'. {suggestion(str(name), known)}"


def _arms(experiment: Experiment) -> Iterator[str]:
    training, search = experiment.training, experiment.search
    for arm in experiment.arms:
        if training.exact and not experiment.regularizer(arm).exact:
            yield (
                f"The arm '{arm}' has no exact solution, and training.optimizer is exact. "
                "Set training.optimizer=sgd to train it."
            )
    if not search.control and len(experiment.arms) > 1:
        yield "search.control can be false only with a single arm."
    if search.control and len(experiment.arms) == 1:
        yield "search.arms names only the control. Add a regularizer, as in --arms none,l2."
    values = len(experiment.vary.values) if experiment.vary else 1
    if (total := search.trials * len(experiment.arms) * values) > MAX_TRIALS:
        yield f"That is {total:,} trials in all; the limit is {MAX_TRIALS:,}. Lower search.trials."


def _ranges(experiment: Experiment) -> Iterator[str]:
    search = experiment.search
    for place, arms, ranges in (
        ("search.ranges", experiment.arms, search.ranges),
        *((f"search.arm_ranges.{arm}", (arm,), own) for arm, own in search.arm_ranges.items()),
    ):
        strengths = {s.name: s for arm in arms for s in experiment.regularizer(arm).strengths}
        strengths |= {} if experiment.training.exact else {LEARNING_RATE.name: LEARNING_RATE}
        for name, (low, high) in ranges.items():
            if name not in strengths:
                yield _not_an_axis(f"{place}.{name}", name, arms, [*strengths])
            if problem := _range_problem(strengths[name], low, high):
                shown = f"{low:g}" if low == high else f"[{low:g}, {high:g}]"
                yield f"{place}.{name} is {shown}, but {problem}."


def _not_an_axis(key: str, name: str, arms: tuple[str, ...], names: list[str]) -> str:
    if name == "lr":
        return f"{key}: training.optimizer is exact, which has no learning rate."
    hint = suggestion(name, names) if names else f"The arm '{CONTROL}' has no strength."
    return f"{key}: no arm among {', '.join(arms)} has a value called '{name}'. {hint}"


def _range_problem(strength: Strength, low: float, high: float) -> str | None:
    if low > high:
        return "that range is empty: give the lower end first"
    if high > 1e30:
        return "the limit is 1e30"
    return strength.objection(low, high)


def _data(experiment: Experiment) -> Iterator[str]:
    data, scheme = experiment.data, experiment.confirm.scheme
    if isinstance(data, SyntheticData):
        if (cells := (data.train_rows + data.held_out_rows) * data.features) > MAX_SYNTHETIC_CELLS:
            yield f"One draw would hold {cells:,} values; the limit is {MAX_SYNTHETIC_CELLS:,}."
        if (data.nonzero or 0) > data.features:
            yield f"data.nonzero ({data.nonzero}) is above data.features ({data.features})."
        if data.noise == 0 and 0 in (data.weight, data.nonzero):
            yield "With no noise and no signal the target is constant. Raise data.noise."
        if scheme not in ("fresh", None):
            yield "Synthetic data is confirmed on new draws: confirm.scheme must be fresh."
        return
    if scheme == "fresh":
        yield "confirm.scheme: fresh needs synthetic data. Choose test_set or nested."
    if sum(map(bool, (data.path, data.bundled, data.factory))) > 1:
        yield "Give only one of data.path, data.bundled and data.factory."
    if data.unpenalized and experiment.model.kind != "linear":
        yield "data.unpenalized needs model.kind: linear, where a column has a weight of its own."


def _model(experiment: Experiment) -> Iterator[str]:
    model, training = experiment.model, experiment.training
    if training.exact and model.kind != "linear":
        yield f"training.optimizer: exact needs model.kind: linear, not {model.kind}."
    if training.exact and (training.decay_bias or experiment.search.prune):
        yield "training.optimizer: exact takes neither training.decay_bias nor search.prune."
    is_named = training.exact or training.optimizer in OPTIMIZERS
    if (
        training.momentum
        and is_named
        and (training.exact or "momentum" not in training.algorithm.options)
    ):
        yield f"training.momentum is for sgd, not {training.optimizer}. Adam has training.betas."
    if training.warmup_epochs >= training.epochs:
        yield "training.warmup_epochs must be below training.epochs."
    varied = experiment.vary.setting if experiment.vary else ""
    if varied in ("model.widths", "model.activation") and model.kind != "mlp":
        yield f"vary: {varied} changes nothing unless model.kind is mlp."
    if (
        training.exact
        and varied.startswith(("model.", "training."))
        and varied != "training.optimizer"
    ):
        yield f"vary: {varied} changes nothing when training.optimizer is exact."
    for key in ("factory", "loss", "decay_mask"):
        if getattr(model, key) and model.kind != "custom":
            yield f"model.{key} needs model.kind: custom, not {model.kind}."
    if model.kind == "custom" and (model.init_std is not None or model.bias_init_std):
        yield "A custom model sets its own starting weights: leave model.init_std out."


def _changed(training: TrainingSettings, keys: tuple[str, ...]) -> list[str]:
    return [key for key in keys if getattr(training, key) != getattr(TrainingSettings(), key)]


def _own_training(experiment: Experiment) -> Iterator[str]:
    """A setting that the user's code takes the place of is never ignored."""
    training = experiment.training
    for code, replaced in (("optimizer", ("momentum", "betas")), ("schedule", ("warmup_epochs",))):
        for key in _changed(training, replaced) if is_code(getattr(training, code)) else ():
            yield f"training.{key} has no effect on your own {code}. Set it in that function."
    if training.device == "mps" and training.dtype == "float64":
        yield "training.device: mps has no float64. Set training.dtype=float32."
    if training.exact and is_code(training.schedule):
        yield "training.optimizer is exact, which has no schedule. Set training.optimizer=sgd."
    if not (training.exact or experiment.can_stack) and experiment.data.unpenalized:
        yield "data.unpenalized works only with the built-in optimizers, schedules and arms."
    if training.stacked and not (training.exact or experiment.can_stack):
        yield (
            "training.stacked cannot be true with your own loop, optimizer, schedule or "
            "regularizer, or on mps."
        )


def _loop(experiment: Experiment) -> Iterator[str]:
    training = experiment.training
    if not training.loop:
        return
    if experiment.model.kind != "custom" or experiment.model.factory:
        yield "training.loop builds its own model. Leave model.kind and model.factory out."
    optimizer = ["optimizer"] * (training.optimizer != OWN_LOOP)
    for key in (*optimizer, *_changed(training, _OF_REGSTUDYS_LOOP)):
        yield f"training.{key} has no effect on training.loop. Set it inside the loop."
    owners: dict[str, str] = {}
    for arm in experiment.arms:
        for part in experiment.regularizer(arm).parts or (arm,):
            if (regularizer := experiment.regularizer(part)).penalty:
                yield (
                    f"regularizers.{part}.penalty cannot reach the loss of training.loop. Leave "
                    f'it out, and add fit.setting["{part}"] times the penalty inside the loop.'
                )
            for name in regularizer.neutral:
                if owners.setdefault(name, part) != part:
                    yield (
                        f"The arms '{owners[name]}' and '{part}' both set '{name}', so "
                        "training.loop could not tell them apart. Declare one of them under "
                        "regularizers, with a name of its own."
                    )
