"""How often a small table's 95% intervals hold the truth, at 70 rows and 1,000 features.

    python -m tests.coverage 200

Nested folds estimate the risk of the whole procedure: its mean over tables like this one. The
harder truth is the exact risk of the very model that was fitted on this table. Both are counted.
"""

import sys

import numpy as np

from tests.studies import unstored

ROWS, FEATURES, FACTORS, NOISE = 70, 1000, 5, 1.0


def simulate(tables):
    results = []
    for seed in range(tables):
        rng = np.random.default_rng(seed)
        # Correlated features, as in gene expression, so that there is something to learn.
        loadings = rng.normal(size=(FACTORS, FEATURES)) / 2
        x = rng.normal(size=(ROWS, FACTORS)) @ loadings + rng.normal(size=(ROWS, FEATURES))
        truth = np.where(np.arange(FEATURES) < 10, 0.4, 0)
        arms = unstored(
            data=(x, x @ truth + NOISE * rng.normal(size=ROWS)), arms="l2", trials=16
        ).main.arms
        risks = {}
        for name, arm in arms.items():
            intercept, *weights = (coefficient.weight for coefficient in arm.coefficients)
            error = weights - truth
            risks[name] = (
                error @ error + np.square(loadings @ error).sum() + intercept**2 + NOISE**2
            ) / 2
        pairs = {
            f"{name} test loss": (arm.score.test_loss, risks[name]) for name, arm in arms.items()
        }
        for name in arms.keys() - {"none"}:
            pairs[f"{name} change"] = (
                arms[name].against_control.estimate,
                risks[name] - risks["none"],
            )
        results.append(pairs)
    covered = {}
    for key in sorted(results[0]):
        intervals, truths = zip(*(pairs[key] for pairs in results), strict=True)
        low, high = np.array([(interval.low, interval.high) for interval in intervals]).T
        for name, truth in (("procedure", np.mean(truths)), ("this fit", np.array(truths))):
            covered[f"{key}, {name}"] = float(np.mean((low <= truth) & (truth <= high)))
    return covered


if __name__ == "__main__":
    print(simulate(int(sys.argv[1])))
