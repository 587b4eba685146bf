"""No arm loses because its search fell short."""

import numpy as np
import pytest
from sklearn.linear_model import LinearRegression

from study.comparison.plan import plan
from study.data.replicate import Draw, draws
from study.data.splits import Splits
from study.report.findings.cautions import cautions
from study.report.findings.verdict import verdict
from tests.studies import TINY, prepared, unstored

FEW = {"search.trials": 16, "search.replicates": 3, "confirm.replicates": 5}


def table(weights, noise, rows=100):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, len(weights)))
    return x, x @ weights + noise * rng.normal(size=rows)


def test_a_default_range_extends_until_the_lasso_matches_least_squares():
    given = {"data": table([1000, 1, 1, 1], noise=1, rows=1000), "arms": "l1"}
    experiment, resources, _ = prepared(None, FEW, **given)
    folds = [resources.replicate(experiment, draw) for draw in draws("confirm", 5)]
    errors = [LinearRegression().fit(f.x, f.y).predict(f.x_held) - f.y_held for f in folds]
    arm = unstored(None, FEW, **given).main.arms["l1"]
    assert arm.extended == ["lambda"]
    assert arm.score.test_loss.mean == pytest.approx(np.square(errors).mean() / 2, rel=0.02)


def test_the_users_range_stays_and_gets_a_caution():
    ranged = FEW | {"search.ranges.lambda": "1,100"}
    record = unstored(None, ranged, data=table([1000, 1, 1, 1], noise=1), arms="l1")
    assert min(trial.setting["lambda"] for trial in record.main.arms["l1"].trials) == 1
    assert "Edge of the range." in [caution.lead for caution in cautions(record)]


def test_rounding_error_gets_no_verdict():
    record = unstored(None, FEW, data=table([1, 1, 0], noise=0))
    answers = [record.main.arms[name].against_control.answer for name in ("l2", "l1")]
    assert (answers, record.main.recommended) == (["negligible"] * 2, "none")
    assert "no more than rounding error" in verdict(record)


def test_an_outer_folds_ranges_do_not_depend_on_its_test_targets():
    x, y = table([1, 1], noise=1)
    experiment, resources, _ = prepared(None, FEW, data=(x, y))
    held = Splits(resources.source.table, experiment).rows(Draw("confirm"))[1]
    spoiled = np.where(np.isin(np.arange(100), held), 1e4 * x[:, 0], y)
    before, after = plan(experiment, resources), plan(*prepared(None, FEW, data=(x, spoiled))[:2])
    assert before.in_folds[0]["l1"].space == after.in_folds[0]["l1"].space
    assert before.in_folds[1]["l1"].space != after.in_folds[1]["l1"].space


@pytest.mark.parametrize(
    "more", [{"search.prune": True}, {"search.sampler": "qmc"}, {"search.sampler": "grid"}], ids=str
)
def test_each_arm_tries_the_controls_best_rate_with_a_weak_strength(more):
    arms = unstored("noisy", TINY | more, arms="l2,early_stopping").main.arms
    rate = arms["none"].score.params["lr"]
    weak = {"l2": {"lambda": arms["l2"].space["lambda"].low}, "early_stopping": {"stop_epoch": 5}}
    for name, strength in weak.items():
        (trial,) = (each for each in arms[name].trials if each.setting == strength | {"lr": rate})
        control = arms["none"].trials[arms["none"].winner]
        assert trial.val_loss == pytest.approx(control.val_loss, rel=0.01)


def test_a_combination_tries_its_parts_winners_and_is_held_against_the_better():
    record = unstored("network", TINY | {"model.widths": 8}, arms="l2,dropout,l2+dropout")
    *parts, both = (record.main.arms[name] for name in ("l2", "dropout", "l2+dropout"))
    worse, better = sorted(parts, key=lambda arm: -arm.trials[arm.winner].val_loss)
    assert worse.score.params | better.score.params in [trial.setting for trial in both.trials]
    assert record.main.arms[both.best_part] is better
    change = both.against_best_part.estimate
    assert change.mean == pytest.approx(both.score.test_loss.mean - better.score.test_loss.mean)
    assert change.low < change.mean < change.high
    assert "Against its best part" in verdict(record)
    assert len(parts[0].profile.strengths) >= 3


def test_the_zero_start_is_tuned_for_itself(miniature):
    """From a random start the control wants the fastest rate, and from zero a slow one."""
    main = miniature("noisy", **{"model.init_std": 1}).main
    plain, decayed = (main.references[name] for name in ("zero_init", "zero_init_regularized"))
    assert plain.params["lr"] < main.arms["none"].score.params["lr"] / 3
    assert decayed.test_loss.mean == pytest.approx(plain.test_loss.mean, rel=0.1)
