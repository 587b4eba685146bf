"""Single fits through the engine, and the loop in plain torch that they are checked against."""

import numpy as np
import torch
from torch import nn

from study import seeds
from study.comparison.plan import plan
from study.data.replicate import Draw
from study.training import order
from tests.studies import prepared

SEARCH = Draw("search")


def rows(count=60, classes=3, seed=1, features=5):
    """Inputs whose mean is not 0, and targets."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((count, features)) + 1
    y = x[:, 0] - 0.5 * x[:, 1] + 0.3 * rng.standard_normal(count)
    if classes:
        y = np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1]))
    return torch.tensor(x), torch.tensor(y)


class Bench:
    """A study that is ready to fit. `training` is laid over a few epochs in float64."""

    def __init__(self, training=None, **keywords):
        training = {"epochs": 3, "batch_size": 8, "dtype": "float64"} | (training or {})
        self.experiment, self.resources, self.engine = prepared(training=training, **keywords)
        self.plan = plan(self.experiment, self.resources)
        self.replicate = self.resources.replicate(self.experiment, SEARCH)

    def fit(self, arm, *settings, draw=SEARCH, wanted="losses"):
        return self.engine.fit([self.plan.arms[arm].request(settings, [draw], wanted)])[0]

    def curves(self, arm, *settings):
        """[trial, epoch, training loss | validation loss | norm]"""
        return self.fit(arm, *settings).curves[:, 0, :, :3]

    def seeded(self, factory):
        torch.manual_seed(seeds.derived(self.replicate.seed, "start"))
        return factory().double()

    def epochs(self):
        """Each epoch's batches of row numbers, in the study's order."""
        training = self.experiment.training
        each = order.epochs(self.replicate.seed, len(self.replicate.y), training.batch_size)
        return [next(each) for _ in range(training.epochs)]

    def in_plain_torch(self, factory, optimizer, loss, decay=0, scheduler=None):
        """[epoch, training loss | validation loss | norm]"""
        net, own = self.seeded(factory), self.replicate
        x, y, x_held, y_held = map(torch.tensor, (own.x, own.y, own.x_held, own.y_held))
        weights = [p for p in net.parameters() if p.ndim > 1 and p.requires_grad]
        others = [p for p in net.parameters() if p.ndim <= 1]
        stepper = optimizer(
            [{"params": weights, "weight_decay": decay}, {"params": others, "weight_decay": 0}]
        )
        epochs, curves = self.epochs(), []
        schedule = scheduler and scheduler(stepper, sum(map(len, epochs)))
        for batches in epochs:
            net.train()
            for batch in batches:
                stepper.zero_grad()
                loss(net(x[batch]), y[batch]).backward()
                stepper.step()
                if schedule:
                    schedule.step()
            net.eval()
            with torch.no_grad():
                losses = [loss(net(a.clone()), b) for a, b in ((x, y), (x_held, y_held))]
                curves.append([*losses, torch.cat([w.flatten() for w in weights]).norm()])
        return np.array(curves)


def half_mse(output, y):
    return nn.functional.mse_loss(output.reshape(-1), y) / 2
