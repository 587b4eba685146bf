"""The arms that people use on networks, each against plain torch or a closed form."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.linear_model import Ridge
from torch import nn
from torch.nn import functional as F
from torch.optim import swa_utils
from torch.utils.data import DataLoader

from study import seeds
from study.data.replicate import Draw
from study.errors import BadInput
from tests.cohorts import cohort, flat, replicate, trained
from tests.data.test_datasets import Bag, loader_of, padded, texts
from tests.fits import Bench, half_mse, rows

SGD, RATE = {"optimizer": "sgd"}, {"lr": 0.05}
STRONG = {"smoothing": 0.2, "alpha": 0.7, "sigma": 0.4, "half_life": 0.6, "rho": 0.3}
STRONG |= {"lambda": 0.5, "rate": 0.3}
EVERYTHING = "l2_sp+dropout+mixup+label_smoothing+input_noise+sam+ema"


def network(outputs=3):
    return nn.Sequential(nn.Linear(5, 6), nn.Tanh(), nn.Linear(6, outputs))


def normalized():
    return nn.Sequential(nn.Linear(5, 6), nn.BatchNorm1d(6), nn.Tanh(), nn.Linear(6, 3))


def strong(bench, arm):
    return {name: STRONG[name] for name in bench.experiment.regularizer(arm).neutral} | RATE


def by_hand(bench, factory, backward, after_step=lambda net: None):
    """The module after plain SGD. `backward(net, x, y)` leaves the gradient in it."""
    net, x, y = bench.seeded(factory), *map(torch.tensor, (bench.replicate.x, bench.replicate.y))
    optimizer = torch.optim.SGD(net.parameters(), **RATE)
    for batch in (batch for batches in bench.epochs() for batch in batches):
        optimizer.zero_grad()
        backward(net, x[batch], y[batch])
        optimizer.step()
        after_step(net)
    return net


def assert_scores(bench, arm, net, loss=F.cross_entropy):
    """Alone and stacked, the study's scores are those of `net`, free of the regularizer."""
    own, setting = bench.replicate, strong(bench, arm)
    parts = (map(torch.tensor, part) for part in ((own.x, own.y), (own.x_held, own.y_held)))
    expected = [loss(net.eval()(x), y).item() for x, y in parts]
    assert bench.experiment.training.stacked
    for settings in ([setting], [setting, setting | {"lr": 0.01}]):
        assert_allclose(bench.curves(arm, *settings)[0, -1, :2], expected, rtol=1e-9)
    assert abs(bench.curves("none", RATE)[0, -1, 0] - expected[0]) > 1e-4


def binary(output, y):
    return F.binary_cross_entropy_with_logits(output.reshape(-1), y.double())


@pytest.mark.parametrize("loss", [None, nn.CrossEntropyLoss()])
def test_label_smoothing_is_torchs(loss):
    bench = Bench(SGD, data=rows(), model=network, loss=loss, arms="label_smoothing")
    net = by_hand(
        bench, network, lambda net, x, y: F.cross_entropy(net(x), y, label_smoothing=0.2).backward()
    )
    assert_scores(bench, "label_smoothing", net)


def test_label_smoothing_with_one_logit():
    bench = Bench(SGD, data=rows(classes=2), model=lambda: network(1), arms="label_smoothing")
    net = by_hand(
        bench, lambda: network(1), lambda n, x, y: binary(n(x), 0.8 * y.double() + 0.1).backward()
    )
    assert_scores(bench, "label_smoothing", net, binary)


@pytest.mark.parametrize("classes", [0, 3])
def test_mixup_mixes_inputs_and_targets(classes):
    factory, loss = lambda: network(classes or 1), F.cross_entropy if classes else half_mse
    bench = Bench(SGD, data=rows(classes=classes), model=factory, arms="mixup")
    stream = seeds.stream(bench.replicate.seed, "mixup")

    def backward(net, x, y):
        m, partner = stats.beta(0.7, 0.7).ppf(stream.uniform(0.5, 1)), stream.permutation(len(y))
        y = F.one_hot(y, classes).double() if classes else y
        loss(net(m * x + (1 - m) * x[partner]), m * y + (1 - m) * y[partner]).backward()

    assert_scores(bench, "mixup", by_hand(bench, factory, backward), loss)


