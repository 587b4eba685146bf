"""A nested study of linear models as a scikit-learn script, on two cores.

    python nested_peer.py

It reads `rows.csv`, and the folds and strengths in `folds.pkl`. It writes each arm's test loss to
`losses.json`. Every solver has scikit-learn's default tolerance and limit on iterations.
"""

import json
import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy.special import log_softmax
from sklearn.linear_model import LogisticRegression, Ridge, enet_path
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

Tried = dict[str, list[dict]]  # the settings, by arm
Losses = dict[str, np.ndarray]  # by arm, one for each setting


def _strengths(settings: list[dict]) -> np.ndarray:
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


def _scored(x: np.ndarray, y: np.ndarray, has_levels: bool, split: tuple, tried: Tried) -> Losses:
    (train, held), encoder = split, StandardScaler()
    if has_levels:  # they reach the solvers as a sparse matrix
        encoder = make_pipeline(
            OneHotEncoder(handle_unknown="ignore"), StandardScaler(with_mean=False)
        )
    paths = _logistic_paths if y.dtype.kind == "i" else _linear_paths
    with warnings.catch_warnings(action="ignore"):
        x_train = encoder.fit_transform(x[train])
        return paths(x_train, y[train], encoder.transform(x[held]), y[held], tried)


def _outer_fold(rows: tuple, searched: list[tuple], tested: tuple, tried: Tried) -> Losses:
    scores = [_scored(*rows, split, tried) for split in searched]
    best = {arm: [own[sum(s[arm] for s in scores).argmin()]] for arm, own in tried.items()}
    return _scored(*rows, tested, best)


def main() -> None:
    features = pd.read_csv("rows.csv")
    y = features.pop("y")
    y = y.to_numpy() if y.dtype.kind == "f" else pd.factorize(y, sort=True)[0]
    has_levels = features.select_dtypes("number").empty
    x = features.apply(lambda column: pd.factorize(column)[0]) if has_levels else features
    rows, folds = (x.to_numpy(), y, has_levels), pickle.loads(Path("folds.pkl").read_bytes())
    # The first search is the one on all rows, which ends in the final model.
    final, *tests = Parallel(2)(delayed(_outer_fold)(rows, *fold) for fold in folds)
    losses = {arm: np.mean([test[arm] for test in tests]) for arm in final}
    Path("losses.json").write_text(json.dumps(losses))


if __name__ == "__main__":
    main()
