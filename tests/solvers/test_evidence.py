"""The evidence, against a Gaussian density written out in full."""

import numpy as np
import pytest
from scipy.linalg import null_space
from scipy.optimize import minimize
from scipy.stats import multivariate_normal

from study.solvers.exact import Problem


@pytest.mark.parametrize(("rows", "features", "unpenalized"), [(50, 6, 0), (50, 6, 2), (30, 40, 1)])
def test_it_maximizes_the_density(rows, features, unpenalized):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, features)) * np.geomspace(2, 0.05, features) + 1
    y = 3 + x @ rng.normal(size=features) + rng.normal(size=rows)
    basis = null_space(np.column_stack([np.ones(rows), x[:, :unpenalized]]).T).T
    seen = basis @ x[:, unpenalized:]

    def surprise(logs):
        noise, scale = np.exp(logs)
        covariance = noise**2 * np.eye(len(seen)) + scale**2 * seen @ seen.T
        return -multivariate_normal.logpdf(basis @ y, cov=covariance)

    noise, scale = np.exp(minimize(surprise, [0, 0]).x)
    found = Problem(x, y, penalized=np.arange(features) >= unpenalized).evidence()
    assert not found.at_edge
    assert (found.noise, found.prior_scale) == pytest.approx((noise, scale), rel=1e-3)
    assert found.strength == pytest.approx(noise**2 / (rows * scale**2), rel=1e-3)


def test_it_finds_the_strength_that_the_truth_implies():
    rng = np.random.default_rng(0)
    strengths = []
    for _ in range(40):
        x = rng.normal(size=(100, 100))
        y = 0.1 * x.sum(1) + 0.5 * rng.normal(size=100)
        strengths.append(Problem(x, y).evidence().strength)
    assert np.median(strengths) == pytest.approx(0.5**2 / (100 * 0.1**2), rel=0.2)


def test_no_noise_and_no_signal_lie_at_the_edges():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(30, 4))
    unrelated = null_space(np.column_stack([np.ones(30), x]).T)[:, 0]
    clean, empty = Problem(x, x.sum(1)).evidence(), Problem(x, unrelated).evidence()
    assert clean.at_edge
    assert empty.at_edge
    assert clean.strength < 1e-9 < 1e5 < empty.strength