@pytest.mark.parametrize("factory", [network, normalized])
def test_sam_takes_the_gradient_uphill(factory):
    def backward(net, x, y):
        named = dict(net.named_parameters())
        first = torch.autograd.grad(F.cross_entropy(net(x), y), list(named.values()))
        length = torch.cat([g.flatten() for g in first]).norm()
        state = {n: p + 0.3 * g / length for (n, p), g in zip(named.items(), first, strict=True)}
        state |= {name: buffer.clone() for name, buffer in net.named_buffers()}
        F.cross_entropy(torch.func.functional_call(net, state, x), y).backward()

    bench = Bench(SGD, data=rows(), model=factory, arms="sam")
    assert_scores(bench, "sam", by_hand(bench, factory, backward))


@pytest.mark.parametrize("factory", [network, normalized])
def test_ema_is_torchs_with_new_batch_norm_statistics(factory):
    bench = Bench(SGD, data=rows(), model=factory, arms="ema")
    batches, x = bench.epochs()[0], torch.tensor(bench.replicate.x)
    rule = swa_utils.get_ema_multi_avg_fn(0.5 ** (1 / (0.6 * len(batches))))
    mean = swa_utils.AveragedModel(factory().double(), multi_avg_fn=rule)
    by_hand(
        bench, factory, lambda n, x, y: F.cross_entropy(n(x), y).backward(), mean.update_parameters
    )
    swa_utils.update_bn([x[batch] for batch in batches], mean)
    assert_scores(bench, "ema", mean)


def test_ema_leaves_frozen_batch_norm_alone():
    class Frozen(nn.Sequential):
        def train(self, mode=True):
            super().train(mode)[1].eval()
            return self

    bench = Bench(SGD, data=rows(), model=lambda: Frozen(*normalized()), arms="ema")
    fitted = bench.fit("ema", strong(bench, "ema"), draw=Draw("final"), wanted="model").fitted[0, 0]
    assert not pickle.loads(fitted.module)[1].running_mean.any()


def test_input_noise_on_a_linear_model_is_ridge_on_the_penalized_columns():
    own, sigma, tolerance = replicate(4, rows=40, features=8, unpenalized=(1,)), 0.7, 0.015
    run = {"training__batch_size": 40, "training__epochs": 3000, "training__schedule": "cosine"}
    trained(built := cohort("input_noise", [{"sigma": sigma, "lr": 0.02}], [own], **run))
    x = np.column_stack([own.x, np.ones(40)])
    ridge, everywhere, least_squares = (
        np.linalg.solve(x.T @ x / 40 + sigma**2 * np.diag([*flags, 0]), x.T @ own.y / 40)
        for flags in (own.penalized, [1] * 8, [0] * 8)
    )
    assert min(np.abs(ridge - other).max() for other in (everywhere, least_squares)) > 5 * tolerance
    assert_allclose(flat(built)[0, 0], ridge, atol=tolerance)


@pytest.mark.parametrize("momentum", [0, 0.5])
def test_l2_sp_on_a_linear_model_is_ridge_around_the_start(momentum):
    own = replicate(4, rows=40, features=8)
    run = {"training__batch_size": 40, "training__epochs": 300, "training__momentum": momentum}
    built = cohort("l2_sp", [{"lambda": 0.5, "lr": 0.2}], [own], **run)
    start = flat(built)[0, 0, :-1]
    trained(built)
    ridge = Ridge(40 * 0.5).fit(own.x, own.y - own.x @ start)
    assert_allclose(flat(built)[0, 0], [*(start + ridge.coef_), ridge.intercept_], atol=1e-9)


@pytest.mark.parametrize("optimizer", ["adam", "adamw"])
def test_l2_sp_from_a_start_of_zeros_is_weight_decay(optimizer):
    run = {"training__optimizer": optimizer, "model__init_std": 0}
    curves = [
        trained(cohort(arm, [{"lambda": 0.5, "lr": 0.05}], [replicate(1)], **run))
        for arm in ("l2", "l2_sp")
    ]
    assert_allclose(*curves, atol=1e-12)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "adamw"])
