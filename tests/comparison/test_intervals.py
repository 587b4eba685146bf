"""Coverage by simulation. With 1,000 draws, a true 95% shows as 93–97%."""

import numpy as np
import pytest
from scipy import stats

from study.comparison.intervals import Sample, change, deviations, margins


def coverage(draw, truth, count=1000):
    rng = np.random.default_rng(0)
    estimates = [draw(rng).estimate() for _ in range(count)]
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


@pytest.mark.parametrize("count", [3, 10, 30, 200])
def test_normal_values(count):
    assert 0.93 <= coverage(lambda rng: Sample(rng.normal(size=count)), 0) <= 0.97


def test_skewed_values():
    assert coverage(lambda rng: Sample(rng.lognormal(size=200)), np.exp(0.5)) >= 0.93


@pytest.mark.parametrize("count", [5, 200, 4000])
def test_it_agrees_with_the_t_interval_on_normal_values(count):
    values = np.random.default_rng(1).normal(size=count)
    expected = stats.t.ppf(0.975, count - 1) * stats.sem(values)
    assert margins(values) == pytest.approx([expected] * 2, rel=0.1)


@pytest.mark.parametrize(("count", "overlap"), [(200, 0), (15, 0.25)])
def test_an_arm_that_wins_every_draw_helps_even_when_the_losses_have_no_mean(count, overlap):
    rng = np.random.default_rng(0)
    for _ in range(100):
        control = Sample(0.4 + 1 / rng.chisquare(1, count), overlap)
        result = change(Sample(np.full(count, 0.33), overlap), control)
        assert (result.verdict, result.win_rate) == ("helps", 1)


def test_folds_that_share_their_rows():
    def folds(rng):  # correlated as Nadeau and Bengio suppose: by the share of test rows
        return Sample(rng.normal() * 0.2**0.5 + rng.normal(size=15) * 0.8**0.5, overlap=0.25)

    assert coverage(folds, 0) >= 0.93


def test_two_bad_folds_among_ties_are_no_verdict():
    control = Sample(np.ones(15), overlap=0.25)
    arm = Sample(np.array([1 + 1e-6] * 13 + [1.3, 1.5]), overlap=0.25)
    assert change(arm, control).verdict == "no_clear_effect"


def test_a_test_set_counts_its_rows_as_well_as_its_seeds():
    def scored(rng):
        sizes = rng.integers(1, 6, 100)
        blocks = rng.gamma(sizes) / sizes
        seeds = np.average(blocks, weights=sizes) + 0.02 * rng.normal(size=5)
        return Sample(seeds, rows=(deviations(blocks, sizes),))

    assert 0.93 <= coverage(scored, 1) <= 0.98


def test_the_verdict_allows_for_the_number_of_arms():
    rng = np.random.default_rng(0)

    def any_false_verdict():
        control = Sample(rng.normal(size=30))
        return any(
            change(Sample(rng.normal(size=30)), control, 5).verdict != "no_clear_effect"
            for _ in range(5)
        )

    assert np.mean([any_false_verdict() for _ in range(400)]) <= 0.07
