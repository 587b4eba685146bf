"""Logistic fits, against scikit-learn, optimality, and a linear program for separation."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from study.engine.fitters.solving import SLACK
from study.solvers import columns, newton
from study.solvers.exact import Problem

pytestmark = pytest.mark.filterwarnings("error")


def draw(rows, features, classes, seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features)) + 0.5 * rng.normal(size=(rows, 1))
    y = np.argmax(x[:, :classes] + rng.gumbel(size=(rows, classes)), axis=1)
    return x * rng.uniform(0.5, 2, features) + 0.3, y


def chances(x, w, b):
    logits = x @ w.T + b
    return softmax(logits if len(w) > 1 else np.column_stack([0 * logits, logits]), axis=1)


def assert_optimal(x, y, classes, penalized, strengths, ratio):
    fits = Problem(x, y, classes, penalized).solve(
        "elastic_net", [{"lambda": s, "l1_ratio": ratio} for s in strengths]
    )
    for strength, w, b in zip(strengths, *fits, strict=True):
        errors = (chances(x, w, b) - np.eye(classes)[y])[:, -len(w) :]
        slope = errors.T @ x / len(y) + strength * (1 - ratio) * penalized * w
        l1 = strength * ratio * penalized
        assert np.abs(errors.mean(0)).max() < 1e-7
        assert np.where(w != 0, np.abs(slope + l1 * np.sign(w)), np.abs(slope) - l1).max() < 1e-6


def indicators(rows, classes):
    """Two numbers, and twelve categories of twenty levels, of which one repeats another."""
    rng = np.random.default_rng(0)
    codes = rng.integers(20, size=(rows, 12))
    codes[:, 1] = codes[:, 0]
    x = np.column_stack([rng.normal(size=(rows, 2)), np.eye(20)[codes].reshape(rows, -1)])
    y = np.argmax(x[:, :classes] + rng.gumbel(size=(rows, classes)), axis=1)
    return (x - x.mean(0)) / np.maximum(x.std(0), 0.1), y


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    ("shape", "strength", "ratio"),
    [((120, 5), 0, 0)] + [(s, 0.05, r) for s in [(120, 5), (20, 30)] for r in (0, 0.5, 1)],
)
def test_fits_match_scikit_learn(classes, shape, strength, ratio):
    x, y = draw(*shape, classes)
    [w], [b] = Problem(x, y, classes).solve(
        "elastic_net", [{"lambda": strength, "l1_ratio": ratio}]
    )
    peer = LogisticRegression(
        C=1 / (len(y) * strength) if strength else np.inf,
        l1_ratio=ratio,
        solver="saga" if ratio else "newton-cg",
        tol=1e-9,
        max_iter=10**6,
        random_state=0,
    ).fit(x, y)
    assert np.abs(peer.coef_).max() > 0.1
    assert_allclose(w, peer.coef_, atol=1e-5)
    assert_allclose(chances(x, w, b), peer.predict_proba(x), atol=1e-5)


@settings(derandomize=True, deadline=None, max_examples=100, database=None)
@given(
    st.integers(3, 60),
    st.integers(4, 30),
    st.integers(2, 4),
    st.integers(0, 4),
    st.sampled_from([0, 0.3, 1]),
)
def test_paths_are_optimal_with_unpenalized_and_degenerate_columns(
    rows, width, classes, unpenalized, ratio
):
    x, y = draw(rows, width, classes, seed=rows + width)
    x[:, -1], x[:, -2] = 0, x[:, 1]
    assert_optimal(x, y, classes, np.arange(width) >= unpenalized, [0.01, 0, 0.3, 1e-4], ratio)


@pytest.mark.parametrize("ratio", [0, 0.5, 1])
@pytest.mark.parametrize(("rows", "classes"), [(300, 2), (90, 3)])
def test_long_paths_on_indicators_are_optimal(rows, classes, ratio, monkeypatch):
    monkeypatch.delattr(columns.Dense, "of")  # they are never written out
    x, y = indicators(rows, classes)
    strengths = [*np.geomspace(0.2, 1e-3, 9), 0]
    assert_optimal(x, y, classes, np.arange(x.shape[1]) > 0, strengths, ratio)


def test_the_unpenalized_fit_on_indicators_has_minimum_norm():
    x, y = indicators(1500, 2)
    x *= np.linspace(0.5, 2, x.shape[1])
    problem = Problem(x, y, 2)
    [w], [b] = problem.solve("none", [{}])
    # From a start of zeros, L-BFGS stays in the span of the rows.
    peer = LogisticRegression(C=np.inf, tol=1e-9, max_iter=10**4).fit(x, y)
    assert_allclose(w, peer.coef_, atol=1e-4)
    assert_allclose(b, peer.intercept_, atol=1e-4)
    assert not problem.separable()
    assert Problem(x[:200], y[:200], 2).separable()


@pytest.mark.parametrize("arm", ["l2", "l1"])
def test_the_fit_without_a_hessian_is_the_same(arm, monkeypatch):
    x, y = draw(80, 10, 3)
    problem = Problem(x, y, 3, np.arange(10) > 0)
    expected = problem.solve(arm, [{"lambda": 0.03}])
    monkeypatch.setattr(newton, "LARGEST_HESSIAN", 0)
    for actual, desired in zip(problem.solve(arm, [{"lambda": 0.03}]), expected, strict=True):
        assert_allclose(actual, desired, atol=1e-5)


def test_an_absent_class_is_never_predicted_and_is_no_separation():
    x, y = draw(150, 4, 3)
    problem = Problem(x, y, 4)
    [w], [b] = problem.solve("l2", [{"lambda": 0.1}])
    [w3], [b3] = Problem(x, y, 3).solve("l2", [{"lambda": 0.1}])
    assert_allclose(chances(x, w, b), np.pad(chances(x, w3, b3), [(0, 0), (0, 1)]), atol=1e-6)
    assert not problem.separable()
    assert problem.evidence() is None


@pytest.mark.parametrize("largest_hessian", [0, 100])
@pytest.mark.parametrize("classes", [2, 3])
def test_separation_agrees_with_a_linear_program(classes, largest_hessian, monkeypatch):
    monkeypatch.setattr(newton, "LARGEST_HESSIAN", largest_hessian)
    answers = []
    for seed in range(60):
        x, y = draw(10 + seed // 3, 5, classes, seed)
        if seed % 4 == 0:
            x[:, -1] = np.arange(len(y)) == 0  # a category of one row: quasi-complete
        # Is there a direction that gives every row a margin over every other class?
        sides = np.eye(classes)[y][:, None] - np.eye(classes)
        margins = np.einsum("ick,ij->ickj", sides, np.column_stack([x, np.ones(len(y))]))
        margins = margins.reshape(len(y) * classes, -1)
        margins = margins[margins.any(1)]
        found = linprog(0 * margins[0], -margins, -np.ones(len(margins)), bounds=(None, None))
        answers.append(Problem(x, y, classes).separable())
        assert answers[-1] == found.success, seed
    assert 15 < sum(answers) < 45


def test_separable_classes_get_a_finite_fit():
    x, y = draw(20, 50, 2)
    [w], [b] = Problem(x, y, 2).solve("none", [{}])
    assert 1e-10 < -np.log(chances(x, w, b)[np.arange(20), y]).mean() < 1e-6


@pytest.mark.parametrize("arm", ["l2", "l1"])
@pytest.mark.parametrize("table", [indicators(900, 2), draw(900, 30, 4)])
def test_the_slack_of_an_inner_fold_leaves_the_best_strength_and_its_loss(arm, table):
    x, y = table
    x, classes = (x - x.mean(0)) / x.std(0), y.max() + 1
    settings = [{"lambda": strength} for strength in np.geomspace(1e-4, 10, 64)]

    def losses(slack):
        fits = Problem(x[:600], y[:600], classes, slack=slack).solve(arm, settings)
        held = (chances(x[600:], w, b)[np.arange(300), y[600:]] for w, b in zip(*fits, strict=True))
        return np.array([-np.log(own).mean() for own in held])

    exact, quick = losses(0), losses(SLACK)
    assert quick.argmin() == exact.argmin()
    assert quick.min() == pytest.approx(exact.min(), rel=1e-4)
