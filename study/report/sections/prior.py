"""The Bayesian reading: the prior that a winning λ stands for."""

import math
from collections.abc import Iterator

import numpy as np

from study.records import Comparison, Prior, Record
from study.report.blocks import Block, Paragraph
from study.report.figures.charts import Chart, Histogram, Line, Mark, Panel, Scale, colour
from study.report.wording import capital, label, number, title


def blocks(record: Record) -> Iterator[Block]:
    main = record.main
    priors = {name: arm.prior for name, arm in main.arms.items() if arm.prior}
    if not priors:
        return
    for name, prior in priors.items():
        strength = sum(main.experiment.regularizer(name).coefficients(main.arms[name].score.params))
        yield Paragraph(" ".join(_reading(main, name, strength, prior)))
    yield Chart(
        "prior",
        "The prior that each winning λ implies, over the weights that were learned. A fit is the "
        "most probable set of weights, not a draw from the prior, so the two need not match.",
        [_panel(main, name, prior) for name, prior in priors.items()],
        height=1.6,
    )


def _reading(comparison: Comparison, name: str, strength: float, prior: Prior) -> Iterator[str]:
    spread = "standard deviation" if prior.family == "gaussian" else "scale"
    noise = "" if prior.noise is None else f", given noise of {number(prior.noise)}"
    yield capital(
        f"{label(comparison, name)} at λ = {number(strength)} amounts to a "
        f"{capital(prior.family)} prior on each weight, with {spread} {number(prior.scale)}{noise}."
    )
    if evidence := prior.evidence_strength:
        ratio = max(evidence / strength, strength / evidence)
        side = "stronger" if evidence > strength else "weaker"
        yield (
            f"The evidence (marginal likelihood), which needs no validation data, picks "
            f"λ = {number(evidence)}: "
            + (
                "within a factor of two of the search's choice."
                if ratio < 2
                else f"{number(float(f'{ratio:.2g}'))} times {side} than the search's choice."
            )
        )
    elif prior.family == "gaussian" and prior.noise is not None:
        yield "The evidence (marginal likelihood) has no clear peak here, so it picks no λ."


def density(prior: Prior, weight: float) -> float:
    z = abs(weight) / prior.scale
    if prior.family == "laplace":
        return math.exp(-z) / (2 * prior.scale)
    return math.exp(-z * z / 2) / (prior.scale * math.sqrt(2 * math.pi))


def _panel(comparison: Comparison, name: str, prior: Prior) -> Panel:
    largest = max(abs(prior.edges[0]), abs(prior.edges[-1]))
    reach = min(max(largest, 2.5 * prior.scale), 2 * largest)
    # The second grid resolves a prior that is far narrower than the weights.
    core = min(reach, 5 * prior.scale)
    grid = np.union1d(np.linspace(-reach, reach, 101), np.linspace(-core, core, 101)).tolist()
    marks: list[Mark] = [
        Histogram(prior.edges, prior.density, "learned weights"),
        Line(
            grid,
            [density(prior, w) for w in grid],
            colour(comparison, name),
            f"{capital(prior.family)} prior",
        ),
    ]
    return Panel(title(comparison, name), Scale("weight"), Scale("density"), marks)
