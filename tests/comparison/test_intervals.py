"""Coverage by simulation. With 1,000 draws, a true 95% shows as 93–97%."""

import numpy as np
import pytest
from scipy import stats

from study.comparison.intervals import OutOfFold, Sample, deviations, reach
from study.comparison.verdicts import Judge, recommend
from study.config.experiment import Experiment
from study.records.measure import Measure
from study.tasks.metrics import ACCURACY

change = Judge(Measure(), share=0.01).change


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
    assert reach(values) == pytest.approx([expected] * 2, rel=0.1)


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


@pytest.mark.parametrize(("count", "overlap"), [(30, 0), (10, 0.25)])
def test_the_verdict_allows_for_the_number_of_arms(count, overlap):
    rng, judge = np.random.default_rng(0), Judge(Measure(), share=0)

    def arm():
        shared = overlap / (1 + overlap)
        values = rng.normal() * shared**0.5 + rng.normal(size=count) * (1 - shared) ** 0.5
        return Sample(10 + values, overlap)

    def any_false_verdict():
        control = arm()
        return any(judge.change(arm(), control, 8).verdict != "no_clear_effect" for _ in range(8))

    assert np.mean([any_false_verdict() for _ in range(200)]) <= 0.07


def paired(shift, spread, count=20):
    """A control near 1, and an arm whose change has exactly this mean and standard deviation."""
    rng = np.random.default_rng(0)
    noise = rng.permutation(stats.zscore(np.linspace(0, 1, count), ddof=1))
    control = 1 + 0.1 * rng.permutation(noise)
    return Sample(control + shift + spread * noise), Sample(control)


@pytest.mark.parametrize(
    ("shift", "spread", "answer"),
    [
        (-0.1, 0.05, "helps"),
        (0.1, 0.05, "hurts"),
        (-0.005, 0.001, "negligible"),  # although the interval does not hold zero
        (-0.1, 0.3, "undecided"),
        (0, 0.1, "undecided"),
    ],
)
def test_the_four_answers_come_from_a_plain_t_interval(shift, spread, answer):
    first, second = paired(shift, spread)
    result = change(first, second)
    expected = stats.ttest_rel(first.values, second.values).confidence_interval()
    assert (result.estimate.low, result.estimate.high) == pytest.approx(tuple(expected))
    assert result.answer == answer
    assert (result.shortfall is not None) == (answer == "undecided")


@pytest.mark.parametrize(("shift", "settled"), [(-0.03, "helps"), (0.002, "negligible")])
def test_the_replicates_that_are_asked_for_settle_it(shift, settled):
    shortfall = change(*paired(shift, 0.1)).shortfall
    assert shortfall.of == "replicates"
    enough, too_few = (round(20 * shortfall.factor * share) for share in (1.1, 0.6))
    assert change(*paired(shift, 0.1, enough)).answer == settled
    assert change(*paired(shift, 0.1, too_few)).answer == "undecided"


@pytest.mark.parametrize(
    ("seeds", "rows", "needed"), [(0.2, 0.01, "replicates"), (0.01, 1, "rows")]
)
def test_one_split_has_no_win_rate_and_names_the_larger_doubt(seeds, rows, needed):
    first, second = paired(-0.05, seeds, count=5)
    spread = np.random.default_rng(0).normal(size=100)
    result = change(
        Sample(first.values, rows=(rows * spread,)), Sample(second.values, rows=(0 * spread,))
    )
    assert (result.win_rate, result.shortfall.of) == (None, needed)


def test_three_rows_that_one_arm_alone_gets_right_are_no_verdict():
    def classifier(wrong):
        errors = (np.arange(200) < wrong) * 1.0
        return Sample(np.array([errors.mean()]), rows=(errors - errors.mean(),), step=1 / 200)

    assert change(classifier(7), classifier(10)).answer == "undecided"  # a sign test gives 0.25
    assert change(classifier(7), classifier(17)).answer == "helps"  # and here 0.002


@pytest.mark.parametrize("wrong", [(0, 3), (3, 0), (1, 3), (0, 4)])
def test_no_interval_of_an_accuracy_or_of_its_change_is_impossible(wrong):
    def classifier(count):
        errors = (np.arange(4) < count) * 1.0
        return Sample(np.array([errors.mean()]), rows=(errors - errors.mean(),), step=1 / 4)

    first, second = map(classifier, wrong)
    result = Judge(Measure(ACCURACY), share=0.01).change(first, second, comparisons=3)
    for estimate in (result.estimate, result.adjusted):
        assert -1 <= estimate.low <= estimate.mean <= estimate.high <= 1
    for estimate in (first.size(), second.size()):
        assert 0 <= estimate.low <= estimate.high <= 1


@pytest.mark.parametrize("wrong", [0, 12])
def test_an_accuracy_of_one_or_zero_has_clopper_and_pearsons_interval(wrong):
    sample = Sample(np.full(3, wrong / 12), rows=(np.zeros(12),), step=1 / 12, independent_rows=12)
    estimate, exact = sample.size(), stats.binomtest(wrong, 12).proportion_ci()
    assert (estimate.low, estimate.high) == pytest.approx(exact)


def test_a_tie_on_a_few_rows_is_undecided_unless_the_models_are_the_same():
    def classifier(loss):
        errors = (np.arange(12) < 1) * 1.0
        rows, losses = (errors - errors.mean(),), np.array([loss])
        return Sample(np.array([errors.mean()]), rows=rows, step=1 / 12, losses=losses)

    assert change(classifier(0.15), classifier(0.14)).answer == "undecided"
    assert change(classifier(0.14), classifier(0.14)).answer == "negligible"


def test_the_noise_of_training_is_no_verdict_in_nested_folds():
    """Each fold's model is off by its own amount, on all of its rows alike."""
    rng, held = np.random.default_rng(0), np.tile(np.repeat(np.eye(5), 20, 1), (2, 1))

    def arm():
        levels = 1 + 0.2 * rng.normal(size=10)
        return Sample(levels, 0.25, out_of_fold=OutOfFold(levels[:, None] * held, held))

    assert np.mean([change(arm(), arm()).verdict != "no_clear_effect" for _ in range(200)]) <= 0.05


@pytest.mark.parametrize(
    ("errors", "expected"),
    [
        ({"none": 1.009, "l2": 1}, "none"),
        ({"none": 1.011, "l2": 1}, "l2"),
        ({"none": 2, "l2": 1.009, "dropout": 1.005, "l2+dropout": 1}, "dropout"),
        ({"none": 2, "l2": 1.02, "elastic_net": 1}, "elastic_net"),
    ],
)
def test_a_simpler_arm_is_recommended_only_within_the_margin(errors, expected):
    assert recommend(Experiment(), errors, margin=0.01) == expected
