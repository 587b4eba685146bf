"""A winning setting as lines of torch and of scikit-learn that mean the same."""

import math
from textwrap import indent

from study.config.experiment import Experiment, TrainingSettings
from study.config.references import is_code
from study.records import Design, Structure
from study.regularizers.base import Regularizer, Setting
from study.tasks import task_for

_L1_TERM = "loss = loss + {l1} * sum(w.abs().sum() for w in weights)"
_L2_TERM = "loss = loss + {l2} * sum(w.square().sum() for w in weights) / 2"
_DROPOUT = """
# Dropout acts on the inputs of each linear layer, unless those are the data.
def drop(layer, inputs):
    return F.dropout(inputs[0], {rate}, layer.training)
kinds = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d, nn.Embedding
layers = [layer for layer in model.modules() if isinstance(layer, kinds)]
for layer in layers[1:] or layers:
    if isinstance(layer, nn.Linear):
        layer.register_forward_pre_hook(drop)
"""
_ADAM_THRESHOLD = """group = optimizer.param_groups[0]
for w in weights:
    if state := optimizer.state.get(w):
        squares = state["exp_avg_sq"] / (1 - group["betas"][1] ** state["step"].item())
        cut = {l1} * group["lr"] / (squares.sqrt() + group["eps"])
        w -= w.clamp(-cut, cut)"""
_SGD_THRESHOLD = """cut = {l1} * optimizer.param_groups[0]["lr"]{gain}
for w in weights:
    w -= w.clamp(-cut, cut)"""


def _values(regularizer: Regularizer, setting: Setting) -> dict[str, str]:
    l1, l2 = regularizer.coefficients(setting)
    return {key: _literal(value) for key, value in {**setting, "l1": l1, "l2": l2}.items()}


def penalty_terms(regularizer: Regularizer, setting: Setting) -> str:
    """For an exact solution: what a loop of the user's needs to reach the same minimum."""
    l1, l2 = regularizer.coefficients(setting)
    lines = []
    if terms := [_L2_TERM] * bool(l2) + [_L1_TERM] * bool(l1):
        lines += ["", "# Before loss.backward():", *terms]
    if regularizer.project_lines:
        lines += ["", "# After optimizer.step():", *_projection(regularizer)]
    start = ["weights = [p for p in model.parameters() if p.ndim > 1]"] * bool(lines)
    return "\n".join([*start, *lines]).format(**_values(regularizer, setting))


def loop_setting(experiment: Experiment, setting: Setting) -> str:
    """For the user's own loop: what it read from `fit.setting`."""
    arms = map(experiment.regularizer, (*experiment.regularizers, *experiment.arms))
    neutral = {name: value for arm in arms for name, value in arm.neutral.items()}
    pairs = ", ".join(f'"{k}": {_literal(v)}' for k, v in (neutral | setting).items())
    return f"setting = {{{pairs}}}  # in place of fit.setting"


def training_loop(
    experiment: Experiment, design: Design, regularizer: Regularizer, setting: Setting
) -> str:
    """The whole training of a new `model` on the batches of a `loader`."""
    training, values = experiment.training, _values(regularizer, setting)
    structure = design.structure or _of_built_in(experiment, design)
    l1, l2 = regularizer.coefficients(setting)
    own = {
        n: setting.get(n, o.neutral) for n, o in experiment.regularizers.items() if not o.penalty
    }
    built = ", ".join(f"{name}={_literal(value)}" for name, value in own.items())
    schedule = _schedule(training)
    last = regularizer.last_epoch(setting) if regularizer.last_epoch else training.epochs
    step = [
        "optimizer.zero_grad()",
        *structure.loss_lines,
        *(line.format(**values) for line in _terms(training, regularizer, l1, l2)),
        "loss.backward()",
        *[f"nn.utils.clip_grad_norm_(model.parameters(), {training.clip_norm})"]
        * bool(training.clip_norm),
        "optimizer.step()",
        *_after_step(training, regularizer, values, l1),
        *["scheduler.step()"] * bool(schedule),
    ]
    rate = regularizer.dropout(setting) if regularizer.dropout else 0
    return "\n".join(
        [
            f"# `model` is newly built{f', with {built}' * bool(own)}.",
            f"# `loader` shuffles the training rows into batches of {training.batch_size}.",
            *["import math"] * (training.schedule == "cosine"),
            "import torch",
            "from torch import nn",
            "from torch.nn import functional as F",
            *[_DROPOUT.format(rate=_literal(rate)).rstrip()] * bool(rate),
            "",
            *_optimizer(training, structure, setting["lr"], 0 if training.has_l2_in_loss else l2),
            *schedule,
            f"for epoch in range({_literal(min(last, training.epochs))}):",
            "    model.train()",
            "    for batch in loader:",
            indent("\n".join(step), " " * 8),
            "model.eval()",
        ]
    )


