"""The user's own loop gets all that a study gives."""

import random
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from torch import nn
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from torch.utils.data import DataLoader

from study.data.replicate import Draw
from study.engine.engine import Engine
from study.engine.executors import local_pool
from study.errors import BadInput
from tests.fits import Bench, rows
from tests.studies import unstored

SETTING = {"lambda": 0.1, "lr": 0.05}


def net(drop=0.2):
    return nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Dropout(drop), nn.Linear(6, 3))


def epochs(fit, model):
    setting = fit.setting
    optimizer = torch.optim.SGD(model.parameters(), setting["lr"], weight_decay=setting["lambda"])
    for _ in range(fit.epochs):
        for x, y in DataLoader(fit.data, batch_size=13, shuffle=True):
            optimizer.zero_grad()
            cross_entropy(model(x + 0.1 * np.random.rand() + 0.1 * random.random()), y).backward()
            optimizer.step()
        yield


def loop(fit):
    model = net().double()
    model[1].eval()  # a frozen batch norm has to stay frozen
    for _ in epochs(fit, model):
        fit.report(model)


def test_the_scores_are_those_of_the_same_loop_run_without_a_study():
    fits = []
    bench = Bench({"loop": lambda fit: (fits.append(fit), loop(fit))}, data=rows())
    curves, (fit,), expected = bench.curves("l2", SETTING)[0], fits, []
    for seed in (torch.manual_seed, np.random.seed, random.seed):
        seed(fit.seed)
    model = net().double()
    model[1].eval()
    held = [torch.stack(part) for part in zip(*bench.replicate.x_held.subset(), strict=True)]
    for _ in epochs(fit, model):
        model[2].eval()
        expected.append(cross_entropy(model(held[0]), held[1]).item())
        model[2].train()
    assert len(set(expected)) == 3
    assert_allclose(curves[:, 1], expected, atol=1e-12)


def test_the_last_model_reported_is_the_result():
    def spoils_it_afterwards(fit):
        model = net().double()
        model[1].eval()
        for _ in epochs(fit, model):
            fit.report(model)
        nn.init.zeros_(model[0].weight)

    plain, spoiled = (
        Bench({"loop": each}, data=rows()).fit("l2", SETTING).final
        for each in (loop, spoils_it_afterwards)
    )
    assert_allclose(plain, spoiled, atol=0)


def test_a_loop_sees_no_held_out_row_and_every_strength():
    seen, settings = set(), []

    def recording(fit):
        seen.update(x[0].item() for x, _ in fit.data)
        settings.append(dict(fit.setting))
        loop(fit)

    train, own = rows(), {"pad": {"range": [1, 4], "whole": True}}
    small = {"search.trials": 2, "search.round_size": 2, "confirm.replicates": 2}
    training = {"loop": recording, "epochs": 1, "dtype": "float64"}
    keywords = {"training": training, "regularizers": own, "arms": "l2,pad,l2+pad"}
    record = unstored(None, small, data=train, validation=rows(seed=2), **keywords)
    assert seen == set(train[0][:, 0].tolist())
    assert {(s["lambda"] > 0, s["pad"] > 0) for s in settings} == {
        (a, b) for a in (0, 1) for b in (0, 1)
    }
    assert {type(s["pad"]) for s in settings} == {int}
    assert record.main.design.parameters == sum(p.numel() for p in net().parameters())


def test_a_hopeless_fit_and_early_stopping_end_the_loop():
    reports = []

    def counting(fit):
        model = net().double()
        for _ in epochs(fit, model):
            reports.append(1)
            try:  # noqa: SIM105
                fit.report(model)
            except Exception:
                pass

    bench = Bench({"loop": counting, "epochs": 9}, data=rows(), arms="l2,early_stopping")
    bench.fit("early_stopping", {"stop_epoch": 4, "lr": 0.05})
    assert len(reports) == 4
    request = bench.plan.arms["l2"].request([SETTING], [Draw("search")])
    pruning = replace(request, pruner=lambda count: lambda epoch, scores: np.array([epoch == 2]))
    assert bench.engine.fit([pruning])[0].pruned_at[0, 0] == 2
    assert len(reports) == 4 + 2
    assert bench.fit("l2", {"lambda": 1e3, "lr": 1e3}).diverged.all()


def test_two_classes_as_floats_are_scored_as_classes():
    x, y = rows(classes=2)
    model = nn.Linear(5, 1).double()

    def reports(fit):
        dict(fit.setting)
        fit.report(model)

    bench = Bench({"loop": reports}, data=(x, y.double()), test=(x, y.double()))
    expected = binary_cross_entropy_with_logits(model(x)[:, 0], y.double()).item()
    assert bench.fit("l2", SETTING, draw=Draw("confirm")).final[0, 0, 1] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("own", "keywords", "message"),
    [
        (loop, {"arms": "l2,dropout"}, r'never read fit.setting\["rate"\].*\'dropout\''),
        (loop, {"regularizers": {"drop": {"range": [0.1, 0.5]}}}, r'fit.setting\["drop"\]'),
        (lambda fit: dict(fit.setting), {}, "never called fit.report"),
        (lambda fit: (fit.setting["lambda"], fit.report(net())), {}, r'fit.setting\["lr"\]'),
        (lambda fit: fit.report(net().append(nn.Softmax(1))), {}, "probabilities"),
        (loop, {"arms": "l2,l1"}, "could not tell them apart"),
        (loop, {"model": net}, "builds its own model"),
        (loop, {"set": {"training.clip_norm": 1}}, "no effect on training.loop"),
    ],
)
def test_a_loop_that_would_study_nothing_is_refused_by_name(own, keywords, message):
    with pytest.raises(BadInput, match=message):
        Bench({"loop": own}, data=rows(), **keywords).fit("none", {"lr": 0.01})


@pytest.mark.skipif(sys.platform != "linux", reason="a DataLoader's workers are forked only there")
def test_a_loop_may_have_loader_workers_inside_a_studys_worker():
    def with_a_worker(fit):
        model = net().double()
        optimizer = torch.optim.SGD(
            model.parameters(), fit.setting["lr"], weight_decay=fit.setting["lambda"]
        )
        for x, y in DataLoader(fit.data, 13, shuffle=True, num_workers=1):
            cross_entropy(model(x), y).backward()
            optimizer.step()
        fit.report(model)

    bench = Bench({"loop": with_a_worker}, data=rows())
    expected = bench.curves("l2", SETTING)
    with local_pool(2, bench.resources) as pool:
        bench.engine = Engine(pool)
        assert_allclose(bench.curves("l2", SETTING), expected, atol=0)
