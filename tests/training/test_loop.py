import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

from study.config.experiment import TrainingSettings
from study.training.outcome import checkpoints
from study.training.schedules import schedule
from tests.cohorts import as_module, cohort, flat, plain_loop, replicate, trained

SETTINGS = [{"lambda": 0.0, "lr": 0.02}, {"lambda": 0.7, "lr": 0.05}, {"lambda": 3.0, "lr": 0.01}]
OPTIMIZERS = {
    "sgd": {},
    "momentum": {"training__momentum": 0.9},
    "adam": {"training__optimizer": "adam"},
    "adamw": {"training__optimizer": "adamw", "training__betas": (0.8, 0.95)},
}


def assert_equals_plain_torch(classes=0, features=5, **overrides):
    replicates = [replicate(seed, features=features, classes=classes) for seed in (1, 2)]
    built = cohort("l2", SETTINGS, replicates, **overrides)
    nets = {at: as_module(built, *at) for at in np.ndindex(2, 3)}
    curves = trained(built)
    for (at, trial), net in nets.items():
        expected = plain_loop(net, built, at, SETTINGS[trial])
        assert expected[-1, 0] != expected[0, 0]
        assert_allclose(curves[at, trial], expected, rtol=0, atol=1e-9)
        for ours, theirs in zip(
            as_module(built, at, trial).parameters(), net.parameters(), strict=True
        ):
            assert_allclose(ours.detach(), theirs.detach(), rtol=0, atol=1e-9)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
@pytest.mark.parametrize("form", ["penalty", "optimizer"])
@pytest.mark.parametrize("model", ["linear", "mlp"])
@pytest.mark.parametrize("batch", [1, 12])  # in a full batch, each epoch is one step
def test_a_member_equals_a_plain_torch_loop(optimizer, form, model, batch):
    assert_equals_plain_torch(
        **OPTIMIZERS[optimizer],
        training__form=form,
        training__batch_size=batch,
        model__kind=model,
        model__widths=(6, 4),
        model__bias_init_std=0.5,
    )


@pytest.mark.parametrize(
    "overrides",
    [
        # With far more features than rows, SGD runs in the span of the rows.
        {"features": 30, "training__batch_size": 1},
        {"features": 30, "model__init_std": 0, "training__momentum": 0.5},
        {"features": 40, "classes": 3, "training__clip_norm": 1},
        {"classes": 2},
        {"classes": 3},
        {"classes": 3, "training__batch_size": 1},
        {"classes": 3, "model__kind": "mlp", "model__activation": "tanh"},
        {"model__kind": "mlp", "model__activation": "gelu"},
        {"training__decay_bias": True, "model__bias_init_std": 1},
        {"training__clip_norm": 0.3, "training__form": "penalty"},
        {"training__clip_norm": 0.3, "training__form": "optimizer"},
        {"training__schedule": "cosine", "training__warmup_epochs": 1, "training__batch_size": 5},
    ],
    ids=str,
)
def test_so_does_one_with_other_losses_and_options(overrides):
    assert_equals_plain_torch(**overrides)


def test_the_schedule_is_torchs_warm_up_and_cosine():
    training = TrainingSettings(epochs=6, warmup_epochs=1, schedule="cosine")
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    rates = torch.optim.lr_scheduler
    stages = [
        rates.LinearLR(optimizer, 0.25, total_iters=3),
        rates.CosineAnnealingLR(optimizer, 20),
    ]
    scheduler = rates.SequentialLR(optimizer, stages, [4])
    for step in range(24):
        assert schedule(training, 4, step) == pytest.approx(optimizer.param_groups[0]["lr"])
        optimizer.step()
        scheduler.step()


def test_converged_descent_is_closed_form_ridge():
    rows = replicate(0, rows=30)
    built = cohort(
        "l2", [{"lambda": 0.4, "lr": 0.3}], [rows], training__epochs=400, training__batch_size=30
    )
    trained(built)
    x, y = rows.x - rows.x.mean(0), rows.y - rows.y.mean()
    weights = np.linalg.solve(x.T @ x + 30 * 0.4 * np.eye(5), x.T @ y)
    assert_allclose(
        flat(built)[0, 0], [*weights, rows.y.mean() - rows.x.mean(0) @ weights], atol=1e-10
    )


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_diverging_member_leaves_its_neighbours_untouched(model):
    def curves(rate):
        settings = [SETTINGS[1], {"lambda": 1.0, "lr": rate}, SETTINGS[2]]
        return trained(
            cohort("l2", settings, [replicate(1)], model__kind=model, training__epochs=20)
        )

    calm, wild = curves(0.01), curves(1e12)
    assert not np.isfinite(wild[0, 1, -1]).any()
    assert_array_equal(wild[:, [0, 2]], calm[:, [0, 2]])


@pytest.mark.parametrize(("rows", "sizes"), [(12, [4, 4, 4]), (13, [4, 4, 5]), (14, [4, 4, 4, 2])])
def test_each_epoch_has_every_row_once_in_a_new_order(rows, sizes):
    data = replicate(3, rows=rows)
    epochs = cohort("none", [{"lr": 0.1}], [data]).epochs()
    first, second = ([y[0] for _, y in next(epochs)] for _ in range(2))
    assert [len(batch) for batch in first] == sizes
    assert sorted(torch.cat(first).tolist()) == sorted(torch.cat(second).tolist()) == sorted(data.y)
    assert torch.cat(first).tolist() != torch.cat(second).tolist()


def test_long_runs_are_scored_at_300_epochs():
    assert checkpoints(300) == list(range(1, 301))
    assert len(set(checkpoints(301))) == 300
    assert checkpoints(5000)[::299] == [1, 5000]
