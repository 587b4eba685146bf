"""How decisive and how honest the verdicts on small tables are, measured through whole studies.

    python -m tests.coverage 100 A B placebo

Each case is run on that many simulated tables, whose first seed is `--first`. The true change is
that of the procedure: its mean over tables like these, at the outer folds' number of training rows.
It comes from the exact risk of studies on other tables of that size.
"""

import argparse
from collections import Counter
from dataclasses import dataclass

import numpy as np

from tests.studies import unstored

MEAN = "mean"
FOLD_SHARE = 0.8  # of the rows, which an outer fold trains on


@dataclass(frozen=True)
class Case:
    """`arm` against `against`, where y = x·weights + noise of variance 1."""

    arm: str
    against: str
    rows: int
    weights: list[float]
    factors: int = 0  # that the features share
    heavy_noise: bool = False

    def loadings(self):
        return np.random.default_rng(0).normal(size=(self.factors, len(self.weights))) / 2

    def table(self, seed, rows):
        rng = np.random.default_rng([seed, rows])
        x = rng.normal(size=(rows, len(self.weights)))
        x += rng.normal(size=(rows, self.factors)) @ self.loadings()
        noise = rng.standard_t(3, rows) / 3**0.5 if self.heavy_noise else rng.normal(size=rows)
        return x, x @ self.weights + noise

    def risk(self, intercept, weights):
        error = np.subtract(weights, self.weights)
        return (error @ error + np.square(self.loadings() @ error).sum() + intercept**2 + 1) / 2

    def arms(self, table, seed, settings=None):
        searched = "l2" if self.arm == "none" else self.arm  # a study needs one regularizer
        few = {"search.trials": 1} if self.arm == "none" else {}
        return unstored(
            None, few | (settings or {}), data=table, arms=searched, seed=seed
        ).main.arms

    def change(self, seed):
        arm = self.arms(self.table(seed, self.rows), seed)[self.arm]
        return arm.against_mean if self.against == MEAN else arm.against_control

    def risks(self, seed):
        """Of the arm and of what it is held against, fitted as an outer fold fits them."""
        x, y = self.table(seed, round(FOLD_SHARE * self.rows))
        arms = self.arms((x, y), seed, {"confirm.replicates": 1})
        fits = {name: [each.weight for each in arm.coefficients] for name, arm in arms.items()}
        fits[MEAN] = [y.mean(), *np.zeros(len(self.weights))]
        return [self.risk(fits[name][0], fits[name][1:]) for name in (self.arm, self.against)]


CASES = {
    "A": Case("l1", "none", 60, [2, 1, 1] + [0] * 27),
    "B": Case("l2", "none", 60, [0.2] * 30),
    "C": Case("l2", "none", 200, [1] * 5),
    "D": Case("none", MEAN, 100, [0.12] * 10),
    "E": Case("l2", "none", 70, [0.1] * 300),
    "F": Case("l2", MEAN, 260, [0.25] * 19, heavy_noise=True),
    "tie": Case("none", MEAN, 60, [0.196] * 20),  # the hardest case of no change that was tried
    # The intervals' constants were not chosen on these.
    "correlated": Case("l2", "none", 90, [0.5] * 4 + [0] * 36, factors=3),
    "small": Case("l2", "none", 30, [0.3] * 10, heavy_noise=True),
    "overfit": Case("none", MEAN, 120, [0.11] * 45),
}


def simulate(case, seeds, truths):
    """The shares of tables with each answer, and of intervals that hold the true change."""
    first, second = np.mean([case.risks(seed) for seed in truths], 0)
    changes = [case.change(seed) for seed in seeds]
    covered = [c.estimate.low <= first - second <= c.estimate.high for c in changes]
    answers = Counter(change.answer for change in changes)
    shares = {answer: count / len(changes) for answer, count in answers.items()}
    return {"true change": first / second - 1, "covered": np.mean(covered), **shares}


def placebo(seeds, arms=8):
    """The share of studies on 10 folds in which any arm that only reseeds a network is judged."""
    import torch

    def build(inputs, **strengths):
        generator = torch.Generator().manual_seed(
            hash((torch.initial_seed(), *strengths.values())) % 2**31
        )
        network = torch.nn.Sequential(
            torch.nn.Linear(inputs, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1)
        )
        for weights in network.parameters():
            weights.data = torch.randn(weights.shape, generator=generator) / 2
        return network

    own = {f"placebo{at}": {"range": 1} for at in range(arms)}
    settings = {
        "regularizers": own,
        "search": {"arms": list(own), "ranges": {"lr": 0.1}},
        "confirm": {"scheme": "nested", "replicates": 10},
        "training": {"epochs": 6, "batch_size": 128},
    }
    judged = []
    for seed in seeds:
        data = CASES["D"].table(seed, 100)
        main = unstored(None, settings, data=data, model=build, seed=seed).main
        judged.append(
            [main.arms[name].against_control.verdict != "no_clear_effect" for name in own]
        )
    return {"any arm judged": np.mean(np.any(judged, 1)), "one arm judged": np.mean(judged)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=int)
    parser.add_argument("cases", nargs="*", default=[*CASES, "placebo"])
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--truths", type=int, default=200, help="tables behind the true change")
    given = parser.parse_args()
    seeds = range(given.first, given.first + given.tables)
    for name in given.cases:
        found = (
            placebo(seeds)
            if name == "placebo"
            else simulate(CASES[name], seeds, range(given.truths))
        )
        print(name, ", ".join(f"{key} {value:.1%}" for key, value in found.items()), flush=True)
