import copy
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn

from study.errors import BadInput
from study.training.stacked.custom import decayed
from tests.cohorts import cohort, flat, plain_loop, replicate, trained
from tests.studies import prepared

SETTINGS = [{"lambda": 0.5, "lr": 0.02}, {"lambda": 0.0, "lr": 0.05}]


def normed():
    return nn.Sequential(
        nn.Linear(5, 6, bias=False), nn.BatchNorm1d(6), nn.Tanh(), nn.Dropout(0.3), nn.Linear(6, 3)
    )


def convolutional():
    return nn.Sequential(nn.Unflatten(1, (1, 5)), nn.Conv1d(1, 2, 3), nn.Flatten(), nn.Linear(6, 3))


def wide():
    return nn.Sequential(nn.Linear(5, 20_000), nn.Linear(20_000, 3))


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm = nn.Embedding(7, 4), nn.LSTM(4, 4, batch_first=True)
        self.head = nn.Linear(4, 3)

    def forward(self, tokens):
        return self.head(self.lstm(self.embed(tokens))[0][:, -1])


class Branching(nn.Linear):
    def __init__(self):
        super().__init__(5, 3)

    def forward(self, x):
        return super().forward(x) * (2 if self.weight.sum() > 0 else 1)


@pytest.mark.parametrize(
    ("factory", "trials"), [(normed, 1), (normed, 2), (convolutional, 2), (Recurrent, 1)]
)
@pytest.mark.parametrize("optimizer", ["sgd", "adamw"])
def test_a_member_equals_a_plain_torch_loop_with_dropout_and_batch_norm(factory, trials, optimizer):
    rows = replicate(1, classes=3)
    if factory is Recurrent:
        rows = replace(
            rows, **{k: (np.abs(getattr(rows, k)) * 3).astype(int) % 7 for k in ("x", "x_held")}
        )
    built = cohort("l2", SETTINGS[:trials], [rows], factory, training__optimizer=optimizer)
    start, generator = copy.deepcopy(built.model.net), torch.get_rng_state()
    curves = trained(built)
    for trial in range(trials):
        torch.set_rng_state(generator)
        expected = plain_loop(copy.deepcopy(start), built, 0, SETTINGS[trial])
        assert_allclose(curves[0, trial], expected, atol=1e-9)


@pytest.mark.parametrize("trials", [1, 2])
def test_the_users_own_loss_is_used(trials):
    built = cohort(
        "l2", SETTINGS[:trials], [replicate(1)], lambda n: nn.Linear(n, 1), nn.HuberLoss()
    )
    net = copy.deepcopy(built.model.net)
    expected = plain_loop(net, built, 0, SETTINGS[0], lambda out, y: nn.HuberLoss()(out[:, 0], y))
    assert_allclose(trained(built)[0, 0], expected, atol=1e-9)


@pytest.mark.parametrize(
    ("arm", "name", "values"),
    [("dropout", "rate", (0.5, 0.0)), ("early_stopping", "stop_epoch", (2, 5))],
)
def test_stacked_equals_one_by_one_and_neutral_equals_the_control(arm, name, values):
    rows, settings = [replicate(1, classes=3)], [{name: value, "lr": 0.05} for value in values]
    stacked = trained(cohort(arm, settings, rows, normed))[0]
    for curves, setting in zip(stacked, settings, strict=True):
        assert_allclose(curves, trained(cohort(arm, [setting], rows, normed))[0, 0], atol=1e-10)
    assert_allclose(
        stacked[1], trained(cohort("none", [{"lr": 0.05}], rows, normed))[0, 0], atol=1e-10
    )
    assert np.abs(stacked[0] - stacked[1]).max() > 1e-3


def test_biases_and_normalization_are_not_decayed_unless_the_mask_says_so():
    net = nn.Sequential(
        nn.Linear(5, 6),
        nn.Unflatten(1, (2, 3)),
        nn.LayerNorm((2, 3)),
        nn.Flatten(),
        nn.Linear(6, 1),
    )

    def names(**overrides):
        members = cohort("l2", SETTINGS, [replicate(1)], lambda: net, **overrides).members
        return [name for name, flag in decayed(net, members).items() if flag]

    assert names() == ["0.weight", "4.weight"]
    assert names(training__decay_bias=True) == ["0.weight", "0.bias", "4.weight", "4.bias"]
    assert names(model__decay_mask={"4.*": False, "2.weight": True}) == ["0.weight", "2.weight"]
    with pytest.raises(BadInput, match=r"'head\.\*' matches nothing"):
        names(model__decay_mask={"head.*": False})


def test_frozen_parameters_stay_out_of_the_cohort():
    def factory():
        return nn.Sequential(nn.Linear(5, 4).requires_grad_(False), nn.Linear(4, 1))

    assert flat(cohort("l2", SETTINGS, [replicate(1)], factory)).shape == (1, 2, 5)


@pytest.mark.parametrize(
    ("factory", "stacked"), [(normed, True), (wide, False), (Branching, False)]
)
def test_stacking_follows_from_the_model(factory, stacked):
    rows = replicate(1, rows=60, classes=3)
    assert prepared(data=(rows.x, rows.y), model=factory)[0].training.stacked is stacked


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (lambda: nn.Linear(5, 7), r"returned \(\d+, 7\), but this task needs"),
        (lambda: nn.Linear(9, 3), "failed on its first batch"),
        (lambda: "net", "returned str"),
        (lambda: nn.ReLU(), "no parameter"),
        (nn.Linear(5, 3), "builds a new module"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_before_training(model, message):
    rows = replicate(1, rows=60, classes=3)
    with pytest.raises(BadInput, match=message):
        prepared(data=(rows.x, rows.y), model=model)


def test_a_factory_that_reuses_a_part_is_refused():
    rows, trunk = replicate(1, rows=60, classes=3), nn.Linear(5, 4)
    with pytest.raises(BadInput, match="share parameters"):
        prepared(data=(rows.x, rows.y), model=lambda: nn.Sequential(trunk, nn.Linear(4, 3)))


def test_a_module_that_changes_its_input_in_place_leaves_the_rows_alone():
    class Halving(nn.Linear):
        def forward(self, x):
            return super().forward(x.div_(2))

    rows = replicate(1)
    trained(cohort("l2", SETTINGS[:1], [rows], lambda: Halving(5, 1), training__batch_size=12))
    assert_allclose(rows.x, replicate(1).x)


@pytest.mark.parametrize(("flat_output", "column_target"), [(True, True), (False, False)])
def test_a_column_and_a_vector_are_never_broadcast(flat_output, column_target):
    def factory():
        return nn.Sequential(nn.Linear(5, 1), nn.Flatten(0) if flat_output else nn.Identity())

    rows = replicate(1)
    given = replace(rows, y=rows.y[:, None], y_held=rows.y_held[:, None]) if column_target else rows
    own = trained(cohort("l2", SETTINGS, [given], factory, lambda o, y: nn.MSELoss()(o, y) / 2))
    assert_allclose(own, trained(cohort("l2", SETTINGS, [rows], factory)), atol=1e-12)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"loss": nn.CrossEntropyLoss(reduction="sum")}, "sums over rows"),
        ({"training": {"batch_size": 1}}, "failed on its first batch"),
    ],
)
def test_a_loss_or_batch_that_cannot_work_is_refused(keywords, message):
    rows = replicate(1, rows=60, classes=3)
    with pytest.raises(BadInput, match=message):
        prepared(data=(rows.x, rows.y), model=normed, **keywords)
