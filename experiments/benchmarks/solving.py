"""Exact ridge and lasso over five folds and 64 strengths, against scikit-learn, on one core."""

import warnings

import numpy as np
from sklearn.linear_model import LassoCV, RidgeCV
from sklearn.model_selection import KFold

from experiments.benchmarks.measuring import compared, race
from study.solvers.exact import Problem


def _cross_validated(x: np.ndarray, y: np.ndarray, arm: str, strengths: np.ndarray) -> None:
    """What scikit-learn's estimators do: score each strength on each fold, then refit the best."""
    settings, losses = [{"lambda": value} for value in strengths], 0
    for train, held in KFold(5).split(x):
        weights, bias = Problem(x[train], y[train]).solve(arm, settings)
        losses += np.square(weights[:, 0] @ x[held].T + bias - y[held]).mean(1)
    Problem(x, y).solve(arm, [settings[np.argmin(losses)]])


def _both(rows: int, features: int) -> None:
    rng = np.random.default_rng(rows)
    x = rng.normal(size=(rows, features)) + 0.5 * rng.normal(size=(rows, 1))
    y = x[:, :5].sum(1) + rng.normal(size=rows)
    largest = np.abs((y - y.mean()) @ x).max() / rows
    l1 = largest * np.geomspace(1, 1e-2 if features > rows else 1e-3, 64)
    l2 = np.geomspace(1e-4, 1e3, 64)
    for name, arm, strengths, estimator in (
        ("Ridge", "l2", l2, RidgeCV(rows * l2, cv=5, scoring="neg_mean_squared_error")),
        ("Lasso", "l1", l1, LassoCV(alphas=l1, cv=5)),
    ):
        ours, theirs = race(
            lambda arm=arm, strengths=strengths: _cross_validated(x, y, arm, strengths),
            lambda estimator=estimator: estimator.fit(x, y),
            repeats=7,
        )
        compared(
            f"{name}, {rows:,} × {features:,}", ours, f"`{type(estimator).__name__}(cv=5)`", theirs
        )


def exact() -> None:
    with warnings.catch_warnings(action="ignore"):
        for shape in ((400, 10), (70, 4000), (20_000, 100)):
            _both(*shape)
