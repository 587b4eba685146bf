"""A part of a nested study of exact linear models, against a scikit-learn script, on one core.

    python -m experiments.benchmarks.nested [--outer N] [--inner N] [--trials N] [CASE ...]

A whole study repeats the same work in each of 15 outer folds, and once more on all rows. This runs
the first `outer` of them. In each, both sides encode the first `inner` search folds, score the
same strengths on them, refit each arm's winner, and score it on the outer fold's test rows.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge, enet_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from threadpoolctl import threadpool_limits

from experiments.benchmarks.measuring import prepared, row
from study.comparison.plan import Plan
from study.comparison.plan import plan as laid_out
from study.data.replicate import Draw, draws
from study.data.splits import Splits
from study.engine.engine import Engine
from study.engine.executors import Inline, Pool
from study.regularizers.base import Setting
from study.search.rounds import Search
from study.training.outcome import HELD_OUT

Tried = dict[str, list[Setting]]  # by arm
Losses = dict[str, np.ndarray]  # by arm, one for each setting


def _categories(rows: int, columns: int, levels: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    codes = rng.integers(levels, size=(rows, columns))
    logits = rng.normal(size=(5, levels))[np.arange(5), codes[:, :5]].sum(1)
    frame = pd.DataFrame(codes).add_prefix("x").map("level {}".format)
    return frame.assign(y=np.where(logits + rng.logistic(size=rows) > 0, "yes", "no"))


def _numbers(rows: int, columns: int, classes: int = 0, shared: float = 0.5) -> pd.DataFrame:
    """Any two columns have the correlation shared²/(1 + shared²)."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns)) + shared * rng.normal(size=(rows, 1))
    frame = pd.DataFrame(x).add_prefix("x")
    if not classes:
        return frame.assign(y=x[:, :10].sum(1) + 2 * rng.normal(size=rows))
    labels = np.argmax(2 * x[:, :classes] + rng.gumbel(size=(rows, classes)), axis=1)
    return frame.assign(y=[f"class {label}" for label in labels])


# The table, and the sparse arm that is studied beside `none` and `l2`.
CASES = {
    "categories": (partial(_categories, 3000, 30, 50), "l1"),
    "elastic_net": (partial(_numbers, 300, 500, shared=1), "elastic_net"),
    "wide_classes": (partial(_numbers, 100, 5000, 10), "l1"),
    "tall_classes": (partial(_numbers, 2000, 50, 10), "l1"),
    "regression": (partial(_numbers, 2000, 2000), "l1"),
}


def _ours(plan: Plan, engine: Engine, draw: Draw, tried: Tried) -> Losses:
    requests = [plan.arms[arm].request(settings, [draw]) for arm, settings in tried.items()]
    outcomes = engine.fit(requests)
    return {arm: each.final[:, 0, HELD_OUT] for arm, each in zip(tried, outcomes, strict=True)}


def _peer(splits: Splits, draw: Draw, tried: Tried) -> Losses:
    """Every solver has scikit-learn's default tolerance and limit on iterations."""
    table, (train, held) = splits.table, splits.rows(draw)
    features = table.features
    if features.select_dtypes("number").empty:
        encoder = make_pipeline(
            OneHotEncoder(handle_unknown="ignore"), StandardScaler(with_mean=False)
        )
    else:
        encoder, features = StandardScaler(), features.to_numpy()
    x = encoder.fit_transform(features.take(train, axis=0))
    x_held = encoder.transform(features.take(held, axis=0))
    paths = _logistic_paths if table.classes else _linear_paths
    return paths(x, table.target[train], x_held, table.target[held], tried)


def _strengths(settings: list[Setting]) -> np.ndarray:
    return np.array([setting.get("lambda", 0) for setting in settings])


def _logistic_paths(x, y, x_held, y_held, tried: Tried) -> Losses:
    """Warm starts from strong to weak. Under L1, liblinear has none, but is the quickest."""
    losses = {}
    for arm, settings in tried.items():
        model = LogisticRegression(warm_start=True, random_state=0)
        if arm == "l1" and y.max() == 1:
            # liblinear penalizes the intercept. Scaling by 10 mends the loss, and more is slower.
            model.set_params(l1_ratio=1, solver="liblinear", intercept_scaling=10)
        elif arm == "l1":
            model.set_params(l1_ratio=1, solver="saga")
        strengths, losses[arm] = _strengths(settings), np.empty(len(settings))
        for at in np.argsort(-strengths):
            model.set_params(C=1 / (len(y) * strengths[at]) if strengths[at] else np.inf).fit(x, y)
            logits = model.decision_function(x_held)
            logits = np.column_stack([0 * logits, logits]) if logits.ndim == 1 else logits
            losses[arm][at] = -log_softmax(logits, 1)[np.arange(len(y_held)), y_held].mean()
    return losses


