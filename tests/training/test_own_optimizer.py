"""The user's optimizer and schedule are used as they are, or refused."""

from functools import partial

import pytest
from numpy.testing import assert_allclose
from torch.nn.functional import cross_entropy
from torch.optim import SGD, AdamW, RMSprop
from torch.optim.lr_scheduler import OneCycleLR

from study.errors import BadInput
from tests.fits import Bench, rows
from tests.training.test_plain import SETTINGS, normed


def nesterov(groups, lr):
    return SGD(groups, lr, momentum=0.9, nesterov=True)


def one_cycle(optimizer, steps):
    return OneCycleLR(optimizer, optimizer.param_groups[0]["lr"], total_steps=steps)


@pytest.mark.parametrize(
    ("optimizer", "kind"), [(nesterov, "sgd"), (RMSprop, "adam"), (AdamW, "adamw")]
)
def test_the_users_optimizer_and_schedule_are_used_and_recognized(optimizer, kind):
    training = {"optimizer": optimizer, "schedule": one_cycle}
    bench = Bench(training, data=rows(), model=normed)
    stepper = partial(optimizer, lr=0.02)
    expected = bench.in_plain_torch(normed, stepper, cross_entropy, 0.5, one_cycle)
    assert_allclose(bench.curves("l2", SETTINGS[0])[0], expected, atol=1e-9)
    assert bench.experiment.training.behaves_like == kind


@pytest.mark.parametrize("model", ["linear", "mlp"])
def test_a_built_in_model_takes_the_users_optimizer(model):
    x, y = rows(classes=0)
    own, built_in = (
        Bench({"optimizer": optimizer}, data=(x, y), model=model).curves("l2", SETTINGS[0])
        for optimizer in (SGD, "sgd")
    )
    assert_allclose(own, built_in, atol=1e-9)


@pytest.mark.parametrize(
    ("training", "message"),
    [
        ({"optimizer": lambda groups, lr: AdamW(groups[0]["params"], lr)}, "even in the control"),
        (
            {"optimizer": lambda groups, lr: SGD(groups[0]["params"], lr)},
            "ignores the weight_decay",
        ),
        ({"optimizer": lambda groups, lr: SGD(groups, 0.1)}, "ignores the learning rate"),
        ({"schedule": lambda o, steps: OneCycleLR(o, 0.1, steps)}, "ignores the learning rate"),
        ({"optimizer": lambda groups, lr: groups}, "not a torch.optim.Optimizer"),
        ({"optimizer": nesterov, "momentum": 0.5}, "no effect on your own optimizer"),
        ({"batch_size": 1}, "failed on its first batch"),
    ],
)
def test_training_that_would_study_something_else_is_refused(training, message):
    with pytest.raises(BadInput, match=message):
        Bench(training, data=rows(), model=normed)
