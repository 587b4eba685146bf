"""The lines to paste run, and mean the λ that the study found."""

import pickle
from itertools import cycle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn

from study import seeds
from study.config.experiment import changed
from study.data.replicate import Draw
from study.engine.fitters import lines
from study.regularizers import REGULARIZERS
from study.solvers.exact import Problem
from tests.data.test_datasets import FORMS, loader_of
from tests.fits import Bench, rows
from tests.regularizers import test_networks as networks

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


def penalty_terms(arm, params):
    return lines.penalty_terms(REGULARIZERS[arm], params)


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


@pytest.mark.parametrize("arm", PENALTIES)
def test_an_exact_arms_terms_lead_torch_to_the_same_fit(arm):
    weights, _ = trained(penalty_terms(arm, PENALTIES[arm]), steps=100)
    exact = Problem(X, Y).solve(arm, [PENALTIES[arm]])[0][0, 0]
    l1, _ = REGULARIZERS[arm].coefficients(PENALTIES[arm])
    # With an L1 term in the loss, a weight circles its zero.
    assert weights.numpy() == pytest.approx(exact, abs=1e-4 + 0.3 * 2 * l1)


def pasted(bench, arm, setting, factory, loader, **names):
    """The model after the report's lines have run, and the study's own."""
    bench.replicate = bench.resources.replicate(bench.experiment, Draw("final"))
    scored = bench.fit(arm, setting, draw=Draw("confirm"), wanted="scores").fitted[0, 0]
    design = bench.plan.design.model_copy(update={"structure": scored.structure})
    code = bench.plan.arms[arm].fitter.torch_lines(
        design, bench.experiment.regularizer(arm), setting
    )
    own = bench.fit(arm, setting, draw=Draw("final"), wanted="model").fitted[0, 0].module
    exec(code, scope := {"model": bench.seeded(factory), "loader": loader, **names})
    return scope["model"], pickle.loads(own)


class InOrder:
    """Stands in for a DataLoader, with the batches of the study's final fit."""

    def __init__(self, bench, batch_of):
        bench.replicate = bench.resources.replicate(bench.experiment, Draw("final"))
        self.epochs, self.batch_of = cycle(bench.epochs()), batch_of
        self.count = len(bench.epochs()[0])

    def __len__(self):
        return self.count

    def __iter__(self):
        return map(self.batch_of, next(self.epochs))


def assert_same(first, second):
    """Batch norm's count of batches does not affect it."""
    states = (each.state_dict().items() for each in (first, second))
    first, second = ({k: v for k, v in each if v.is_floating_point()} for each in states)
    torch.testing.assert_close(first, second, rtol=0, atol=1e-7)


@pytest.fixture
def share_draws(monkeypatch):
    """Makes torch's random functions give the draws of a bench's final fit."""

    def patch(bench):
        seed = bench.resources.replicate(bench.experiment, Draw("final")).seed
        masks, mixup, noise = (seeds.stream(seed, each) for each in ("dropout", "mixup", "noise"))
        drawn = {}

        def dropout(x, rate, training):
            if not training:
                return x
            key = torch.rand(()).item()  # so that the mask repeats when torch's generator does
            if key not in drawn:
                drawn[key] = torch.from_numpy(masks.random(x.shape, np.float32) >= rate)
            return x * drawn[key] / (1 - rate)

        def beta(a, b):
            return SimpleNamespace(sample=lambda: stats.beta(a, b).ppf(mixup.uniform(0.5, 1)))

        def randn_like(x):
            return x.new_tensor(noise.standard_normal(x.shape, np.float32))

        monkeypatch.setattr(nn.functional, "dropout", dropout)
        monkeypatch.setattr(torch.distributions, "Beta", beta)
        monkeypatch.setattr(torch, "randperm", lambda n: torch.from_numpy(mixup.permutation(n)))
        monkeypatch.setattr(torch, "randn_like", randn_like)

    return patch


def network():
    return nn.Sequential(nn.Linear(5, 6), nn.LayerNorm(6), nn.Tanh(), nn.Linear(6, 3))


