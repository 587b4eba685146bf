"""The contract that every entry of `REGULARIZERS` meets, and each one's own mathematics."""

import math

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, Ridge

from study.regularizers import CONTROL, REGULARIZERS
from study.regularizers.base import Conditions, Scales
from tests.cohorts import as_module, cohort, flat, replicate, trained

ARMS = [arm for arm in REGULARIZERS if arm != CONTROL]
# These change what the whole model learns from, or all of its parameters.
ON_THE_WHOLE_MODEL = ("label_smoothing", "mixup", "input_noise", "ema", "sam")
SCALES = Scales((0.1, 1), (0.05, 0.5), (0.3, 1), (0.5, 2), subset=3, epochs=3)
MODELS = {
    "linear": {},
    "linear, momentum": {"training__momentum": 0.5},
    "mlp, adam": {"model__kind": "mlp", "model__widths": (6, 4), "training__optimizer": "adam"},
}
FULL_BATCH = {"training__batch_size": 40, "training__epochs": 1500}


def setting(arm, end, lr=0.05):
    strengths = REGULARIZERS[arm].strengths
    return {s.name: s.default(SCALES)[end == "high"] for s in strengths} | {"lr": lr}


def rows_for(arm, seed, **more):
    """Regression, unless the arm needs classes."""
    regression = Conditions(has_classes=False, batch_size=4)
    objects = any(objection(regression) for objection in REGULARIZERS[arm].objections)
    return replicate(seed, classes=3 * objects, **more)


def strongest(arm):
    return setting(arm, "high" if REGULARIZERS[arm].grows_stronger else "low")


def final(arm, settings, replicates, **overrides):
    trained(built := cohort(arm, settings, replicates, **overrides))
    return flat(built)


@pytest.mark.parametrize("arm", ARMS)
@pytest.mark.parametrize("model", MODELS)
class TestContract:
    def test_neutral_strength_equals_the_control(self, arm, model):
        rows = [rows_for(arm, 1)]
        control = final(CONTROL, [{"lr": 0.05}], rows, **MODELS[model])
        both = final(
            arm, [REGULARIZERS[arm].neutral | {"lr": 0.05}, strongest(arm)], rows, **MODELS[model]
        )
        assert_allclose(both[:, :1], control, atol=1e-12)
        assert np.abs(both[:, 1:] - control).max() > 1e-3

    def test_a_member_equals_the_same_model_alone(self, arm, model):
        settings, rows = (
            [setting(arm, "low", 0.02), setting(arm, "high")],
            [rows_for(arm, 1), rows_for(arm, 2)],
        )
        together = cohort(arm, settings, rows, **MODELS[model])
        curves = trained(together)
        for at, trial in np.ndindex(2, 2):
            alone = cohort(arm, [settings[trial]], [rows[at]], **MODELS[model])
            assert_allclose(curves[at, trial], trained(alone)[0, 0], atol=1e-10)
            assert_allclose(flat(together)[at, trial], flat(alone)[0, 0], atol=1e-10)


@pytest.mark.parametrize("arm", [arm for arm in ARMS if arm not in ON_THE_WHOLE_MODEL])
def test_the_bias_and_unpenalized_columns_are_untouched(arm):
    """With the other inputs at zero, they learn alone, so any pull on them would show."""
    rows = replicate(1, unpenalized=(0,))
    rows.x[:, 1:] = 0
    strong = strongest(arm) | ({"stop_epoch": 5} if arm == "early_stopping" else {})
    control, regularized = (
        final(*pair, [rows])[0, 0] for pair in ((CONTROL, [{"lr": 0.05}]), (arm, [strong]))
    )
    assert abs(control[-1]) > 0.01
    assert_allclose(regularized[[0, -1]], control[[0, -1]], atol=1e-12)


@pytest.mark.parametrize("ratio", [1.0, 0.5])
@pytest.mark.parametrize(
    ("lr", "overrides", "tolerance"),
    [
        (0.2, {}, 1e-8),
        (0.05, {"training__momentum": 0.8}, 1e-8),
        (0.02, {"training__optimizer": "adam", "training__schedule": "cosine"}, 1e-4),
    ],
)
def test_l1_and_elastic_net_converge_to_scikit_learn(ratio, lr, overrides, tolerance):
    rows = replicate(4, rows=40, features=8)
    arm, own = ("l1", {}) if ratio == 1 else ("elastic_net", {"l1_ratio": ratio})
    ours = final(arm, [{"lambda": 0.15, "lr": lr, **own}], [rows], **FULL_BATCH, **overrides)[0, 0]
    theirs = ElasticNet(alpha=0.15, l1_ratio=ratio, tol=1e-14, max_iter=10**5).fit(rows.x, rows.y)
    assert 0 < np.count_nonzero(theirs.coef_) < 8
    assert_array_equal(ours[:-1] == 0, theirs.coef_ == 0)
    assert_allclose(ours, [*theirs.coef_, theirs.intercept_], atol=tolerance)


@pytest.mark.parametrize(
    ("arm", "order", "penalized"),
    [("l2_ball", 2, Ridge(alpha=40 * 0.5)), ("l1_ball", 1, ElasticNet(0.1, l1_ratio=1, tol=1e-14))],
)
def test_a_ball_matches_its_penalty_at_the_same_norm(arm, order, penalized):
    rows = replicate(4, rows=40, features=8)
    weights = penalized.fit(rows.x, rows.y).coef_
    radius = np.linalg.norm(weights, order)
    ours = final(arm, [{"radius": radius, "lr": 0.2}], [rows], **FULL_BATCH)[0, 0]
    assert radius > 0.5
    assert_allclose(ours[:-1], weights, atol=1e-8)


@pytest.mark.parametrize("model", MODELS)
def test_l0_keeps_exactly_k_weights(model):
    built = cohort("l0", [{"k": k, "lr": 0.05} for k in (1, 4)], [replicate(1)], **MODELS[model])
    trained(built)
    for trial, k in enumerate((1, 4)):
        weights = [p for p in as_module(built, 0, trial).parameters() if p.ndim == 2]
        assert sum(int(w.count_nonzero()) for w in weights) == k


def test_linear_dropout_is_l2_in_expectation():
    rows, rate, count = replicate(5, rows=40), 0.3, 4000
    built = cohort("dropout", [{"rate": rate, "lr": 0.1}], [rows], training__batch_size=40)
    data, theta = built.train_rows, flat(built)[0, 0]
    gradients = torch.cat(
        [built.model.gradients(data.x, data.y)[0][0] for _ in range(count)]
    ).numpy()
    x = data.x[0].numpy()
    penalty = np.append(rate / (1 - rate) * (rows.x**2).mean(0), 0) * theta
    error = gradients.std(0) / math.sqrt(count)
    assert (np.abs(penalty) > 20 * error).any()
    assert (np.abs(gradients.mean(0) - x.T @ (x @ theta - rows.y) / 40 - penalty) < 4 * error).all()


def test_early_stopping_equals_a_shorter_run():
    rows = [replicate(1)]
    stopped = cohort("early_stopping", [{"stop_epoch": e, "lr": 0.05} for e in (2, 5)], rows)
    shorter = cohort(CONTROL, [{"lr": 0.05}], rows, training__epochs=2)
    curve, expected = trained(stopped)[0, 0], trained(shorter)[0, 0]
    assert_allclose(curve, expected[[0, 1, 1, 1, 1]], atol=1e-12)
    assert_allclose(flat(stopped)[0, 0], flat(shorter)[0, 0], atol=1e-12)
