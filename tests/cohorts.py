"""Cohorts built by hand, and the plain torch loop that they are checked against."""

import copy
from dataclasses import replace

import numpy as np
import torch
from torch import nn

from study.config.loading import load, nested
from study.config.resolved import ResolvedExperiment
from study.data.replicate import Replicate
from study.regularizers import REGULARIZERS
from study.tasks import task_for
from study.training.outcome import checkpoints
from study.training.schedules import schedule
from study.training.stacked.linear import StackedLinear
from study.training.stacked.loop import Cohort, train
from study.training.stacked.members import Members
from study.training.stacked.mlp import StackedMLP


def replicate(seed, rows=12, features=5, classes=0, **more):
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((2 * rows, features))
    y = x[:, 0] - 0.5 * x[:, 1] + 0.3 + 0.3 * rng.standard_normal(2 * rows)
    if classes:
        y = np.digitize(y, np.quantile(y, np.linspace(0, 1, classes + 1)[1:-1]))
    return Replicate(
        x[:rows], y[:rows], x[rows:], y[rows:], seed, task_for(None, classes, None), **more
    )


def cohort(arm, settings, replicates, **overrides):
    """Overrides are settings, with `__` for the dot."""
    given = {"training.dtype": "float64", "training.epochs": 5, "training.batch_size": 4}
    given |= {"training.optimizer": "sgd"}
    given |= {key.replace("__", "."): value for key, value in overrides.items()}
    experiment = load(None, *(nested(*item) for item in given.items()))
    values = experiment.model_dump()
    values["training"]["stacked"] = True
    experiment = ResolvedExperiment.model_validate(values)
    members = Members(experiment, REGULARIZERS[arm], settings, replicates)
    return Cohort(
        {"linear": StackedLinear, "mlp": StackedMLP}[experiment.model.kind](members), members
    )


def trained(built):
    """The curves [replicate, trial, epoch, 3]."""
    members = built.members
    epochs = members.experiment.training.epochs
    last = np.array([min(s.get("stop_epoch", epochs), epochs) for s in members.settings], int)
    with torch.no_grad():
        return train(built, checkpoints(epochs), last, None).numpy()


def flat(built):
    """All parameters: [replicate, trial, parameter]."""
    return torch.cat([p.value for p in built.model.parameters], -1).numpy().copy()


def as_module(built, at, trial):
    """One member of a built-in model, as plain torch layers."""
    model = built.model
    if isinstance(model, StackedLinear):
        pairs = [(model.matrices[at, trial, :, :-1], model.matrices[at, trial, :, -1])]
    else:
        index = at * model.shape[1] + trial
        pairs = [(weights[index], bias[index, :, 0]) for weights, bias in model.layers]
    layers = []
    for weights, bias in pairs:
        layer = nn.Linear(*weights.shape[::-1], dtype=torch.float64)
        layer.load_state_dict({"weight": weights, "bias": bias})
        layers += [layer, None if isinstance(model, StackedLinear) else model.activation.module()]
    return nn.Sequential(*layers[:-1])


def plain_loss(output, y):
    if y.is_floating_point():
        return nn.functional.mse_loss(output[:, 0], y) / 2
    if output.shape[1] == 1:
        return nn.functional.binary_cross_entropy_with_logits(output[:, 0], y.double())
    return nn.functional.cross_entropy(output, y)


def plain_loop(net, built, at, setting, loss=plain_loss):
    """Trains `net` with torch.optim on the batches of replicate `at`. Returns [epoch, 3]."""
    training, rows = built.members.experiment.training, built.members.replicates[at]
    weights = [p for p in net.parameters() if p.ndim > 1 or training.decay_bias]
    others = [p for p in net.parameters() if p.ndim == 1 and not training.decay_bias]
    strength = setting.get("lambda", 0)
    in_loss = training.form == "penalty" and training.optimizer != "adamw"
    groups = [
        {"params": weights, "weight_decay": 0 if in_loss else strength},
        {"params": others, "weight_decay": 0},
    ]
    if training.optimizer == "sgd":
        optimizer = torch.optim.SGD(groups, momentum=training.momentum)
    else:
        kind = torch.optim.Adam if training.optimizer == "adam" else torch.optim.AdamW
        optimizer = kind(groups, betas=training.betas)
    curves, step = [], 0
    as_given = copy.copy(built)  # the same order of rows, without the model's preparation
    stacked = torch.tensor(np.stack([r.x for r in built.members.replicates]))
    as_given.train_rows = replace(built.train_rows, x=stacked)
    for _, batches in zip(range(training.epochs), as_given.epochs(), strict=False):
        net.train()
        for x, y in batches:
            for group in optimizer.param_groups:
                group["lr"] = setting["lr"] * schedule(training, len(batches), step)
            step += 1
            optimizer.zero_grad()
            value = loss(net(x[at]), y[at])
            (value + in_loss * strength / 2 * sum(w.square().sum() for w in weights)).backward()
            if training.clip_norm:
                nn.utils.clip_grad_norm_(net.parameters(), training.clip_norm)
            optimizer.step()
        net.eval()
        with torch.no_grad():
            parts = ((rows.x, rows.y), (rows.x_held, rows.y_held))
            losses = [loss(net(torch.tensor(x)), torch.tensor(y)) for x, y in parts]
            curves.append([*losses, torch.cat([w.flatten() for w in weights]).norm()])
    return np.array(curves)
