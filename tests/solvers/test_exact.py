"""The regression solvers, against closed forms, scikit-learn, optimality and brute force."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import ElasticNet, Ridge

from study.regularizers import REGULARIZERS
from study.solvers.exact import Problem
from study.solvers.subset import subset_is_exact

pytestmark = pytest.mark.filterwarnings("error")

SHAPES = [(60, 8), (25, 60)]
LARGE_SHAPES = [(250, 110), (110, 250)]  # these are decomposed through their Gram matrix
SETTINGS = {
    "none": [{}],
    "l2": [{"lambda": s} for s in (0.1, 3, 0, 0.01, 0.1)],
    "l1": [{"lambda": s} for s in (0.1, 3, 0, 0.02, 0.1)],
    "elastic_net": [
        {"lambda": s, "l1_ratio": r} for s, r in [(0.1, 0.3), (0.2, 0.9), (0, 0.5), (1, 0.3)]
    ],
    "l0": [{"k": k} for k in (3, 0, np.inf, 1)],
}


def draw(rows, features, seed=0):
    """Correlated columns, neither centred nor scaled."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features)) + rng.normal(size=(rows, 1))
    x = x * rng.uniform(0.5, 2, features) + rng.normal(size=features)
    return x, 2 + x[:, :3] @ [1, -1, 0.5][:features] + 0.5 * rng.normal(size=rows)


def residual(x, y, columns):
    table = np.column_stack([np.ones(len(y)), x[:, list(columns)]])
    return np.sum((y - table @ np.linalg.lstsq(table, y, rcond=1e-10)[0]) ** 2)


def test_every_exact_arm_is_tested_here():
    assert set(SETTINGS) == {name for name, arm in REGULARIZERS.items() if arm.exact}


