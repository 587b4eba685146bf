"""Any module trains as it does in plain torch, stacked or alone."""

import copy
from functools import partial

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.utils import parametrizations
from torch.optim import SGD, AdamW

from study.config.loading import load
from study.data.replicate import Draw
from study.errors import BadInput
from study.report.findings.verdict import verdict
from study.report.wording import title
from study.training.decay_mask import decayed
from tests.fits import Bench, rows
from tests.studies import prepared, unstored

SETTINGS = [{"lambda": 0.5, "lr": 0.02}, {"lambda": 0.0, "lr": 0.05}]


def normed():
    return nn.Sequential(
        nn.Linear(5, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.3), nn.Linear(6, 3)
    )


def convolutional():
    return nn.Sequential(nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 2, 3), nn.Flatten(), nn.Linear(6, 3))


def two_layers():
    return nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, 3))


def parametrized():
    return nn.Sequential(parametrizations.weight_norm(nn.Linear(5, 6)), nn.Tanh(), nn.Linear(6, 3))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(1, 4, batch_first=True), nn.Linear(4, 3)

    def forward(self, x):
        return self.head(self.lstm(x[..., None])[0][:, -1])


class Small(nn.Linear):
    def __init__(self):
        super().__init__(5, 3)


class Branching(Small):
    def forward(self, x):
        return super().forward(x) * (2 if self.weight.sum() > 0 else 1)


class RebindsItsWeight(Small):
    def forward(self, x):
        self.weight.data = torch.renorm(self.weight.data, p=2, dim=0, maxnorm=10.0)
        return super().forward(x)


class AssignsABuffer(Small):
    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(5))

    def forward(self, x):
        if self.training:
            self.mean = 0.9 * self.mean + 0.1 * x.mean(0).detach()
        return super().forward(x - (x.mean(0) if self.training else self.mean))


class HasAnUnusedWeight(Small):
    def __init__(self):
        super().__init__()
        self.unused = nn.Parameter(torch.ones(2, 2))


class ChangesItsInput(Small):
    def forward(self, x):
        return super().forward(x.div_(2))


class LinearMaxNorm(Small):
    pass


STACKS = [normed, convolutional, parametrized, ChangesItsInput, LinearMaxNorm]
ALONE = [Branching, RebindsItsWeight, HasAnUnusedWeight]


@pytest.mark.parametrize("factory", [*STACKS, *ALONE, AssignsABuffer, Recurrent])
@pytest.mark.parametrize("optimizer", [SGD, AdamW])
def test_a_module_trains_as_in_plain_torch_in_a_stack_and_alone(factory, optimizer):
    bench = Bench({"optimizer": optimizer.__name__.lower()}, data=rows(), model=factory)
    expected = [
        bench.in_plain_torch(factory, partial(optimizer, lr=s["lr"]), cross_entropy, s["lambda"])
        for s in SETTINGS
    ]
    assert np.abs(expected[0] - expected[1]).max() > 1e-2
    assert_allclose(bench.curves("l2", *SETTINGS), expected, atol=1e-8)
    assert_allclose(bench.curves("l2", SETTINGS[0]), expected[:1], atol=1e-8)
    if factory in (*STACKS, *ALONE):
        assert bench.experiment.training.stacked is (factory in STACKS)


def test_stacking_cannot_be_forced_on_a_module_that_it_would_change():
    with pytest.raises(BadInput, match="cannot be stacked"):
        Bench({"stacked": True}, data=rows(), model=RebindsItsWeight)


@pytest.mark.parametrize(
    "optimizer", [{"optimizer": "sgd", "momentum": 0.5}, {"optimizer": "adam"}]
)
@pytest.mark.parametrize(
    ("arm", "strengths"),
    [
        ("dropout", {"rate": 0.5}),
        ("early_stopping", {"stop_epoch": 2}),
        ("elastic_net", {"lambda": 0.3, "l1_ratio": 0.5}),
        ("l0", {"k": 9}),
        ("l2+l1_ball+dropout", {"lambda": 0.1, "radius": 3.0, "rate": 0.2}),
    ],
)
def test_each_arm_is_the_same_stacked_and_alone(arm, strengths, optimizer):
    extras = {"clip_norm": 0.5, "schedule": "cosine", "warmup_epochs": 1, "stacked": True}
    bench = Bench(optimizer | extras, data=rows(), model=normed, arms=arm)
    settings = [strengths | {"lr": rate} for rate in (0.05, 0.01)]
    stacked = bench.curves(arm, *settings)
    assert_allclose(stacked, [bench.curves(arm, setting)[0] for setting in settings], atol=1e-7)
    assert np.abs(stacked[0] - bench.curves("none", {"lr": 0.05})[0]).max() > 1e-3


