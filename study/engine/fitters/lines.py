"""A winning setting as lines of torch and of scikit-learn that mean the same."""

import math
from collections.abc import Mapping, Sequence
from textwrap import indent

from study.config.experiment import Experiment, TrainingSettings
from study.config.references import is_code
from study.records import Design
from study.records.lines import BatchLines
from study.regularizers.base import Regularizer, Setting
from study.regularizers.lines import Lines
from study.tasks import task_for

_L1_TERM = "{l1} * sum(w.abs().sum() for w in weights)"
_L2_TERM = "{l2} * sum(w.square().sum() for w in weights) / 2"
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
        lines += ["", "# Before loss.backward():", *(f"loss = loss + {term}" for term in terms)]
    if projection := _projection(regularizer.lines or Lines()):
        lines += ["", "# After optimizer.step():", *projection]
    start = ["weights = [p for p in model.parameters() if p.ndim > 1]"] * bool(lines)
    return "\n".join([*start, *lines]).format(**_values(regularizer, setting))


def loop_setting(experiment: Experiment, setting: Setting) -> str:
    """For the user's own loop: what it read from `fit.setting`."""
    pairs = ", ".join(f'"{k}": {_literal(v)}' for k, v in experiment.complete(setting).items())
    return f"setting = {{{pairs}}}  # in place of fit.setting"


def training_loop(
    experiment: Experiment, design: Design, regularizer: Regularizer, setting: Setting
) -> str:
    """The whole training of a new `model` on the batches of a `loader`."""
    training, arm = experiment.training, _own_lines(experiment, regularizer, setting)
    exceptions = design.structure.exceptions if design.structure else {}
    batch = (design.structure and design.structure.lines) or _of_built_in(experiment, design)
    l1, l2 = regularizer.coefficients(setting)
    values = _values(regularizer, setting) | {
        "partner_loss": batch.partner_loss,
        "uniform_loss": batch.uniform_loss,
        "gain": f" / (1 - {_literal(training.momentum)})" if training.momentum else "",
    }
    blocks = {"unpack": batch.unpack, "forward": [batch.call]}

    def filled(*texts: str) -> list[str]:
        return _filled(texts, values, blocks, batch.inputs)

    loss = [batch.call, f"loss = {batch.loss}", *filled(arm.targets, arm.loss, arm.penalty)]
    blocks["backward"] = ["optimizer.zero_grad()", *loss, "loss.backward()"]
    schedule, is_decoupled = _schedule(training), training.algorithm.decoupled
    step = [
        *filled("{unpack}", arm.inputs, arm.first_pass, "{backward}", arm.after_backward),
        *filled(*_terms(training, l1, l2), "" if is_decoupled else arm.coupled),
        *[f"nn.utils.clip_grad_norm_(model.parameters(), {training.clip_norm})"]
        * bool(training.clip_norm),
        *filled(arm.decoupled if is_decoupled else ""),
        "optimizer.step()",
        *filled(_constraints(training, arm, l1), arm.after_step),
        *["scheduler.step()"] * bool(schedule),
    ]
    own = {
        n: setting.get(n, o.neutral) for n, o in experiment.regularizers.items() if not o.penalty
    }
    built = ", ".join(f"{name}={_literal(value)}" for name, value in own.items())
    last = regularizer.epochs_trained(setting, training.epochs)
    return "\n".join(
        [
            f"# `model` is newly built{f', with {built}' * bool(own)}.",
            f"# `loader` shuffles the training rows into batches of {training.batch_size}.",
            *["import math"] * (training.schedule == "cosine"),
            "import torch",
            "from torch import nn",
            "from torch.nn import functional as F",
            "",
            *_optimizer(training, exceptions, setting["lr"], 0 if training.has_l2_in_loss else l2),
            *schedule,
            *filled(arm.setup),
            f"for epoch in range({_literal(last)}):",
            "    model.train()",
            "    for batch in loader:",
            indent("\n".join(step), " " * 8),
            "model.eval()",
            *filled(arm.end),
        ]
    )


def _own_lines(experiment: Experiment, regularizer: Regularizer, setting: Setting) -> Lines:
    """Those of the arm's parts. A part whose strength is neutral needs none."""
    parts = [*map(experiment.regularizer, regularizer.parts)] or [regularizer]
    active = (part for part in parts if part.neutral.items() - setting.items())
    return sum((part.lines for part in active if part.lines), Lines())


def _filled(
    texts: Sequence[str],
    values: Mapping[str, str],
    blocks: Mapping[str, list[str]],
    inputs: Sequence[str],
) -> list[str]:
    """The lines of these texts, with the names in braces filled in as `Lines` describes."""
    lines = []
    for line in filter(None, "\n".join(texts).splitlines()):
        margin, text = line[: -len(line.lstrip())], line.lstrip()
        if text.startswith("{") and (block := blocks.get(text[1:-1])):
            lines += [margin + each for each in block]
        elif "{x}" in text:
            lines += [line.format_map({"x": x, **values}) for x in inputs]
        else:
            lines.append(line.format(**values))
    return lines


def _of_built_in(experiment: Experiment, design: Design) -> BatchLines:
    """Also of a module in a study that was stored without its structure."""
    task = task_for(experiment.data.task, design.classes, experiment.model.loss)
    width = (design.classes or 1) if experiment.model.kind == "custom" else task.outputs
    return BatchLines(
        loss=task.loss_line("output", "y", width),
        partner_loss=task.loss_line("output", "y[partner]", width),
        uniform_loss=task.uniform_line("output", "y", width),
    )


def _optimizer(
    training: TrainingSettings, exceptions: dict[str, bool], rate: float, decay: float
) -> list[str]:
    rule = "p.ndim > 1" + ' or "bias" in n' * training.decay_bias
    lines = ["named = {n: p for n, p in model.named_parameters() if p.requires_grad}"]
    if exceptions:
        lines += [f"mask = {exceptions}"]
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


def _terms(training: TrainingSettings, l1: float, l2: float) -> list[str]:
    terms = [_L2_TERM] * bool(l2 and training.has_l2_in_loss)
    terms += [_L1_TERM] * bool(l1 and not training.algorithm.stacks)
    return [f"({term}).backward()" for term in terms]


def _constraints(training: TrainingSettings, arm: Lines, l1: float) -> str:
    lines = _projection(arm)
    if l1 and training.algorithm.stacks:
        lines.insert(0, _ADAM_THRESHOLD if training.algorithm.adaptive else _SGD_THRESHOLD)
    return "with torch.no_grad():\n" + indent("\n".join(lines), " " * 4) if lines else ""


def _projection(arm: Lines) -> list[str]:
    return [
        "flat = torch.nn.utils.parameters_to_vector(weights).detach()",
        arm.project.strip("\n"),
        "torch.nn.utils.vector_to_parameters(flat, weights)",
    ] * bool(arm.project)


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