@pytest.mark.parametrize(("model", "classes"), [("linear", 2), ("mlp", 3)])
def test_a_built_in_model_trains_alike_by_formulas_and_by_autograd(model, classes, optimizer):
    arm = EVERYTHING.replace("+dropout", "")  # whose masks are laid out differently
    own = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "adamw": torch.optim.AdamW}[optimizer]
    x, y = (part.numpy() for part in rows(classes=classes))
    study = {"data": (x, y), "model": model, "arms": arm, "set": {"data.task": "classification"}}
    formulas, autograd = (
        Bench({"optimizer": each, "clip_norm": 0.5}, **study)
        for each in (optimizer, lambda groups, lr: own(groups, lr))
    )
    setting = strong(formulas, arm)
    assert_allclose(
        formulas.curves(arm, setting, setting | {"alpha": 2})[0],
        autograd.curves(arm, setting)[0],
        atol=1e-9,
    )


def test_all_at_once_a_module_trains_alike_stacked_and_alone():
    def factory():
        return nn.Sequential(*normalized()[:3], nn.Dropout(0.2), nn.Linear(6, 3))

    arm = f"{EVERYTHING}+early_stopping"
    bench = Bench(data=rows(), model=factory, arms=arm)
    assert bench.experiment.training.stacked
    settings = [
        strong(bench, EVERYTHING) | {"stop_epoch": 2},
        bench.experiment.regularizer(arm).neutral | {"stop_epoch": 3} | RATE,
    ]
    together = bench.curves(arm, *settings)
    assert_allclose(together, [bench.curves(arm, each)[0] for each in settings], atol=1e-7)


def test_at_neutral_strengths_a_modules_own_dropout_and_batch_norm_are_as_in_the_control():
    def factory():
        return nn.Sequential(*normalized()[:3], nn.Dropout(0.5), nn.Linear(6, 3))

    bench = Bench(data=rows(), model=factory, arms=["dropout", EVERYTHING])
    off = bench.experiment.regularizer(EVERYTHING).neutral | {"rate": 0.3} | RATE
    expected = bench.curves("dropout", {"rate": 0.3} | RATE)
    assert_allclose(bench.curves(EVERYTHING, off), expected, atol=1e-12)


class Scored(nn.Module):
    """As a Hugging Face model, it returns its own loss. That loss is not regstudy's."""

    def __init__(self):
        super().__init__()
        self.head = nn.Linear(5, 1)

    def forward(self, pixel_values, labels=None):
        logits = self.head(pixel_values)
        return SimpleNamespace(logits=logits, loss=F.l1_loss(logits[:, 0], labels))


def test_mixup_keeps_the_loss_that_a_module_returns():
    x, y = rows(classes=0)
    items = [{"pixel_values": a, "labels": b} for a, b in zip(x, y, strict=True)]
    bench = Bench(SGD, data=DataLoader(items, 8), model=Scored, arms="mixup")
    stream, net = seeds.stream(bench.replicate.seed, "mixup"), bench.seeded(Scored)
    own, held = (
        next(iter(DataLoader(part.subset(), 99)))
        for part in (bench.replicate.x, bench.replicate.x_held)
    )
    optimizer = torch.optim.SGD(net.parameters(), **RATE)
    for batch in (batch for batches in bench.epochs() for batch in batches):
        x, y = own["pixel_values"][batch], own["labels"][batch]
        m, partner = stats.beta(0.7, 0.7).ppf(stream.uniform(0.5, 1)), stream.permutation(len(y))
        mixed = m * x + (1 - m) * x[partner]
        optimizer.zero_grad()
        (m * net(mixed, y).loss + (1 - m) * net(mixed, y[partner]).loss).backward()
        optimizer.step()
    expected = half_mse(net(**held).logits, held["labels"]).item()
    assert bench.curves("mixup", strong(bench, "mixup"))[0, -1, 1] == pytest.approx(expected)


class Causal(nn.Module):
    """A language model that shifts its labels itself."""

    def __init__(self, smoothing=0.0):
        super().__init__()
        self.embed, self.smoothing = nn.Embedding(9, 9), smoothing

    def forward(self, ids, labels=None):
        logits = self.embed(ids)
        loss = F.cross_entropy(logits[:, :-1].mT, labels[:, 1:], label_smoothing=self.smoothing)
        return {"logits": logits, "loss": loss}


