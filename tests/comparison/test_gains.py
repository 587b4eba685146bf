"""Why a network gained, on cases that are built so that the answer is known."""

import numpy as np
import pytest
import torch
from torch import nn

from study.comparison.decay import memory
from study.comparison.plan import plan
from study.config.experiment import TrainingSettings
from study.data.replicate import Draw
from study.report.findings import gains, milestones
from study.report.findings.verdict import sentences
from study.report.page import compose
from study.training import held_outputs
from tests.fits import Bench, rows
from tests.studies import prepared, unstored

TRUE = torch.tensor([1.0, 1.0, 1.0, 1.0])


def classes(count, seed, scale=1.0):
    """Each feature is normal around ±½, so the log odds are the sum of any of them that are used.

    With `scale`, the features are that many times too large for those log odds.
    """
    random = torch.Generator().manual_seed(seed)
    y = torch.arange(count) % 2
    return scale * (torch.randn(count, 4, generator=random) + y[:, None] - 0.5), y


def quantities(count, seed, weights=TRUE):
    random = torch.Generator().manual_seed(seed)
    x = torch.randn(count, 4, generator=random)
    return x, x @ weights + 0.1 * torch.randn(count, generator=random)


def scripted(control, parts, epochs=1, arm=lambda epoch: TRUE, seeds=2, **keywords):
    """The record of a loop that trains nothing, and reports the weights that it is told to."""

    def loop(fit):
        model = nn.Linear(4, 1, bias=False)
        for epoch in range(1, fit.epochs + 1):
            model.weight.data = (arm if fit.setting["fix"] else control)(epoch)[None].clone()
            fit.report(model)

    return unstored(
        **dict(zip(("data", "validation", "test"), parts, strict=True)),
        training={"loop": loop, "epochs": epochs},
        regularizers={"fix": {"range": 1}},
        arms="fix",
        set={"search.ranges.lr": 0.1, "confirm.replicates": seeds},
        **keywords,
    )


def shares(record):
    main = record.main
    return {part.name: gains.share(main, part) for view in gains.views(main) for part in view}


CLASSES = [classes(100, 0), classes(4000, 1), classes(2000, 2)]
QUANTITIES = [quantities(1000, seed) for seed in range(3)]


@pytest.mark.parametrize("loss", [None, nn.BCEWithLogitsLoss()])
def test_undoing_overconfidence_is_all_calibration(loss):
    record = scripted(lambda epoch: 5 * TRUE, CLASSES, loss=loss)
    found = record.main.gain.calibration.temperature
    assert (found.control, found.arm) == pytest.approx((5, 1), rel=0.1)
    assert shares(record)["Calibration"] == pytest.approx(1, abs=0.01)
    assert "is better calibration" in " ".join(sentences(record))
    assert record.main.gain.early_stop is None  # it reports only once


def test_using_more_features_is_all_discrimination():
    record = scripted(lambda epoch: torch.tensor([1.0, 0, 0, 0]), CLASSES)
    assert shares(record)["Discrimination"] == pytest.approx(1, abs=0.03)
    assert "calibration" not in " ".join(sentences(record))


def test_outputs_under_an_unusual_loss_are_not_read_as_log_odds():
    loss = nn.BCEWithLogitsLoss(pos_weight=torch.tensor(3.0))
    gain = scripted(lambda epoch: 5 * TRUE, CLASSES, loss=loss).main.gain
    assert (gain.calibration, gain.seeds) == (None, None)


def test_the_temperature_comes_from_the_validation_rows():
    parts = [*CLASSES[:2], classes(2000, 2, scale=3)]
    found = scripted(lambda epoch: 5 * TRUE, parts).main.gain.calibration.temperature
    assert found.control == pytest.approx(5, rel=0.1)  # the test rows would give 15


