"""The shipped experiments against independent answers."""

import math

import numpy as np
import pytest

from study.config.loading import shipped
from tests.studies import MINIATURE, unstored

REPLICATES = 400
ZERO = {"model.init_std": 0}
RANDOM_BIAS = {"model.bias_init_std": 1, "training.form": "optimizer"}


def trained_alone(strength, settings):
    fixed = {"search.ranges.lambda": strength, "search.ranges.lr": 0.003, "search.control": False}
    return unstored(None, fixed | {"confirm.replicates": REPLICATES} | settings, arms="l2").main


def near(mean, deviation):
    """Four standard errors, and the rounding of the table."""
    return pytest.approx(mean, abs=4 * deviation / math.sqrt(REPLICATES) + mean / 1000)


# From an independent float64 simulation of 4,000 replicates: (mean, standard deviation).
@pytest.mark.parametrize(
    ("settings", "strength", "norm", "risk", "the_books_norm"),
    [
        ({}, 0, (13.41, 0.72), (90.2, 9.7), 15.1148),
        ({}, 3, (0.0384, 0.0066), (0.0113, 0.0032), 0.03522),
        (RANDOM_BIAS, 0, (13.41, 0.72), (90.7, 9.7), 12.8679),
        (RANDOM_BIAS, 3, (0.0627, 0.029), (0.0358, 0.038), 0.09632),
        (ZERO, 0, (0.0467, 0.0068), (0.01018, 0.0003), None),
        (ZERO, 3, (0.0352, 0.0054), (0.00945, 0.0005), None),
    ],
)
def test_the_textbook_table(settings, strength, norm, risk, the_books_norm):
    comparison = trained_alone(strength, settings)
    score = comparison.arms["l2"].score
    assert score.weight_norm.mean == near(*norm)
    assert score.risk.total == near(*risk)
    assert score.test_loss.mean == pytest.approx(score.risk.total, rel=0.03)
    assert comparison.references["mean_predictor"].test_loss.mean == pytest.approx(
        0.01054, rel=0.03
    )
    assert comparison.references["exact_ridge"].risk.total == pytest.approx(0.00954, rel=0.03)
    if the_books_norm:
        assert score.norm_range[0] < the_books_norm < 1.02 * score.norm_range[1]


def test_the_leftover_start_shrinks_by_its_closed_form():
    def leftover(strength):
        return trained_alone(strength, {"confirm.replicates": 5}).arms["l2"].score.risk

    plain, decayed = leftover(0), leftover(0.2)
    assert plain.leftover_start / plain.total > 0.999
    assert decayed.leftover_start / plain.leftover_start == pytest.approx(
        (1 - 0.003 * 0.2) ** 4000, rel=1e-3
    )


def test_the_risk_of_correlated_features_is_the_loss_on_many_rows():
    data = {
        "data.features": 30,
        "data.correlation": 0.7,
        "data.weight": 0.5,
        "data.held_out_rows": 40_000,
    }
    settings = data | {"confirm.replicates": 2, "search.replicates": 1, "training.epochs": 2}
    score = trained_alone(0.5, settings).arms["l2"].score
    assert score.risk.total == pytest.approx(score.test_loss.mean, rel=0.02)


@pytest.mark.parametrize("name", shipped())
def test_every_shipped_experiment_runs_in_miniature(miniature, name):
    assert name in MINIATURE
    record = miniature(name)
    assert record.experiment.question.endswith("?")
    for comparison in record.comparisons:
        best = min(arm.score.test_loss.mean for arm in comparison.arms.values())
        # The book's own λ = 3 is on average a little worse than predicting the mean.
        # Grokking comes only after a thousand steps, and has a test of its own.
        if name not in ("textbook", "grokking"):
            assert best < comparison.references["mean_predictor"].test_loss.mean


def test_the_evidence_finds_the_textbooks_prior(miniature):
    """σ²/(n·τ²) with σ = τ = 0.01 and 20 rows."""
    assert miniature("weight_decay").main.arms["l2"].prior.evidence_strength == pytest.approx(
        0.05, rel=0.4
    )


def test_noisy_tuned_decay_comes_within_5_percent_of_exact_ridge(miniature):
    main = miniature("noisy", **{"search.trials": 48, "search.replicates": 8}).main
    control, ridge = main.arms["none"].score, main.references["exact_ridge"]
    assert main.arms["l2"].score.test_loss.mean < 1.05 * ridge.test_loss.mean
    assert main.references["least_squares"].median_test_loss > 5 * control.median_test_loss
    assert main.arms["l2"].prior.evidence_strength == pytest.approx(0.25, rel=0.5)


def test_sparse_l1_comes_within_10_percent_of_the_lasso_and_beats_l2_fivefold(miniature):
    more = {"search.trials": 48, "search.replicates": 8, "search.arms": "l2,l1"}
    main = miniature("sparse", **more).main
    l1, l2 = (main.arms[arm].score.test_loss.mean for arm in ("l1", "l2"))
    assert l1 < 1.1 * main.references["exact_lasso"].test_loss.mean
    assert 5 * l1 < l2
    assert main.arms["l1"].path.at_winner.recall == 1
    assert main.arms["l1"].rank < main.arms["l2"].rank


def test_more_data_peaks_where_rows_equal_features_and_ridge_removes_the_peak(miniature):
    record = miniature("more_data")
    plain, ridge = (
        [c.arms[arm].score.median_test_loss for c in record.comparisons] for arm in ("none", "l2")
    )
    assert record.comparisons[np.argmax(plain)].value == record.main.value == 100
    assert ridge == sorted(ridge, reverse=True)
    assert record.main.arms["l2"].against_control.verdict == "helps"
    assert len(record.main.arms["none"].trials) == 1


def test_a_regularizer_that_hurts_is_called_so():
    settings = {
        "data.features": 5,
        "data.weight": 1,
        "search.ranges.lambda": "1,10",
        "training.optimizer": "exact",
    }
    main = unstored(None, settings | {"confirm.replicates": 20}, trials=16).main
    assert (main.arms["l2"].against_control.verdict, main.best, main.arms["l2"].rank) == (
        "hurts",
        "none",
        2,
    )


def test_an_arm_that_does_nothing_is_negligible():
    settings = {
        "search.ranges.lambda": "1e-12,1e-11",
        "search.replicates": 4,
        "training.epochs": 10,
    }
    change = unstored(None, settings, trials=16).main.arms["l2"].against_control
    assert (change.verdict, change.negligible) == ("no_clear_effect", True)


def test_diverged_confirmation_replicates_are_counted_and_kept():
    settings = {
        "search.ranges.lr": 0.0085,
        "search.replicates": 1,
        "confirm.replicates": 60,
        "seed": 1,
    }
    score = trained_alone(0, settings).arms["l2"].score
    assert 0 < score.diverged < 60
    assert score.test_loss.mean > score.median_test_loss + 1000 * score.diverged / 60


def test_one_replicate_has_no_interval():
    arm = unstored("textbook", {"confirm.replicates": 1}).main.arms["l2"]
    assert (arm.score.test_loss.low, arm.against_control.estimate.high) == (None, None)
    assert arm.against_control.verdict == "no_clear_effect"
