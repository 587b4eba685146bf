"""The lines to paste run, and mean the λ that the study found."""

import numpy as np
import pytest
import torch

from study.config.experiment import changed
from study.engine.fitters import lines
from study.regularizers import REGULARIZERS
from study.solvers.exact import Problem

ROWS = 40
RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(ROWS, 4))
Y = X @ [1, -0.5, 0.2, 0] + 0.3 + 0.5 * RANDOM.normal(size=ROWS)
PENALTIES = {
    "none": {"lambda": 0},
    "l2": {"lambda": 0.3},
    "l1": {"lambda": 0.08},
    "elastic_net": {"lambda": 0.1, "l1_ratio": 0.7},
}


@pytest.fixture
def won(miniature):
    """A comparison in which `arm` won with `params`."""

    def comparison(arm, params, classes=0, **training):
        main = miniature("weight_decay").main.model_copy(deep=True)
        main.arms[arm] = main.arms["l2"]
        main.arms[arm].score.params = params
        main.design.final_rows, main.design.classes = ROWS, classes
        settings = changed(main.experiment.training, **training)
        main.experiment = changed(main.experiment, training=settings)
        return main

    return comparison


def torch_lines(won, arm):
    return lines.torch_lines(won.experiment, REGULARIZERS[arm], won.arms[arm].score.params)


def sklearn_lines(won, arm):
    params = won.arms[arm].score.params
    return lines.sklearn_lines(won.experiment, won.design, REGULARIZERS[arm], params)


def trained(lines, steps):
    """The weights and the bias after a loop with the lines pasted where they say."""
    rest, _, after = lines.partition("# After optimizer.step():")
    start, _, before = rest.partition("# Before loss.backward():")
    model = torch.nn.Linear(4, 1, dtype=torch.float64)
    for parameter in model.parameters():
        torch.nn.init.ones_(parameter)
    scope = {"torch": torch, "model": model, "optimizer": torch.optim.SGD(model.parameters(), 0.3)}
    exec(start, scope)
    for _ in range(steps):
        scope["optimizer"].zero_grad()
        scope["loss"] = (model(torch.tensor(X))[:, 0] - torch.tensor(Y)).square().mean() / 2
        exec(before, scope)
        scope["loss"].backward()
        scope["optimizer"].step()
        exec(after, scope)
    return model.weight.detach()[0], model.bias.item()


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize("arm", PENALTIES)
def test_scikit_learn_finds_the_same_fit(won, arm, classes):
    y = np.digitize(Y, [0, 0.8][: classes - 1]) if classes else Y
    exec(sklearn_lines(won(arm, PENALTIES[arm], classes), arm), scope := {})
    estimator = scope["estimator"]
    if classes:
        estimator.set_params(tol=1e-8, random_state=0)
    weights = Problem(X, y, classes).solve(arm, [PENALTIES[arm]])[0][0]
    assert np.abs(weights).max() > 0.1
    assert np.atleast_2d(estimator.fit(X, y).coef_) == pytest.approx(weights, abs=1e-3)


@pytest.mark.parametrize(
    ("arm", "training"),
    [
        *((arm, {}) for arm in PENALTIES),
        ("elastic_net", {"momentum": 0.5}),
        ("l2", {"optimizer": "adam", "betas": (0.5, 0.999)}),
        ("l2", {"optimizer": "exact"}),
        ("l2", {"clip_norm": 100}),
    ],
)
def test_torch_converges_to_the_same_fit(won, arm, training):
    lines = torch_lines(won(arm, PENALTIES[arm] | {"lr": 0.3}, **training), arm)
    weights, bias = trained(lines, steps=100)
    exact, intercept = Problem(X, Y).solve(arm, [PENALTIES[arm]])
    assert weights.numpy() == pytest.approx(exact[0, 0], abs=1e-4)
    assert bias == pytest.approx(intercept.item(), abs=1e-4)


def test_an_l1_term_in_the_loss_has_the_lassos_minimum(won):
    weights, _ = trained(torch_lines(won("l1", {"lambda": 0.02}, optimizer="exact"), "l1"), 100)
    exact = Problem(X, Y).solve("l1", [{"lambda": 0.02}])[0][0, 0]
    assert weights.numpy() == pytest.approx(exact, abs=0.3 * 2 * 0.02)  # it circles a zero


@pytest.mark.parametrize(
    ("arm", "params"),
    [("l0", {"k": 2}), ("l2_ball", {"radius": 0.5}), ("l1_ball", {"radius": 0.5})],
)
def test_a_constraint_is_the_studys_projection(won, arm, params):
    free, _ = trained(torch_lines(won("none", {"lr": 0.3}), "none"), steps=1)
    kept, _ = trained(torch_lines(won(arm, params | {"lr": 0.3}), arm), steps=1)
    strengths = {key: torch.tensor([value]) for key, value in params.items()}
    assert not torch.allclose(kept, free)
    assert torch.allclose(kept, REGULARIZERS[arm].project(free, strengths))


def test_adamw_decays_only_what_the_study_decayed(won):
    def decays(arm, params):
        scope = {"torch": torch, "model": torch.nn.Linear(4, 1)}
        comparison = won(arm, params | {"lr": 0.01}, optimizer="adamw")
        assert sklearn_lines(comparison, arm) is None
        exec(torch_lines(comparison, arm), scope)
        assert isinstance(scope["optimizer"], torch.optim.AdamW)
        return [group["weight_decay"] for group in scope["optimizer"].param_groups]

    assert decays("l2", {"lambda": 0.5}) == [0.5, 0]
    assert decays("dropout", {"rate": 0.2}) == decays("early_stopping", {"stop_epoch": 7}) == [0]
