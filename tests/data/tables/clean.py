"""Seeded tables with nothing wrong in them, however skewed, zero-inflated or coarse."""

import numpy as np
import pandas as pd

COARSE = {
    "flag": lambda rng, n: (rng.random(n) < rng.uniform(0.05, 0.5)).astype(int),
    "rating": lambda rng, n: rng.integers(1, rng.integers(4, 11), n),
    "count": lambda rng, n: rng.poisson(rng.uniform(0.3, 5), n),
    "dose": lambda rng, n: rng.choice([0, 1, 10, 100, 1000], n),
    "plan": lambda rng, n: rng.choice([9, 19, 29, 99, 999], n),
    "kind": lambda rng, n: rng.choice(list("abcde"), n, p=[0.4, 0.3, 0.1, 0.1, 0.1]),
}
FINE = {
    "normal": lambda rng, n: rng.normal(rng.choice([0, 100]), 10, n).round(rng.integers(4)),
    "skewed": lambda rng, n: rng.lognormal(3, rng.uniform(0.5, 2), n).round(rng.integers(3)),
    "tailed": lambda rng, n: rng.standard_t(3, n),
    "waiting": lambda rng, n: rng.geometric(rng.uniform(0.01, 0.3), n),
    "claims": lambda rng, n: rng.lognormal(7, 1.5, n).round() * (rng.random(n) < 0.25),
    "salary": lambda rng, n: rng.normal(5e4, 2e3, n).round() * (rng.random(n) < 0.6),
    "capped": lambda rng, n: np.minimum(rng.exponential(40, n).round(), 99),
    "score": lambda rng, n: rng.integers(100, size=n),
}
TARGETS = [
    lambda rng, z: z,
    lambda rng, z: np.exp(z).round(2),
    lambda rng, z: np.clip(z.round(), -2, 2),
    lambda rng, z: np.maximum(z - 0.5, 0).round(1),
    lambda rng, z: rng.poisson(np.exp(z / 2)),
    lambda rng, z: np.where(z > np.quantile(z, 0.7), "yes", "no"),
    lambda rng, z: pd.qcut(z, 3, ["low", "middle", "high"]).astype(str),
]


def clean_table(seed):
    rng = np.random.default_rng(seed)
    rows = int(rng.choice([30, 60, 150, 400, 1500]))
    kinds = [COARSE, FINE, COARSE | FINE][seed % 3]
    names = rng.choice(list(kinds), rng.integers(2, 12))
    frame = pd.DataFrame({f"{name}{at}": kinds[name](rng, rows) for at, name in enumerate(names)})
    numbers = frame.select_dtypes("number").rank(pct=True) - 0.5
    signal = numbers.to_numpy() @ rng.normal(size=numbers.shape[1])
    frame["y"] = TARGETS[seed % len(TARGETS)](rng, signal + rng.normal(size=rows))
    if seed % 4 == 0:  # a column that another one decides
        frame["band"] = frame.iloc[:, 0].rank(pct=True) > 0.5
    if seed % 5 == 0:
        frame["id"] = rng.permutation(rows) + 1000
        frame["date"] = pd.Timestamp("2024") + pd.to_timedelta(rng.integers(90, size=rows), "D")
    return frame.sort_values("y") if seed % 2 else frame


def alarms(table):
    """What the checks found in a table that was read."""
    notes = [note for note in table.description.notes if "treated as a quantity" not in note]
    return notes + table.description.cautions