def test_a_control_that_drifts_away_gains_it_all_by_stopping():
    record = scripted(lambda epoch: TRUE * epoch / 2, QUANTITIES, epochs=4)
    assert record.main.gain.early_stop.epoch == 2
    assert shares(record)["Stopping the control early"] == pytest.approx(1)
    assert "for free by stopping the control at epoch 2" in " ".join(sentences(record))


def test_the_epoch_comes_from_the_validation_rows():
    parts = [QUANTITIES[0], quantities(1000, 1, 1.2 * TRUE), QUANTITIES[2]]
    record = scripted(lambda epoch: TRUE * (0.8 + epoch / 5), parts, epochs=4)
    x, y = parts[2]
    stop = record.main.gain.early_stop
    assert stop.epoch == 2  # the test rows would give 1
    assert stop.error == pytest.approx((x @ (1.2 * TRUE) - y).square().mean().item() / 2, rel=1e-4)


def test_noise_in_the_weights_is_variance_between_seeds():
    def noisy(epoch):
        drawn.append(TRUE + torch.randn(4))
        return drawn[-1]

    drawn = []
    record = scripted(noisy, QUANTITIES, seeds=12)
    outputs = QUANTITIES[2][0] @ torch.stack(drawn[1:13]).T  # the search fitted the first
    variance = record.main.gain.seeds.variance
    assert variance.control == pytest.approx(
        outputs.var(1, correction=0).mean().item() / 2, rel=1e-4
    )
    assert variance.arm == pytest.approx(0, abs=1e-9)
    assert "less variance between seeds" in " ".join(sentences(record))


@pytest.mark.parametrize("metric", ["loss", "mae"])
def test_fit_and_gap(metric):
    underfit = scripted(lambda epoch: TRUE / 2, QUANTITIES, metric=metric)
    assert shares(underfit)["Better fit"] == pytest.approx(1, abs=0.15)
    # The training rows never show the last feature, so a wrong weight costs nothing there.
    hidden = torch.tensor([1.0, 1, 1, 0])
    x, y = quantities(1000, 0, hidden)
    overfit = scripted(lambda epoch: hidden, [(x * hidden, y), *QUANTITIES[1:]], metric=metric)
    assert shares(overfit)["Smaller gap"] == pytest.approx(1)
    assert gains.causes(overfit.main).startswith("All of the gain is a smaller gap")


def test_no_cause_is_given_for_an_arm_that_hurts():
    record = scripted(lambda epoch: TRUE, QUANTITIES, arm=lambda epoch: TRUE / 2)
    assert record.main.gain is None
    assert "Why" not in [section.title for section in compose(record).sections]


def test_a_replicate_is_trained_again_on_its_own_rows(miniature):
    experiment, resources, _ = prepared("network")
    first, again = (resources.replicate(experiment, Draw("confirm", 1, again=n)) for n in (0, 1))
    assert first.seed != again.seed
    assert np.array_equal(first.x, again.x) and np.array_equal(first.x_held, again.x_held)
    main = miniature("network").main
    assert 0 < main.gain.seeds.variance.control < main.arms["none"].score.test_loss.mean


def test_in_nested_folds_the_explanation_is_in_the_targets_units():
    def gain(scale):
        x, y = (part.numpy() for part in rows(40, classes=0))
        small = {"search.replicates": 2, "confirm.replicates": 2, "training.epochs": 30}
        small |= {"search.arm_ranges.none.lr": 1e-3, "search.arm_ranges.l2.lr": 0.03}
        small |= {"search.ranges.lambda": 0.1, "model.widths": [8], "training.dtype": "float64"}
        main = unstored(data=(x, scale * y), model="mlp", set=small).main
        assert main.design.scheme == "nested"
        return np.array([main.gain.seeds.variance.control, main.gain.early_stop.error])

    usual = gain(1)
    assert (usual > 0).all()
    assert gain(10) == pytest.approx(100 * usual, rel=1e-4)


