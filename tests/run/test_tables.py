"""Whole studies on tables: honest splits, honest intervals, and published figures."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV
from sklearn.metrics import log_loss

from study.data.replicate import Draw, draws
from study.data.splits import Splits
from study.errors import BadInput
from tests import coverage
from tests.studies import SHARED, prepared, unstored

needs_public_data = pytest.mark.skipif(
    not SHARED.is_dir(), reason="the public data sets are absent"
)
QUICK = {"search.trials": 16, "confirm.replicates": 5}


def frame(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    table["y"] = 10 + 3 * table.a + rng.normal(size=rows)
    table["kind"] = rng.choice(["u", "v", "w"], rows, p=[0.8, 0.1, 0.1])
    table["site"] = rng.integers(12, size=rows)
    table.loc[::7, "b"] = np.nan
    return table


def splits_of(table, settings=None, target="y", **keywords):
    experiment, resources, _ = prepared(None, settings, data=table, target=target, **keywords)
    return Splits(resources.source.table, experiment), experiment


def every_split(splits, experiment):
    outer = draws("confirm", experiment.confirm.replicates)
    inner = [draw for fold in (None, 0, 1) for draw in draws("search", 5, fold)]
    return [splits.rows(draw) for draw in (*outer, *inner)]


def pinned(path, target, arm, settings=None, **keywords):
    """One setting, as `study train` runs it."""
    given = {"search.control": False} | (settings or {})
    return unstored(None, given, data=path, target=target, arms=arm, **keywords).main


def test_preprocessing_is_fitted_on_training_rows_only():
    table = frame()
    experiment, resources, _ = prepared(data=table, target="y")
    held = Splits(resources.source.table, experiment).rows(Draw("confirm"))[1]
    table.loc[held, ["a", "b", "y"]] += 1e6
    table.loc[held, "kind"] = "new"
    before, after = (
        m.replicate(experiment, Draw("confirm"))
        for m in (resources, prepared(data=table, target="y")[1])
    )
    assert_array_equal(before.x, after.x)
    assert_array_equal(before.y, after.y)
    assert after.x_held[:, 0].min() > 1e5


@pytest.mark.parametrize(("rows", "scheme"), [(120, "nested"), (6000, "test_set")])
def test_confirmation_rows_take_no_part_in_the_choice(rows, scheme):
    splits, experiment = splits_of(frame(rows))
    assert experiment.confirm.scheme == scheme
    for fold in range(experiment.confirm.replicates):
        train, test = splits.rows(Draw("confirm", fold))
        assert sorted([*train, *test]) == list(range(rows))
        for draw in draws("search", 5, fold if scheme == "nested" else None):
            assert sorted(np.concatenate(splits.rows(draw))) == sorted(train)


def test_groups_stay_together():
    table = frame()
    for train, held in every_split(*splits_of(table, {"data.group": "site"})):
        assert not set(table.site[train]) & set(table.site[held])


def test_time_runs_forward():
    table = frame().assign(day=np.random.default_rng(1).permutation(120) // 2)
    for train, held in every_split(*splits_of(table, {"data.time": "day"})):
        assert table.day[train].max() < table.day[held].min()
    assert (
        unstored(None, {"data.time": "site"}, data=table, target="y").experiment.confirm.replicates
        == 3
    )
    with pytest.raises(BadInput, match="too few distinct values"):
        unstored(None, {"data.time": "site"}, data=table.assign(site=table.site % 3), target="y")


def test_classes_are_stratified():
    table = frame()
    splits, _ = splits_of(table, target="kind")
    counts = [(table.kind[splits.rows(draw)[1]] == "v").sum() for draw in draws("confirm", 15)]
    assert max(counts) - min(counts) <= 1


@pytest.mark.parametrize(
    "settings",
    [
        {"data.group": "site"},
        {"data.group": "site", "confirm.scheme": "test_set"},
        {"data.time": "d", "confirm.scheme": "test_set"},
        {"training.optimizer": "sgd", "search.replicates": 2, "confirm.replicates": 3},
        {"training.optimizer": "adam", "confirm.scheme": "test_set"},
        {"vary.setting": "data.train_rows", "vary.values": "60,30"},
    ],
    ids=str,
)
def test_losses_are_half_the_squared_error_in_the_targets_units(settings):
    score = unstored(None, QUICK | settings, data=frame(), target="y").main.arms["l1"].score
    assert score.test_loss.low < score.test_loss.mean < score.test_loss.high
    assert 0.25 < score.test_loss.mean < 1
    assert score.quality["rmse"] == pytest.approx((2 * score.test_loss.mean) ** 0.5)
    assert 0.75 < score.quality["r2"] < 0.97


def test_unpenalized_columns_survive_any_penalty_and_selections_are_counted():
    settings = {"search.ranges.lambda": 0.5, "data.unpenalized": "c"}
    arm = pinned(frame(), "y", "l1", settings).arms["l1"]
    assert arm.selected == {"a": 1, "c": 1}
    assert {c.feature for c in arm.coefficients if c.weight} == {"(intercept)", "a", "c"}


def test_one_held_out_group_gives_no_interval_and_a_shared_one_is_noted():
    test = frame(30, seed=1).assign(site=3)
    record = unstored(
        None, {"search.trials": 16, "data.group": "site"}, data=frame(), target="y", test=test
    )
    change = record.main.arms["l2"].against_control
    assert (change.estimate.low, change.verdict) == (None, "no_clear_effect")
    assert any("shares groups" in note for note in record.description.notes)


def test_a_few_groups_are_each_held_out_once():
    table = frame().assign(site=np.arange(120) % 4)
    splits, experiment = splits_of(table, {"data.group": "site"})
    held = [
        set(table.site[splits.rows(draw)[1]])
        for draw in draws("confirm", experiment.confirm.replicates)
    ]
    assert sorted(map(list, held)) == [[0], [1], [2], [3]]


@pytest.mark.parametrize("unit", [1e-25, 1e20])
def test_gradient_training_works_in_any_units(unit):
    table = frame().assign(y=lambda table: table.y * unit)
    settings = {
        "training.optimizer": "sgd",
        "search.replicates": 2,
        "confirm.replicates": 2,
        "search.trials": 16,
    }
    assert (
        0.75
        < unstored(None, settings, data=table, target="y", arms="l2")
        .main.arms["l2"]
        .score.quality["r2"]
        < 0.97
    )


def test_pure_noise_does_not_beat_the_mean():
    rng = np.random.default_rng(0)
    main = unstored(
        None, {"search.trials": 16}, data=(rng.normal(size=(50, 300)), rng.normal(size=50))
    ).main
    assert main.overall_against_mean.verdict != "helps"


def test_intervals_cover_the_true_change():
    """A short form of `python -m tests.coverage`, against the closed form for least squares.

    At a true 95%, fewer than 9 of 12 are covered one time in 450.
    """
    case = coverage.CASES["D"]
    rows, features = coverage.FOLD_SHARE * case.rows, len(case.weights)
    least_squares, mean = 1 + features / (rows - features - 2), 1 + np.square(case.weights).sum()
    truth = (least_squares - mean) * (1 + 1 / rows) / 2
    intervals = [case.change(seed).estimate for seed in range(12)]
    assert sum(each.low <= truth <= each.high for each in intervals) >= 9
    assert np.median([each.high - each.low for each in intervals]) < mean / 4


@needs_public_data
class TestPublicData:
    @pytest.mark.parametrize(
        ("name", "target", "settings", "rows"),
        [
            ("prostate.data", "lpsa", {"data.drop": "train"}, 97),
            ("Hitters.csv", "Salary", {}, 263),
            ("winequality-red.csv", "quality", {}, 1599),
            ("Auto.csv", "mpg", {}, 397),
            ("ENB2012_data.xlsx", "Y1", {"data.drop": "Y2"}, 768),
        ],
    )
    def test_every_file_runs(self, name, target, settings, rows):
        record = unstored(None, QUICK | settings, data=SHARED / name, target=target)
        assert record.description.rows_used == rows
        assert (
            record.main.overall.mean < 0.8 * record.main.references["mean_predictor"].test_loss.mean
        )

    @pytest.mark.parametrize(
        ("arm", "strength", "error", "kept"),
        [
            ("none", {}, 0.521, None),
            ("l0", {"k": 2}, 0.492, "lcavol lweight"),
            ("l1", {"lambda": 0.2091}, 0.479, "lcavol lweight lbph svi"),
            ("l2", {"lambda": 23.122 / 67}, 0.4925, None),
        ],
    )
    def test_prostate(self, arm, strength, error, kept):
        table = pd.read_csv(SHARED / "prostate.data", sep="\t", index_col=0)
        train, test = (table[table.train == flag].drop(columns="train") for flag in "TF")
        main = pinned(train, "lpsa", arm, {"search.ranges": strength}, test=test)
        assert 2 * main.arms[arm].score.test_loss.mean == pytest.approx(error, abs=6e-4)
        assert 2 * main.references["mean_predictor"].test_loss.mean == pytest.approx(
            1.057, abs=6e-4
        )
        assert (
            kept is None
            or [c.feature for c in main.arms[arm].coefficients[1:] if c.weight] == kept.split()
        )

    @pytest.mark.parametrize(
        ("arm", "strength", "published"),
        [
            ("l0", {"k": 2}, 30646560),
            ("l0", {"k": 6}, 26194904),
            ("l0", {"k": 7}, 25906548),
            ("l0", {"k": 10}, 24500402),
            ("l2", {"lambda": 25.53538897}, 24.1706172),
        ],
    )
    def test_hitters(self, arm, strength, published):
        settings = {"search.ranges": strength, "confirm.replicates": 1, "search.replicates": 1}
        fitted = pinned(SHARED / "Hitters.csv", "Salary", arm, settings).arms[arm].coefficients
        table = pd.get_dummies(
            pd.read_csv(SHARED / "Hitters.csv", index_col=0).dropna(), prefix_sep="="
        )
        x, weights = (
            table[[c.feature for c in fitted[1:]]].astype(float),
            [c.weight for c in fitted[1:]],
        )
        squares = ((table.Salary - fitted[0].weight - x @ weights) ** 2).sum()
        found = squares if arm == "l0" else np.linalg.norm(x.std(ddof=0) * weights)
        assert found == pytest.approx(published, rel=5e-8)

    def test_hitters_beats_the_mean(self):
        main = unstored(data=SHARED / "Hitters.csv", target="Salary", trials=16).main
        assert main.overall_against_mean.verdict == "helps"

    def test_longley_to_ten_digits(self):
        certified = [-3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683]
        certified += [-1.03322686717359, -0.0511041056535807, 1829.15146461355]
        arm = unstored(None, QUICK, data=SHARED / "longley.csv", target="y").main.arms["none"]
        assert_allclose([c.weight for c in arm.coefficients], certified, rtol=1e-10)

    @pytest.mark.filterwarnings("ignore")
    @pytest.mark.parametrize(("name", "target"), [("eyedata.csv", "y"), ("colon.csv", "last")])
    def test_held_out_loss_is_within_3_percent_of_scikit_learns(self, name, target):
        experiment, resources, _ = prepared(data=SHARED / name, target=target)
        main = unstored(data=SHARED / name, target=target).main
        folds = [resources.replicate(experiment, draw) for draw in draws("confirm", 15)]

        def squared(model):
            return np.mean(
                [
                    ((model.fit(f.x, f.y).predict(f.x_held) - f.y_held) ** 2).mean() / 2
                    for f in folds
                ]
            )

        def logistic(**options):
            model = LogisticRegressionCV(scoring="neg_log_loss", random_state=0, **options)
            return np.mean(
                [log_loss(f.y_held, model.fit(f.x, f.y).predict_proba(f.x_held)) for f in folds]
            )

        if name == "colon.csv":
            theirs = {
                "l2": logistic(l1_ratios=[0]),
                "l1": logistic(l1_ratios=[1], solver="liblinear"),
            }
        else:
            theirs = {
                "l2": squared(RidgeCV(np.logspace(-2, 5, 50))),
                "l1": squared(LassoCV(alphas=30, eps=1e-2)),
            }
        assert main.design.separable == (name == "colon.csv")
        for arm, loss in theirs.items():
            assert main.arms[arm].score.test_loss.mean < 1.03 * loss
