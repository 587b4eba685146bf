"""New parts plug in with one registry line, and slow libraries load only where they are needed."""

import subprocess
import sys
from functools import partial

import numpy as np
import torch
from numpy.testing import assert_allclose
from torch import nn

from study.optimizers import OPTIMIZERS, Optimizer
from study.tasks import TASKS
from study.tasks.regression import Regression
from tests.fits import Bench, half_mse, rows
from tests.studies import environment

SETTING = {"lambda": 0.1, "lr": 0.01}


def net():
    return nn.Sequential(nn.Linear(5, 4), nn.Tanh(), nn.Linear(4, 1))


def test_an_optimizer_is_one_registry_line(monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "rmsprop", Optimizer("RMSprop", ("momentum",), adaptive=True))
    bench = Bench({"optimizer": "rmsprop", "momentum": 0.5}, data=rows(classes=0), model=net)
    optimizer = partial(torch.optim.RMSprop, lr=0.01, momentum=0.5)
    assert_allclose(
        bench.curves("l2", SETTING)[0], bench.in_plain_torch(net, optimizer, half_mse, 0.1)
    )
    arm = bench.plan.arms["l2"]
    lines = arm.fitter.torch_lines(bench.plan.design, arm.regularizer, SETTING)
    assert "torch.optim.RMSprop(groups, 0.01, momentum=0.5)" in lines


class Median(Regression):
    loss_name, baseline, solvable = "the mean absolute error", "predicting the median", False

    def row_losses(self, outputs, y):
        return np.abs(outputs[..., 0, :] - y)

    def mean_loss(self, outputs, y):
        return (outputs - y).abs().mean((-2, -1))

    def slopes(self, outputs, y):
        return (outputs - y).sign()

    def constant(self, y):
        return np.array([np.median(y)])


def test_a_task_is_one_class_and_one_registry_line(monkeypatch):
    monkeypatch.setitem(TASKS, "median", Median)
    bench = Bench(
        {"optimizer": "sgd"}, data=rows(classes=0), model=net, set={"data.task": "median"}
    )
    optimizer = partial(torch.optim.SGD, lr=0.01)
    expected = bench.in_plain_torch(
        net, optimizer, lambda out, y: (out[:, 0] - y).abs().mean(), 0.1
    )
    assert_allclose(bench.curves("l2", SETTING)[0], expected)


def test_a_ridge_and_lasso_study_never_imports_torch(here):
    script = (
        "import sys, study; "
        "study.run('diabetes', trials=4, workers=1, quiet=True, confirm={'replicates': 2}); "
        "sys.exit('torch' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script], env=environment()).returncode == 0