@pytest.mark.parametrize(
    ("kind", "options"), [("AdamW", {}), ("SGD", {}), ("SGD", {"momentum": 0.8})]
)
def test_in_its_memory_a_weight_without_a_gradient_fades_to_one_eth(kind, options):
    training = TrainingSettings(optimizer=kind.lower(), epochs=10, **options)
    steps = round(memory(training, 0.01, 0.1, steps=70) * 7)
    weight = nn.Parameter(torch.ones(()))
    weight.grad = torch.zeros(())
    optimizer = getattr(torch.optim, kind)([weight], lr=0.01, weight_decay=0.1, **options)
    for _ in range(steps):
        optimizer.step()
    assert weight.item() == pytest.approx(1 / np.e, rel=0.01)
    assert memory(TrainingSettings(optimizer="adam"), 0.01, 0.1, steps=70) is None


@pytest.mark.parametrize("model", ["mlp", lambda: nn.Sequential(nn.Linear(5, 4), nn.Linear(4, 1))])
def test_the_layers_norms_make_up_the_whole_norm(model):
    bench = Bench(data=rows(classes=0), model=model, arms="l2+ema")
    setting = {"lambda": 1, "half_life": 1, "lr": 0.05}
    outcome = bench.fit("l2+ema", setting, draw=Draw("confirm"), wanted="scores")
    norms = outcome.fitted[0, 0].layer_norms
    assert list(norms) == [0, 1, 2, 3] and len(norms[0]) > 1
    whole = [np.linalg.norm([*norms[epoch].values()]) for epoch in (1, 2, 3)]
    assert whole == pytest.approx(outcome.curves[0, 0, :, 2])


def test_large_outputs_are_sampled_alike_in_every_fit(monkeypatch):
    monkeypatch.setattr(held_outputs, "_VALUES_OF_A_FIT", 300)
    bench = Bench({"epochs": 1}, data=CLASSES[0], test=CLASSES[2], model=lambda: nn.Linear(4, 1))
    first, second = (
        bench.fit("none", {"lr": 0.1}, draw=Draw("confirm", n), wanted="scores").fitted[0, 0]
        for n in range(2)
    )
    assert len(first.held_outputs.y) == pytest.approx(300, abs=60)
    assert np.array_equal(first.held_outputs.y, second.held_outputs.y)


def test_the_report_says_when_each_arm_fitted_and_generalized():
    """The last feature gives the class on the training rows only, and the first on all rows."""

    def part(seed, is_training):
        x, y = classes(200, seed)
        x[:, 0], x[:, 3] = y - 0.5, (y - 0.5) * (1 if is_training else -1)
        return x, y

    wrong, rote, right = -torch.eye(4)[0], torch.eye(4)[3], torch.eye(4)[0]
    record = scripted(
        lambda epoch: wrong if epoch < 2 else rote,
        [part(seed, seed == 0) for seed in range(3)],
        epochs=8,
        arm=lambda epoch: wrong if epoch < 3 else rote if epoch < 7 else right,
        metric="accuracy",
    )
    found = milestones.progress(record.main)
    assert [(own.fitted, own.generalized) for own in found.values()] == [(2, None), (3, 7)]
    assert "at epoch 3 and generalizes at epoch 7" in " ".join(sentences(record))
    chart = next(chart for chart in compose(record).charts if chart.name == "generalization")
    assert all(panel.x.log for panel in chart.panels)


def test_grokking_needs_the_decay():
    experiment, resources, engine = prepared("grokking")
    request = plan(experiment, resources).arms["l2"].request
    settings = [{"lambda": decay, "lr": 0.01} for decay in (0, 1)]
    curves = engine.fit([request(settings, [Draw("confirm")])])[0].curves[:, 0]
    training_errors, test_errors = curves[..., 3], curves[..., 4]
    assert (training_errors[:, 10] == 0).all() and (test_errors[:, 10] > 0.9).all()
    assert test_errors[0, -1] > 0.9 and test_errors[1, -1] < 0.05