def test_a_stack_samples_the_same_training_rows_as_a_fit_alone():
    bench = Bench({"stacked": True, "batch_size": 128}, data=rows(600), model=normed)
    stacked = bench.curves("l2", *SETTINGS)
    assert_allclose(stacked, [bench.curves("l2", setting)[0] for setting in SETTINGS], atol=1e-7)


class Tied(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(7, 4), nn.LayerNorm((2, 4))
        self.position, self.mix = nn.Parameter(torch.zeros(2, 4)), nn.Linear(4, 4)
        self.head = nn.Linear(4, 7, bias=False)
        self.head.weight = self.embed.weight

    def no_weight_decay(self):
        return {"position"}


def test_what_is_decayed():
    def names(**settings):
        experiment = load(None, {"model": {"factory": "m:f"}}, settings)
        return [name for name, flag in decayed(Tied(), experiment).items() if flag]

    assert names() == ["embed.weight", "mix.weight"]
    assert names(training={"decay_bias": True}) == ["embed.weight", "mix.weight", "mix.bias"]
    mask = {"head.weight": False, "position": True, "norm.w*": True}
    assert names(model={"decay_mask": mask}) == ["position", "norm.weight", "mix.weight"]
    with pytest.raises(BadInput, match=r"'tail\.\*' matches nothing"):
        names(model={"decay_mask": {"tail.*": False}})


def cox(output, target):
    risk, at_risk = output.reshape(-1), target[None, :, 0] >= target[:, None, 0]
    total = torch.logsumexp(torch.where(at_risk, risk[None, :], -torch.inf), 1)
    return -((risk - total) * target[:, 1]).mean()


def survival(count):
    x, y = rows(count, classes=0)
    return x, torch.stack([(-y).exp(), (torch.arange(count) % 4 > 0).double()], 1)


@pytest.mark.parametrize("trials", [1, 4])
def test_a_loss_that_is_no_mean_over_rows_is_that_of_all_rows(trials):
    factory = partial(nn.Linear, 5, 1)
    training = {"optimizer": "sgd", "batch_size": 512, "epochs": 1}
    bench = Bench(training, data=survival(2_000), model=lambda: factory(), loss=cox)
    expected = bench.in_plain_torch(factory, partial(SGD, lr=0.02), cox, 0.5)
    assert_allclose(bench.curves("l2", *SETTINGS[:1] * trials), [expected] * trials, atol=1e-9)


def test_the_interval_of_a_weighted_loss_is_the_ratio_estimators():
    """Class weights make the loss Σwℓ/Σw, whose standard error has a closed form."""
    weights = torch.tensor([1.0, 1.0, 20.0], dtype=torch.float64)
    test = rows(4_000, seed=2)
    loss = nn.CrossEntropyLoss(weights)
    bench = Bench(data=rows(), test=test, model=Small, loss=loss)
    outcome = bench.fit("none", {"lr": 1e-12}, draw=Draw("confirm"), wanted="scores")
    bench.replicate = bench.resources.replicate(bench.experiment, Draw("confirm"))
    losses = cross_entropy(bench.seeded(Small)(test[0]), test[1], reduction="none").detach()
    w = weights[test[1]]
    mean = (w * losses).sum() / w.sum()
    values = outcome.fitted[0, 0].blocks[1][:, 0]
    assert outcome.final[0, 0, 1] == pytest.approx(mean.item())
    error = (w * (losses - mean)).square().sum().sqrt() / w.sum()
    # A standard error from 40 blocks is itself uncertain by 11%.
    assert values.std(ddof=1) / len(values) ** 0.5 == pytest.approx(error.item(), rel=0.35)


@pytest.mark.parametrize(("flat_output", "column_target"), [(True, True), (False, False)])
def test_a_column_and_a_vector_are_never_broadcast(flat_output, column_target):
    def factory():
        return nn.Sequential(nn.Linear(5, 1), nn.Flatten(0) if flat_output else nn.Identity())

    x, y = rows(classes=0)
    data = x, y[:, None] if column_target else y
    own = Bench(data=data, model=factory, loss=lambda out, y: nn.MSELoss()(out, y) / 2)
    expected = Bench(data=(x, y), model=factory).curves("l2", *SETTINGS)
    assert_allclose(own.curves("l2", *SETTINGS), expected, atol=1e-12)


def test_a_module_may_have_outputs_for_classes_that_the_rows_lack():
    x, y = rows()
    factory = partial(nn.Linear, 5, 10)
    bench = Bench({"optimizer": "sgd"}, data=(x, 3 * y + 1), model=lambda: factory())
    expected = bench.in_plain_torch(
        factory, partial(SGD, lr=0.02), lambda output, y: cross_entropy(output, 3 * y + 1), 0.5
    )
    assert_allclose(bench.curves("l2", *SETTINGS)[0], expected, atol=1e-9)


class Lightning(Small):
    training_step = configure_optimizers = None


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"model": lambda: nn.Linear(5, 2)}, r"returned \(\d+, 2\), but this task needs"),
        ({"model": lambda: nn.Linear(9, 3)}, "failed on its first batch"),
        ({"model": lambda: 1 / 0}, r"(?s)ZeroDivisionError.*in your code.*test_plain\.py"),
        ({"model": lambda: "net"}, "returned str"),
        ({"model": lambda: nn.ReLU()}, "no parameter"),
        ({"model": Small()}, "builds a new module"),
        ({"model": lambda trunk=nn.Linear(5, 3): nn.Sequential(trunk)}, "share parameters"),  # noqa: B008
        ({"model": Lightning}, "training.loop"),
        ({"model": Lightning()}, "training.loop"),
        ({"model": Small, "loss": nn.CrossEntropyLoss(reduction="sum")}, "sums over rows"),
        ({"model": Small, "regularizers": {"noise": {"range": [0.1, 1]}}}, "no keyword 'noise'"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_before_training(keywords, message):
    with pytest.raises(BadInput, match=message):
        prepared(data=rows(), **keywords)


def test_pretrained_weights_are_loaded_once_and_get_ranges_for_fine_tuning():
    backbone, loads = nn.Linear(5, 64), []

    def factory():
        loads.append(1)
        return nn.Sequential(copy.deepcopy(backbone), nn.Tanh(), nn.Linear(64, 1))

    bench = Bench(data=rows(classes=0), model={"factory": factory})
    space = bench.plan.arms["l2"].space
    assert space["lr"].low < 2e-5 < space["lr"].high
    assert space["lambda"].low < 0.01 < space["lambda"].high
    first, _, again = (bench.curves("l2", SETTINGS[at]) for at in (0, 1, 0))
    assert_allclose(first, again, atol=0)
    untrained = [bench.fit("none", {"lr": 0}, draw=Draw("confirm", at)) for at in range(2)]
    assert untrained[0].final[0, 0, 0] != untrained[1].final[0, 0, 0]  # each seed has its own head
    assert len(loads) == 2  # the second showed which weights are new


def test_a_factory_that_seeds_itself_is_not_taken_for_a_pretrained_one():
    def factory():
        torch.manual_seed(0)
        return two_layers()

    assert not Bench(data=rows(), model=factory).experiment.model.pretrained


def test_the_users_own_strength_goes_to_the_factory():
    def factory(inputs, outputs, drop):
        return nn.Sequential(nn.Linear(inputs, 6), nn.Dropout(drop), nn.Linear(6, outputs))

    own = {"drop": {"range": [0.1, 0.5], "log": False}}
    bench = Bench({"optimizer": "sgd"}, data=rows(), model=factory, regularizers=own)
    assert bench.experiment.arms == ("none", "l2", "drop")
    for arm, setting in (("drop", {"drop": 0.4}), ("none", {})):
        built = partial(factory, 5, 3, setting.get("drop", 0))
        expected = bench.in_plain_torch(built, partial(SGD, lr=0.1), cross_entropy)
        assert_allclose(bench.curves(arm, setting | {"lr": 0.1})[0], expected, atol=1e-9)


def test_the_users_own_penalty_joins_the_training_loss_and_no_score():
    def penalty(module):
        return sum(p.square().sum() for p in module.parameters() if p.ndim > 1) / 2

    own = {"ridge": {"range": [0.01, 1], "penalty": penalty}}
    bench = Bench({"optimizer": "sgd"}, data=rows(classes=0), model="mlp", regularizers=own)
    expected = bench.curves("l2", {"lambda": 0.5, "lr": 0.02})
    assert_allclose(bench.curves("ridge", {"ridge": 0.5, "lr": 0.02}), expected, atol=1e-9)


class Functional(Small):
    def forward(self, x):
        return super().forward(nn.functional.dropout(x, 0.2, self.training))


@pytest.mark.parametrize(("factory", "as_built"), [(Functional, True), (two_layers, False)])
def test_a_control_with_dropout_of_its_own_is_labelled_as_built(factory, as_built):
    small = {"search.trials": 2, "search.round_size": 2, "confirm.replicates": 2}
    record = unstored(None, small | {"training.epochs": 1}, data=rows(), model=factory)
    assert ("as built" in verdict(record)) is as_built
    assert ("as built" in title(record.main, "none")) is as_built


class AlwaysNoisy(nn.Linear):
    def __init__(self):
        super().__init__(5, 3)

    def forward(self, x):
        return super().forward(x + torch.randn(x.shape, dtype=x.dtype))


def test_each_trial_of_a_stack_is_scored_with_the_same_random_numbers():
    bench = Bench({"stacked": True}, data=rows(), model=AlwaysNoisy)
    first, second = bench.curves("l2", SETTINGS[0], SETTINGS[0])
    assert_allclose(first, second, atol=1e-12)
    assert_allclose(first, bench.curves("l2", SETTINGS[0])[0], atol=1e-8)