def _of_built_in(experiment: Experiment, design: Design) -> Structure:
    """Also of a module in a study that was stored without its structure."""
    task = task_for(experiment.data.task, design.classes, experiment.model.loss)
    width = (design.classes or 1) if experiment.model.kind == "custom" else task.outputs
    return Structure(
        parameters=design.parameters,
        weights=design.weights,
        loss_lines=["x, y = batch", f"loss = {task.loss_line('model(x)', 'y', width)}"],
    )


def _optimizer(
    training: TrainingSettings, structure: Structure, rate: float, decay: float
) -> list[str]:
    rule = "p.ndim > 1" + ' or "bias" in n' * training.decay_bias
    lines = ["named = {n: p for n, p in model.named_parameters() if p.requires_grad}"]
    if structure.exceptions:
        lines += [f"mask = {structure.exceptions}"]
        rule = "mask.get(n, p.ndim > 1)"
    options = "".join(
        f", {option}={value}"
        for option in training.algorithm.options
        if (value := getattr(training, option)) != getattr(TrainingSettings(), option)
    )
    kind = (
        "your_optimizer"
        if is_code(training.optimizer)
        else f"torch.optim.{training.algorithm.label}"
    )
    return [
        *lines,
        f"weights = [p for n, p in named.items() if {rule}]",
        f"others = [p for n, p in named.items() if not ({rule})]",
        # A decay of zero is written out, because AdamW's default is 0.01.
        f'groups = [{{"params": weights, "weight_decay": {_literal(decay)}}},',
        '          {"params": others, "weight_decay": 0}]',
        f"optimizer = {kind}(groups, {_literal(rate)}{options})",
    ]


def _schedule(training: TrainingSettings) -> list[str]:
    steps = f"steps = {training.epochs} * len(loader)"
    if is_code(training.schedule):
        return [steps, "scheduler = your_schedule(optimizer, steps)"]
    is_cosine = training.schedule == "cosine"
    if not (is_cosine or training.warmup_epochs):
        return []
    cosine = "(1 + math.cos(math.pi * (step - warmup) / (steps - warmup))) / 2"
    return [
        *[steps] * is_cosine,
        f"warmup = round({_literal(training.warmup_epochs)} * len(loader))",
        "def share(step):",
        "    if step < warmup:",
        "        return (step + 1) / warmup",
        f"    return {cosine if is_cosine else 1}",
        "scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, share)",
    ]


def _terms(training: TrainingSettings, regularizer: Regularizer, l1: float, l2: float) -> list[str]:
    return [
        *[_L2_TERM] * bool(l2 and training.has_l2_in_loss),
        *[_L1_TERM] * bool(l1 and not training.algorithm.stacks),
        *[f"loss = loss + {regularizer.penalty_line}"] * bool(regularizer.penalty_line),
    ]


def _after_step(
    training: TrainingSettings, regularizer: Regularizer, values: dict[str, str], l1: float
) -> list[str]:
    lines = _projection(regularizer) if regularizer.project_lines else []
    if l1 and training.algorithm.stacks:
        lines.insert(0, _ADAM_THRESHOLD if training.algorithm.adaptive else _SGD_THRESHOLD)
    gain = f" / (1 - {_literal(training.momentum)})" if training.momentum else ""
    body = indent("\n".join(lines).format(**values | {"gain": gain}), " " * 4)
    return ["with torch.no_grad():", body] if lines else []


def _projection(regularizer: Regularizer) -> list[str]:
    return [
        "flat = torch.nn.utils.parameters_to_vector(weights).detach()",
        *regularizer.project_lines,
        "torch.nn.utils.vector_to_parameters(flat, weights)",
    ]


def sklearn_lines(
    experiment: Experiment, design: Design, regularizer: Regularizer, setting: Setting
) -> str | None:
    """The estimator with a linear model's objective, if scikit-learn has one."""
    training, form = experiment.training, regularizer.exact
    if not (form and form.penalty) or training.algorithm.decoupled or training.decay_bias:
        return None
    strength, ratio = map(_literal, form.penalty(setting))
    if strength == "0" and design.separable:
        return None
    if strength == "0":
        call = 'LogisticRegression(C=float("inf"))' if design.classes else "LinearRegression()"
    elif design.classes:
        solver = "" if ratio == "0" else f', l1_ratio={ratio}, solver="saga"'
        call = f"LogisticRegression(C=1 / (n * {strength}){solver}, max_iter=10_000)"
    elif ratio == "0":
        call = f"Ridge(alpha=n * {strength})"
    elif ratio == "1":
        call = f"Lasso(alpha={strength}, max_iter=10_000)"
    else:
        call = f"ElasticNet(alpha={strength}, l1_ratio={ratio}, max_iter=10_000)"
    rows = [f"n = {design.final_rows}  # the rows that you fit on"] if "n * " in call else []
    imports = f"from sklearn.linear_model import {call.partition('(')[0]}"
    return "\n".join([imports, *rows, f"estimator = {call}"])


def _literal(value: float) -> str:
    if math.isinf(value):
        return 'float("inf")'
    return str(int(value)) if value == int(value) else f"{value:.5g}"
