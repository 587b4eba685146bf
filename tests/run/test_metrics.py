"""A study that goes by another metric than its loss, or by the user's own loss."""

import csv

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LogisticRegression
from torch import nn

import study
from study.report.findings.verdict import verdict
from study.report.spreadsheets import spreadsheets
from study.report.summary import summary
from study.tasks.metrics import AUC
from tests.studies import TINY, all_runs, cli, client, unstored

FEW = {"search.trials": 16, "search.replicates": 3}


def classes(rows, seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 25))
    return x, np.where(x[:, :3].sum(1) + rng.logistic(size=rows) > 1, "yes", "no")


def logistic(strength, train, test):
    """scikit-learn's scores on the test rows, with the features standardized."""
    x, y = train
    model = LogisticRegression(C=1 / (len(y) * strength), tol=1e-10, max_iter=1000)
    model.fit((x - x.mean(0)) / x.std(0), y)
    return model.decision_function((test[0] - x.mean(0)) / x.std(0))


@pytest.mark.parametrize(
    ("name", "score"),
    [
        ("accuracy", lambda y, logits: metrics.accuracy_score(y, logits > 0)),
        ("balanced_accuracy", lambda y, logits: metrics.balanced_accuracy_score(y, logits > 0)),
        ("auc", metrics.roc_auc_score),
    ],
)
def test_the_metric_drives_the_search_and_the_verdict(name, score):
    train, test = classes(120, 0), classes(300, 1)
    record = unstored(None, FEW, data=train, test=test, metric=name, arms="l2")
    content = summary(record)
    none, l2 = content["arms"].values()
    expected = score(test[1] == "yes", logistic(l2["params"]["lambda"], train, test))
    assert content["metric"] == name
    assert l2["metric"]["low"] < l2["metric"]["mean"] == pytest.approx(expected, abs=1e-4)
    for key in ("metric", "test_loss"):
        assert l2[f"{key}_change"]["mean"] == pytest.approx(l2[key]["mean"] - none[key]["mean"])
    assert l2["win_rate"] is None
    rows = list(csv.DictReader(spreadsheets(record)["trials.csv"].splitlines()))[1:]
    values = [float(row["val_metric"]) for row in rows]
    assert values[l2["trial"]] == max(values) > 0.5


def test_auc_ranks_a_class_that_the_model_rules_out_last():
    y = np.arange(6) % 3
    logits = np.where(np.arange(3)[:, None] == y, -5, -np.inf)
    assert AUC.over_rows(AUC.of_rows(logits, y), y) == 1


@pytest.mark.parametrize("scheme", ["test_set", "nested"])
@pytest.mark.parametrize("rows_in_group", [1, 4])
def test_a_perfect_accuracy_is_as_sure_as_its_independent_rows_allow(scheme, rows_in_group):
    y = np.arange(80) % 2
    frame = pd.DataFrame({"x": y + np.linspace(0, 0.1, 80), "y": y})
    settings = {"search.trials": 2, "search.replicates": 2, "confirm.scheme": scheme}
    if scheme == "nested":
        settings["confirm.replicates"] = 5
    frame = frame.assign(id=np.arange(80) // rows_in_group)
    main = unstored(None, settings, data=frame, target="y", metric="accuracy", arms="l2").main
    rows = 80 if scheme == "nested" else main.design.test_rows
    error = main.arms["l2"].score.metric_error
    assert (error.mean, error.high) == pytest.approx((0, 1 - 0.025 ** (rows_in_group / rows)))


def test_under_the_loss_the_most_accurate_trial_is_confirmed_too():
    train, test = classes(120, 0), classes(300, 1)
    record = unstored(None, FEW, data=train, test=test, arms="l2")
    arm = record.main.arms["l2"]
    chosen = arm.trials[arm.by_accuracy.trial]
    assert chosen.val_accuracy == max(trial.val_accuracy for trial in arm.trials)
    correct = (logistic(chosen.setting["lambda"], train, test) > 0) == (test[1] == "yes")
    shown = summary(record)["arms"]["l2"]["by_accuracy"]
    assert shown["metric"]["mean"] == pytest.approx(correct.mean())
    assert "Judged by accuracy" in verdict(record)


def test_an_own_loss_has_its_constant_and_a_margin_that_ignores_an_offset():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3))
    y = x[:, 0] + rng.exponential(size=200)

    def run(offset):
        return unstored(
            None,
            TINY | {"search.trials": 4, "training.dtype": "float64"},
            data=(x[:100], y[:100]),
            test=(x[100:], y[100:]),
            model=lambda inputs: nn.Linear(inputs, 1),
            loss=lambda output, target: (output - target).abs() + offset,
        ).main

    plain, shifted = run(0), run(100)
    best = np.abs(y[:100] - np.median(y[:100])).mean()
    assert plain.references["mean_predictor"].train_loss.mean == pytest.approx(best, rel=1e-3)
    before, after = (main.arms["l2"].against_control for main in (plain, shifted))
    assert (after.answer, shifted.recommended) == (before.answer, plain.recommended)
    assert after.margin == pytest.approx(before.margin)
    assert 0.003 < before.margin < 0.03


def test_an_own_loss_on_log_probabilities_is_held_against_the_class_prior():
    x, y = classes(100, 0)
    main = unstored(
        None,
        TINY | {"search.trials": 4, "confirm.scheme": "nested", "confirm.replicates": 2},
        data=(x, y),
        model=lambda inputs: nn.Sequential(nn.Linear(inputs, 2), nn.LogSoftmax(1)),
        loss=nn.NLLLoss(),
    ).main
    prior, share = main.references["mean_predictor"], np.mean(y == "yes")
    entropy = -share * np.log(share) - (1 - share) * np.log(1 - share)
    assert prior.train_loss.mean == pytest.approx(entropy, abs=0.01)
    assert prior.quality["accuracy"] == pytest.approx(1 - share, abs=0.05)
    assert main.arms["l2"].by_accuracy.against_control.estimate.low is not None


def test_the_recommendation_and_the_cautions_are_the_same_everywhere(here):
    x, y = classes(60, 0)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv("rows.csv", index=False)
    given = ("--data", "rows.csv", "--target", "y", "--metric", "auc", "--arms", "l2")
    small = ("--set", "search.round_size=4", "--set", "confirm.replicates=2", "--trials", 4)
    done = cli("run", *given, *small, "--workers", 1)
    assert done.returncode == 0, done.stderr
    result, store = study.load(), client(here)
    content, run = result.summary, store.get_run(result.run_id)
    assert any("separable" in caution for caution in content["cautions"])
    for text in (done.stdout, run.data.tags["mlflow.note.content"], result.report.read_text()):
        assert "The classes are separable" in text
    model = store.get_logged_model(result.record.model_uri.removeprefix("models:/"))
    assert model.params["arm"] == content["recommended"]
    assert run.data.metrics["l2.metric"] == content["arms"]["l2"]["metric"]["mean"]
    trials = [each for each in all_runs(store) if each.data.tags.get("arm") == "l2"]
    logged = {int(each.data.tags["trial"]): each.data.metrics for each in trials}
    for trial in result.arms["l2"].trials:
        assert logged[trial.number]["val_auc"] == pytest.approx(1 - trial.error)
        assert logged[trial.number]["val_accuracy"] == pytest.approx(trial.val_accuracy)
