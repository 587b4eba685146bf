"""Published figures for public data sets. Each test skips when its file is absent."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from study.solvers.exact import Problem
from tests.studies import SHARED


def read(name, **options):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is absent")
    return pd.read_csv(SHARED / name, **options)


def standardized(frame):
    return ((frame - frame.mean()) / frame.std(ddof=0)).to_numpy()


@pytest.mark.parametrize(
    ("arm", "setting", "error", "kept"),
    [
        ("l0", {"k": 0}, "1.057", []),
        ("none", {}, "0.521", None),
        ("l0", {"k": 2}, "0.492", ["lcavol", "lweight"]),
        ("l1", {"lambda": 0.2091}, "0.479", ["lcavol", "lweight", "lbph", "svi"]),
        ("l2", {"lambda": 23.122 / 67}, "0.4925", None),
    ],
)
def test_prostate(arm, setting, error, kept):
    table = read("prostate.data", sep="\t", index_col=0)
    train, y = table.pop("train").eq("T").to_numpy(), table.pop("lpsa").to_numpy()
    x = ((table - table[train].mean()) / table[train].std(ddof=0)).to_numpy()
    problem = Problem(x[train], y[train])
    [[w]], [[b]] = problem.solve(arm, [setting])
    assert f"{np.mean((x @ w + b - y)[~train] ** 2):.{len(error) - 2}f}" == error
    assert list(table.columns[w != 0]) == (list(table) if kept is None else kept)
    assert problem.degrees_of_freedom(23.122 / 67) == pytest.approx(5, abs=1e-3)


def test_hitters():
    table = pd.get_dummies(read("Hitters.csv", index_col=0).dropna(), drop_first=True, dtype=float)
    y, x = table.pop("Salary").to_numpy(), standardized(table)
    problem = Problem(x, y)
    w, b = problem.solve("l0", [{"k": k} for k in (2, 6, 7, 10)])
    squares = np.sum((w[:, 0] @ x.T + b - y) ** 2, axis=1)
    assert squares.round().tolist() == [30646560, 26194904, 25906548, 24500402]
    seven = {"Hits", "Walks", "CAtBat", "CHits", "CHmRun", "Division_W", "PutOuts"}
    assert set(table.columns[w[2, 0] != 0]) == seven
    w, _ = problem.solve("l2", [{"lambda": 25.53538897}])
    assert np.linalg.norm(w) == pytest.approx(24.1706172, rel=1e-8)


def test_longley():
    table = read("longley.csv")
    y = table.pop("y").to_numpy(float)
    [[w]], [[b]] = Problem(standardized(table), y).solve("none", [{}])
    slopes = w / table.std(ddof=0).to_numpy()
    certified = [
        -3482258.63459582,
        15.0618722713733,
        -0.0358191792925910,
        -2.02022980381683,
        -1.03322686717359,
        -0.0511041056535807,
        1829.15146461355,
    ]
    assert_allclose([b - slopes @ table.mean().to_numpy(), *slopes], certified, rtol=1e-11)
