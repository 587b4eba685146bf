"""A winning setting as lines of torch and of scikit-learn that mean the same."""

from study.config.experiment import TrainingSettings
from study.records import Comparison
from study.regularizers import CONTROL, Setting

_SOFT_THRESHOLD = "flat -= flat.clamp(-cut, cut)"
_PROJECTIONS = {
    "l0": ["flat[flat.abs().argsort(descending=True)[{k}:]] = 0"],
    "l2_ball": ["flat *= ({radius} / flat.norm()).clamp(max=1)"],
    "l1_ball": [
        "excess = flat.abs().sort(descending=True).values.cumsum(0) - {radius}",
        "cut = (excess / torch.arange(1, len(flat) + 1)).max().clamp(min=0)",
        _SOFT_THRESHOLD,
    ],
}


def torch_lines(comparison: Comparison, arm: str) -> str:
    """Code for the user's `model`: the set-up, then what belongs in the training loop."""
    params, training = comparison.arms[arm].score.params, comparison.experiment.training
    l1, l2 = _coefficients(arm, params)
    values = {key: _literal(value) for key, value in {**params, "l1": l1, "l2": l2}.items()}
    # Clipping tells the two forms apart: it shortens a penalty's gradient, but not a decay.
    clipped = training.clip_norm and training.form == "penalty" and training.optimizer != "adamw"
    in_loss = training.exact or clipped
    start, before, after = [], [], list(_PROJECTIONS.get(arm, []))
    if l1 or l2 or after:
        which = "" if training.decay_bias else " if p.ndim > 1"
        start.append(f"weights = [p for p in model.parameters(){which}]")
    if not training.exact:
        start += _optimizer(training, params["lr"], 0 if in_loss else l2)
    if "rate" in params:
        where = "the inputs" if comparison.experiment.model.kind == "linear" else "hidden units"
        start.append(f"dropout = torch.nn.Dropout({values['rate']})  # on {where}")
    if "stop_epoch" in params:
        start.append(f"last_epoch = {values['stop_epoch']}  # of {training.epochs} planned")
    if l2 and in_loss:
        before.append("loss = loss + {l2} * sum(w.square().sum() for w in weights) / 2")
    if l1 and training.optimizer == "sgd":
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
    name = {"sgd": "SGD", "adam": "Adam", "adamw": "AdamW"}[training.optimizer]
    options = f"lr={_literal(rate)}"
    if name == "SGD" and training.momentum:
        options += f", momentum={_literal(training.momentum)}"
    if name != "SGD" and training.betas != TrainingSettings().betas:
        options += f", betas={training.betas}"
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


def sklearn_lines(comparison: Comparison, arm: str) -> str | None:
    """The estimator with the same objective, if scikit-learn has one."""
    experiment, design = comparison.experiment, comparison.design
    if experiment.model.kind != "linear" or experiment.model.loss:
        return None
    if experiment.training.optimizer == "adamw" or experiment.training.decay_bias:
        return None
    if arm not in (CONTROL, "l2", "l1", "elastic_net") or (arm == CONTROL and design.separable):
        return None
    params = comparison.arms[arm].score.params
    strength = _literal(params.get("lambda", 0))
    ratio = _literal(params.get("l1_ratio", arm == "l1"))
    if not params.get("lambda"):
        call = 'LogisticRegression(C=float("inf"))' if design.classes else "LinearRegression()"
    elif design.classes:
        solver = "" if arm == "l2" else f', l1_ratio={ratio}, solver="saga"'
        call = f"LogisticRegression(C=1 / (n * {strength}){solver}, max_iter=10_000)"
    elif arm == "l2":
        call = f"Ridge(alpha=n * {strength})"
    elif arm == "l1":
        call = f"Lasso(alpha={strength}, max_iter=10_000)"
    else:
        call = f"ElasticNet(alpha={strength}, l1_ratio={ratio}, max_iter=10_000)"
    rows = [f"n = {design.final_rows}  # training rows"] if "n * " in call else []
    imports = f"from sklearn.linear_model import {call.partition('(')[0]}"
    return "\n".join([imports, *rows, f"estimator = {call}"])


def _coefficients(arm: str, params: Setting) -> tuple[float, float]:
    """Those of ‖w‖₁ and of ½‖w‖²."""
    strength, ratio = params.get("lambda", 0), params.get("l1_ratio", arm == "l1")
    return strength * ratio, strength * (1 - ratio)


def _literal(value: float) -> str:
    return str(int(value)) if value == int(value) else f"{value:.5g}"