def _linear_paths(x, y, x_held, y_held, tried: Tried) -> Losses:
    """One decomposition for `none` and all of `l2`, and a Gram matrix for the other paths."""
    y, y_held = y - y.mean(), y_held - y.mean()
    *_, (arm, settings) = tried.items()
    alphas = len(y) * _strengths(tried["none"] + tried["l2"]).clip(1e-12)
    solver = "svd" if len(alphas) > 2 else "cholesky"
    ridge = Ridge(alphas, fit_intercept=False, solver=solver).fit(x, np.tile(y, (len(alphas), 1)).T)
    strengths, ratios = _strengths(settings), np.array([s.get("l1_ratio", 1) for s in settings])
    gram, sparse = x.T @ x, np.empty((len(settings), x.shape[1]))
    for ratio in np.unique(ratios):
        at = np.flatnonzero(ratios == ratio)
        at = at[np.argsort(-strengths[at])]
        sparse[at] = enet_path(x, y, l1_ratio=ratio, alphas=strengths[at], precompute=gram)[1].T
    weights = {"none": ridge.coef_[:1], "l2": ridge.coef_[1:], arm: sparse}
    return {name: np.square(w @ x_held.T - y_held).mean(1) / 2 for name, w in weights.items()}


def _outer_folds(plan: Plan, outer: int) -> Iterator[tuple[int, Tried]]:
    """With the settings that the study tries in each, before any range is extended."""
    for fold, arms in enumerate(plan.in_folds[:outer]):
        asked = {name: Search(arms[name], fold).ask() for name in plan.arms}
        yield fold, {n: [s for (r,) in own for s in r.settings] for n, own in asked.items()}


def _measure(score, plan: Plan, outer: int, inner: int) -> tuple[float, float, np.ndarray]:
    """CPU seconds for a search fold and for a refit, and the test loss of each arm."""
    searching, refitting, tests = [], [], []
    for fold, tried in _outer_folds(plan, outer):
        start = time.process_time()
        scores = [score(draw, tried) for draw in draws("search", inner, fold)]
        best = {arm: [own[sum(s[arm] for s in scores).argmin()]] for arm, own in tried.items()}
        searched = time.process_time()
        tests.append(np.concatenate(list(score(Draw("confirm", fold), best).values())))
        searching.append((searched - start) / inner)
        refitting.append(time.process_time() - searched)
    return np.mean(searching), np.mean(refitting), np.mean(tests, axis=0)


def nested(names=CASES, outer: int = 1, inner: int = 1, trials: int = 64) -> None:
    for name in names:
        rows, arm = CASES[name]
        settings = {"data.kind": "table", "data.target": "y", "search.arms": ["none", "l2", arm]}
        experiment, resources = prepared(None, settings | {"search.trials": trials}, data=rows())
        plan, engine = laid_out(experiment, resources), Engine(Pool(Inline(), resources))
        splits = Splits(resources.source.table, experiment)
        folds = plan.experiment.search.replicates
        costs, cells = [], []
        for score in (partial(_ours, plan, engine), partial(_peer, splits)):
            with warnings.catch_warnings(action="ignore"):
                search, refit, losses = _measure(score, plan, outer, min(inner, folds))
            costs.append(folds * search + refit)
            shown = ", ".join(f"{loss:.4f}" for loss in losses)
            cells.append(f"{folds} × {search:.3g} s + {refit:.3g} s; test losses {shown}")
        part = f"{outer} of {len(plan.in_folds)} outer folds, {min(inner, folds)} of {folds} inner"
        part += f", {trials} strengths"
        row(
            f"{name}: {part}",
            cells[0],
            "scikit-learn",
            cells[1],
            f"{costs[1] / costs[0]:.3g}×",
            "2×",
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="CASE", help=", ".join(CASES))
    parser.add_argument("--outer", type=int, default=1)
    parser.add_argument("--inner", type=int, default=1)
    parser.add_argument("--trials", type=int, default=64)
    given = parser.parse_args()
    threadpool_limits(1)
    nested(given.names or CASES, given.outer, given.inner, given.trials)