def causal_loader():
    def collate(items):
        return {"ids": padded(items), "labels": padded(items, -100)}

    return DataLoader(texts(), 8, collate_fn=collate)


def test_tokens_are_smoothed_without_the_ignored():
    arm = "label_smoothing"
    ours = Bench(data=causal_loader(), model=Causal, arms=arm)
    torchs = Bench(data=causal_loader(), model=lambda: Causal(smoothing=0.2))
    assert_allclose(ours.curves(arm, strong(ours, arm)), torchs.curves("none", RATE), atol=1e-9)


class Mixed(nn.Module):
    def __init__(self, seen):
        super().__init__()
        self.head, self.seen = nn.Linear(5, 3), seen

    def forward(self, features, ids, attention_mask):
        if self.training:
            self.seen(features, ids, attention_mask)
        return self.head(features)


def mixed_loader():
    x, y = rows(200)
    items = [
        {"features": 50 * a, "ids": b, "attention_mask": torch.ones(5), "labels": b}
        for a, b in zip(x, y, strict=True)
    ]
    return DataLoader(items, 200)


def test_noise_goes_to_real_inputs_only_and_its_range_follows_their_size():
    def batch_at(sigma):
        bench.fit("input_noise", {"sigma": sigma} | RATE)
        return seen[-1]

    seen = []
    model = lambda: Mixed(lambda *inputs: seen.append(inputs))  # noqa: E731
    bench = Bench({"batch_size": 200}, data=mixed_loader(), model=model, arms="input_noise")
    clean, noisy = batch_at(0), batch_at(3)
    assert (noisy[0] - clean[0]).std().item() == pytest.approx(3, rel=0.1)
    torch.testing.assert_close(noisy[1:], clean[1:], rtol=0, atol=0)
    assert bench.plan.arms["input_noise"].space["sigma"].high == pytest.approx(100, rel=0.2)


class FloatIds(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Embedding(3, 3)

    def forward(self, x):
        return self.embed(x[:, 0].long())


def float_masks():
    def collate(items):
        ids = padded(items)
        return (ids, (ids > 0).double()), ids[:, 0] % 2

    return DataLoader(texts(), 8, collate_fn=collate)


@pytest.mark.parametrize(
    ("arms", "keywords", "message"),
    [
        ("label_smoothing", {}, "'label_smoothing' needs classes"),
        ("l2+label_smoothing", {"data": rows(classes=0), "model": lambda: network(1)}, "classes"),
        ("mixup", {"training": {"batch_size": 1}}, "'mixup' mixes the rows of a batch"),
        ("input_noise", {"data": loader_of("mapping"), "model": Bag}, "'input_noise'.*token ids"),
        ("input_noise", {"data": float_masks(), "model": Bag}, r"x\[1\] is a mask"),
        ("input_noise", {"data": (rows()[1][:, None] + 0.0, rows()[1]), "model": FloatIds}, "ids"),
        ("mixup", {"data": mixed_loader(), "model": lambda: Mixed(print)}, r"'mixup'.*x\['ids'\]"),
        ("mixup", {"model": network, "regularizers": {"alpha": {"range": 1}}}, "that name too"),
        ("l2+l2_sp", {}, "both have a strength called 'lambda'"),
    ],
)
def test_an_arm_that_makes_no_sense_is_refused_by_name(arms, keywords, message):
    with pytest.raises(BadInput, match=message):
        Bench(arms=arms, **keywords)


def test_the_users_loop_reads_each_strength():
    def loop(fit):
        seen.append(dict(fit.setting))
        fit.report(network().double())

    seen, arms = [], ["label_smoothing", "mixup+ema", "sam", "input_noise", "l2_sp"]
    bench = Bench({"loop": loop, "epochs": 1}, data=rows(), arms=arms)
    bench.fit("mixup+ema", {"alpha": 0.4, "half_life": 0.1} | RATE)
    off = dict.fromkeys(["smoothing", "rho", "sigma", "lambda"], 0)
    assert seen == [off | {"alpha": 0.4, "half_life": 0.1} | RATE]
