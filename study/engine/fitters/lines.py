"""A winning setting as lines of torch and of scikit-learn that mean the same."""

from study.config.experiment import Experiment, TrainingSettings
from study.records import Design
from study.regularizers.base import Regularizer, Setting

_SOFT_THRESHOLD = "flat -= flat.clamp(-cut, cut)"


def torch_lines(experiment: Experiment, regularizer: Regularizer, setting: Setting) -> str:
    """Code for the user's `model`: the set-up, then what belongs in the training loop."""
    training, (l1, l2) = experiment.training, regularizer.coefficients(setting)
    values = {key: _literal(value) for key, value in {**setting, "l1": l1, "l2": l2}.items()}
    # Clipping tells the two forms apart: it shortens a penalty's gradient, but not a decay.
    clipped = training.clip_norm and training.form == "penalty" and not training.algorithm.decoupled
    in_loss = training.exact or clipped
    start, before, after = [], [], list(regularizer.project_lines)
    if l1 or l2 or after:
        which = "" if training.decay_bias else " if p.ndim > 1"
        start.append(f"weights = [p for p in model.parameters(){which}]")
    if not training.exact:
        start += _optimizer(training, setting["lr"], 0 if in_loss else l2)
    if regularizer.dropout:
        where = "the inputs" if experiment.model.kind == "linear" else "hidden units"
        rate = _literal(regularizer.dropout(setting))
        start.append(f"dropout = torch.nn.Dropout({rate})  # on {where}")
    if regularizer.last_epoch:
        last = _literal(regularizer.last_epoch(setting))
        start.append(f"last_epoch = {last}  # of {training.epochs} planned")
    if l2 and in_loss:
        before.append("loss = loss + {l2} * sum(w.square().sum() for w in weights) / 2")
    if l1 and not (training.exact or training.algorithm.adaptive):
        gain = f" / (1 - {_literal(training.momentum)})" if training.momentum else ""
        after += ['cut = optimizer.param_groups[0]["lr"] * {l1}' + gain, _SOFT_THRESHOLD]
    elif l1:
        before.append("loss = loss + {l1} * sum(w.abs().sum() for w in weights)")
    loop = ["", "# Before loss.backward():", *before] if before else []
    if after:
        loop += [
            "",
            "# After optimizer.step():",
            "flat = torch.nn.utils.parameters_to_vector(weights).detach()",
            *after,
            "torch.nn.utils.vector_to_parameters(flat, weights)",
        ]
    return "\n".join([*start, *(line.format(**values) for line in loop)])


def _optimizer(training: TrainingSettings, rate: float, decay: float) -> list[str]:
    name, options = training.algorithm.label, f"lr={_literal(rate)}"
    for option in training.algorithm.options:
        if (value := getattr(training, option)) != getattr(TrainingSettings(), option):
            options += f", {option}={value}"
    if not decay or training.decay_bias:
        # A decay of zero is written out, because AdamW's default is 0.01.
        options += f", weight_decay={_literal(decay)}"
        return [f"optimizer = torch.optim.{name}(model.parameters(), {options})"]
    return [
        "others = [p for p in model.parameters() if p.ndim <= 1]",
        f"optimizer = torch.optim.{name}([",
        f'    {{"params": weights, "weight_decay": {_literal(decay)}}},',
        '    {"params": others, "weight_decay": 0},',
        f"], {options})",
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
    rows = [f"n = {design.final_rows}  # training rows"] if "n * " in call else []
    imports = f"from sklearn.linear_model import {call.partition('(')[0]}"
    return "\n".join([imports, *rows, f"estimator = {call}"])


def _literal(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:.5g}"