@pytest.mark.parametrize("shape", [*SHAPES, *LARGE_SHAPES])
def test_least_squares_has_minimum_norm(shape):
    x, y = draw(*shape)
    x[:, 4], x[:, 5], x[:, 6] = x[:, 0] - 2 * x[:, 1], 0, 0.1
    problem = Problem(x, y)
    w, b = problem.solve("none", [{}])
    expected = np.linalg.pinv(x - x.mean(0), rcond=1e-10) @ y
    assert_allclose(w[0, 0], expected, atol=1e-10)
    assert_allclose(b[0, 0], y.mean() - x.mean(0) @ expected)
    assert problem.degrees_of_freedom(0) == min(shape[0] - 1, shape[1] - 3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("arm", ["l2", "l1", "elastic_net"])
def test_penalties_match_scikit_learn(arm, shape):
    x, y = draw(*shape)
    chosen = [s for s in SETTINGS[arm] if 0 < s["lambda"] < 3]
    for setting, w, b in zip(chosen, *Problem(x, y).solve(arm, chosen), strict=True):
        strength, ratio = setting["lambda"], setting.get("l1_ratio", 1)
        peer = ElasticNet(strength, l1_ratio=ratio, tol=1e-12, max_iter=10**6)
        peer = (Ridge(len(y) * strength) if arm == "l2" else peer).fit(x, y)
        assert np.abs(peer.coef_).max() > 0.1
        assert_allclose(w[0], peer.coef_, atol=1e-4)
        assert_allclose(b[0], peer.intercept_, atol=1e-4)
        assert_array_equal(w[0] != 0, peer.coef_ != 0)


@settings(derandomize=True, deadline=None, max_examples=80, database=None)
@given(
    st.integers(2, 30),
    st.integers(4, 40),
    st.integers(0, 5),
    st.sampled_from([0, 0.01, 0.3]),
    st.sampled_from([0, 0.3, 1]),
)
def test_fits_are_optimal_with_unpenalized_and_degenerate_columns(
    rows, features, unpenalized, lam, ratio
):
    x, y = draw(rows, features, seed=rows + features)
    x[:, -1], x[:, -2] = 0, x[:, 0] + x[:, 1]
    penalized = np.arange(features) >= unpenalized
    problem = Problem(x, y, penalized=penalized)
    [[w]], [[b]] = problem.solve("elastic_net", [{"lambda": lam, "l1_ratio": ratio}])
    errors = x @ w + b - y
    slope = errors @ x / rows + lam * (1 - ratio) * penalized * w
    l1 = lam * ratio * penalized
    assert abs(errors.mean()) < 1e-10
    assert np.where(w != 0, np.abs(slope + l1 * np.sign(w)), np.abs(slope) - l1).max() < 1e-4


@pytest.mark.parametrize("shape", LARGE_SHAPES)
def test_a_small_singular_value_of_large_data_is_kept(shape):
    x, y = draw(*shape)
    u, d, vt = np.linalg.svd(x - x.mean(0), full_matrices=False)
    d[100] = 1e-8 * d[0]
    x = u * d @ vt
    w, _ = Problem(x, y).solve("none", [{}])
    expected = np.linalg.pinv(x, rcond=1e-11) @ (y - y.mean())
    assert np.linalg.norm(w[0, 0] - expected) < 1e-5 * np.linalg.norm(expected)


@pytest.mark.parametrize("ratio", [0.1, 1])
def test_a_path_on_wide_correlated_data_is_optimal(ratio):
    x, y = draw(210, 300)
    strengths = np.geomspace(3, 1e-3, 12)
    chosen = [{"lambda": s, "l1_ratio": ratio} for s in strengths]
    for strength, [w], [b] in zip(
        strengths, *Problem(x, y).solve("elastic_net", chosen), strict=True
    ):
        pull = (y - x @ w - b) @ x / len(y) - strength * (1 - ratio) * w
        assert np.abs(pull).max() <= strength * ratio * (1 + 1e-5)
        assert_allclose(pull[w != 0], strength * ratio * np.sign(w[w != 0]), rtol=1e-5)


@pytest.mark.parametrize("strength", [0.3, 1e-2, 1e-3, 1e-7])
def test_an_elastic_net_that_keeps_more_columns_than_rows_matches_the_closed_form(strength):
    """Once the signs are known, the weights solve one linear system."""
    x, y = draw(20, 120)
    x, y = x - x.mean(0), y - y.mean()
    [[w]], _ = Problem(x, y).solve("elastic_net", [{"lambda": strength, "l1_ratio": 0.05}])
    kept, l1, l2 = x[:, w != 0], 0.05 * strength, 0.95 * strength
    assert kept.shape[1] > 20
    hessian = kept.T @ kept / 20 + l2 * np.eye(kept.shape[1])
    expected = np.linalg.solve(hessian, kept.T @ y / 20 - l1 * np.sign(w[w != 0]))
    assert_allclose(w[w != 0], expected, atol=1e-3 if strength < 1e-6 else 1e-9)
    assert np.abs((y - x @ w) @ x[:, w == 0] / 20).max() <= l1 * (1 + 1e-3)


def test_degrees_of_freedom_are_the_trace_of_the_hat_matrix():
    x, y = draw(30, 8)
    penalized = np.arange(8) >= 2
    centred = x - x.mean(0)
    hat = centred @ np.linalg.solve(centred.T @ centred + 30 * 0.7 * np.diag(penalized), centred.T)
    assert Problem(x, y, 0, penalized).degrees_of_freedom(0.7) == pytest.approx(np.trace(hat))


@pytest.mark.parametrize(("rows", "unpenalized"), [(40, 0), (40, 2), (7, 0)])
def test_best_subsets_match_brute_force(rows, unpenalized):
    x, y = draw(rows, 10)
    x[:, 8], x[:, 9] = x[:, 2] + x[:, 3], 0
    problem = Problem(x, y, penalized=np.arange(10) >= unpenalized)
    weights, biases = problem.solve("l0", [{"k": k} for k in range(11 - unpenalized)])
    for k, (w, b) in enumerate(zip(weights[:, 0], biases[:, 0], strict=True)):
        subsets = combinations(range(unpenalized, 10), k)
        best = min(residual(x, y, [*range(unpenalized), *subset]) for subset in subsets)
        assert np.count_nonzero(w[unpenalized:]) <= k
        assert np.sum((x @ w + b - y) ** 2) == pytest.approx(best, abs=1e-9)


def test_no_single_swap_improves_a_heuristic_subset():
    assert subset_is_exact(20)
    assert not subset_is_exact(40)
    x, y = draw(30, 40)
    weights, _ = Problem(x, y).solve("l0", [{"k": k} for k in (3, 7, 12)])
    assert np.count_nonzero(weights, axis=(1, 2)).tolist() == [3, 7, 12]
    assert np.flatnonzero(weights[0]).tolist() == [0, 1, 2]
    for w in weights:
        chosen = set(np.flatnonzero(w))
        swaps = (chosen - {i} | {j} for i in chosen for j in set(range(40)) - chosen)
        assert residual(x, y, chosen) <= min(residual(x, y, swap) for swap in swaps)


def test_a_subset_larger_than_the_rank_interpolates():
    x, y = draw(25, 60)
    [[w]], [[b]] = Problem(x, y).solve("l0", [{"k": 40}])
    assert np.count_nonzero(w) <= 24
    assert_allclose(x @ w + b, y, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("arm", ["l2", "l1", "elastic_net", "l0"])
def test_a_neutral_strength_is_the_control(arm, shape):
    problem = Problem(*draw(*shape))
    fits = problem.solve(arm, [REGULARIZERS[arm].neutral]), problem.solve("none", [{}])
    for neutral, control in zip(*fits, strict=True):
        assert_array_equal(neutral, control)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("classes", [0, 2, 3])
def test_answers_do_not_depend_on_earlier_calls(classes, shape):
    x, y = draw(*shape)
    y = y.argsort().argsort() * classes // len(y) if classes else y
    used = Problem(x, y, classes)
    for arm, chosen in SETTINGS.items():
        if arm != "l0" or not classes:
            used.solve(arm, chosen[-1:])
            fits = used.solve(arm, chosen), Problem(x, y, classes).solve(arm, chosen)
            for later, fresh in zip(*fits, strict=True):
                assert_array_equal(later, fresh)


@pytest.mark.parametrize("arm", SETTINGS)
def test_constant_features_or_targets_give_the_mean(arm):
    x, y = draw(12, 25)
    for features, target in [(np.full_like(x, 0.1), y), (x, np.full_like(y, 0.1))]:
        problem = Problem(features, target)
        w, b = problem.solve(arm, SETTINGS[arm])
        assert_allclose(w, 0, atol=1e-12)
        assert_allclose(b, target.mean())
        assert problem.evidence() is None
        assert not problem.separable()


@pytest.mark.parametrize("strength", [0.3, 1e-2, 1e-6])
def test_a_very_wide_lasso_with_repeated_columns_is_optimal(strength):
    rng = np.random.default_rng(0)
    x = np.tile(rng.integers(2, size=(20, 200)).astype(float), 2)
    y = 3 * x[:, 0] + rng.normal(size=20)
    weights, bias = Problem(x, y).solve("l1", [{"lambda": strength}])
    w = weights[0, 0]
    pull = (y - x @ w - bias[0, 0]) @ x / 20
    assert w.any()
    assert np.abs(pull).max() <= strength * (1 + 1e-4)
    assert pull[w != 0] == pytest.approx(strength * np.sign(w[w != 0]), rel=1e-4)


@pytest.mark.parametrize("shape", [(900, 420), (420, 900)])
@pytest.mark.parametrize("has_copies", [False, True])
def test_a_large_ridge_path_matches_the_closed_form(shape, has_copies):
    """Copied rows and columns make the Gram matrix singular, so its shortcuts cannot serve."""
    x, y = draw(*shape)
    if has_copies:
        x[0] = x[1]
        x[:, 5] = x[:, 6]
    penalized, strengths = np.arange(shape[1]) > 1, (0, 1e-3, 5)
    problem = Problem(x, y, penalized=penalized)
    weights, _ = problem.solve("l2", [{"lambda": strength} for strength in strengths])
    assert (problem._design.tridiagonal is None) == has_copies
    free = np.linalg.qr(np.column_stack([np.ones(len(y)), x[:, :2]]))[0]
    rest, target = (values - free @ (free.T @ values) for values in (x[:, 2:], y))
    expected = [np.linalg.pinv(rest, 1e-10) @ target] + [
        Ridge(len(y) * strength, fit_intercept=False).fit(rest, target).coef_
        for strength in strengths[1:]
    ]
    assert_allclose(weights[:, 0, 2:], expected, atol=1e-9)