TRAININGS = [
    {"optimizer": "sgd", "momentum": 0.5, "clip_norm": 0.3, "warmup_epochs": 1},
    {"optimizer": "adam", "betas": (0.5, 0.9), "schedule": "cosine", "decay_bias": True},
    {"optimizer": "adamw", "clip_norm": 0.3, "schedule": "cosine", "warmup_epochs": 0.5},
]


@pytest.mark.parametrize("training", TRAININGS)
@pytest.mark.parametrize("arm", REGULARIZERS)
def test_the_lines_of_every_arm_repeat_the_studys_fit(arm, training, share_draws):
    x, y = rows()
    model = {"factory": network, "decay_mask": {"1.weight": True}}
    bench = Bench(training | {"stacked": False}, data=(x, y), model=model, arms=["l2", arm])
    space = bench.plan.arms[arm].space
    setting = {name: _middle(axis) for name, axis in space.items()} | {"lr": 0.05}
    loader = InOrder(bench, lambda batch: (x[batch], y[batch]))
    share_draws(bench)
    assert_same(*pasted(bench, arm, setting, network, loader))


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
def test_the_lines_of_a_combination_repeat_the_studys_fit(loss, share_draws):
    (x, y), arm = rows(), networks.EVERYTHING
    training = TRAININGS[0] | {"stacked": False}
    bench = Bench(training, data=(x, y), model=networks.normalized, loss=loss, arms=arm)
    loader = InOrder(bench, lambda batch: (x[batch], y[batch]))
    share_draws(bench)
    setting = networks.strong(bench, arm)
    assert_same(*pasted(bench, arm, setting, networks.normalized, loader, your_loss=loss))


class TwoInputs(nn.Bilinear):
    def __init__(self):
        super().__init__(2, 3, 1)


def _loader(item, classes):
    return torch.utils.data.DataLoader([*map(item, *rows(classes=classes))], 8)


@pytest.mark.parametrize(
    ("arm", "factory", "data"),
    [
        ("label_smoothing+sam", networks.Causal, networks.causal_loader()),
        ("mixup", networks.Scored, _loader(lambda x, y: {"pixel_values": x, "labels": y}, 0)),
        (
            "input_noise+label_smoothing+mixup",
            TwoInputs,
            _loader(lambda x, y: (x[:2], x[2:], y), 2),
        ),
    ],
)
def test_the_lines_change_batches_of_any_form(arm, factory, data, share_draws):
    bench = Bench(data=data, model=factory, arms=arm)
    loader = InOrder(bench, lambda batch: data.collate_fn([data.dataset[at] for at in batch]))
    share_draws(bench)
    assert_same(*pasted(bench, arm, networks.strong(bench, arm), factory, loader))


def _middle(axis):
    middle = (axis.low * axis.high) ** 0.5
    return round(middle) if axis.step == 1 else float(f"{middle:.2g}")


@pytest.mark.parametrize("form", FORMS)
def test_the_lines_take_the_users_batches_and_functions(form):
    def penalty(module):
        return module.head.weight.abs().sum()

    def schedule(optimizer, steps):
        return torch.optim.lr_scheduler.LinearLR(optimizer, total_iters=steps)

    data, training = loader_of(form), {"optimizer": torch.optim.RMSprop, "schedule": schedule}
    own = {"head": {"range": [0.01, 1], "penalty": penalty}}
    bench = Bench(training, data=data, model=FORMS[form][0], regularizers=own, arms="l1+head")
    loader = InOrder(bench, lambda batch: data.collate_fn([data.dataset[at] for at in batch]))
    names = {
        "your_optimizer": torch.optim.RMSprop,
        "your_schedule": schedule,
        "head_penalty": penalty,
    }
    setting = {"lambda": 0.01, "head": 0.1, "lr": 0.01}
    assert_same(*pasted(bench, "l1+head", setting, FORMS[form][0], loader, **names))


def test_adamw_has_no_equivalent_in_scikit_learn(won):
    assert sklearn_lines(won("l2", {"lambda": 0.5, "lr": 0.01}, optimizer="adamw"), "l2") is None
