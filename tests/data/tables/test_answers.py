"""Whole studies on tables with the traits of real ones."""

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression
from sklearn.preprocessing import OneHotEncoder

import study
from study.api.stored import reload_resources
from study.data.replicate import draws
from study.data.splits import Splits
from study.errors import BadInput
from study.report.findings.verdict import verdict
from tests.studies import prepared, unstored

QUICK = {"search.trials": 4, "search.replicates": 2, "confirm.replicates": 5, "search.arms": "l2"}
ROWS = 300


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def studied(frame, settings=None):
    return unstored(None, QUICK | (settings or {}), data=frame, target="y")


def loss(record):
    return record.main.arms["none"].score.test_loss.mean


def test_missing_cells_carry_their_signal_unless_that_is_turned_off(rng):
    region, ticked = rng.choice(["NA", "EU", "AS"], ROWS), rng.random((2, ROWS)) < 0.4
    x, hidden = rng.normal(size=ROWS), rng.random(ROWS) < 0.3
    frame = pd.DataFrame({"region": region, "x": np.where(hidden, np.nan, x)})
    frame["promo"], frame["flag"] = np.where(ticked[0], "yes", ""), np.where(ticked[1], 1, np.nan)
    frame["y"] = 3 * (region == "NA") + 2 * ticked.sum(0) + np.where(hidden, 4, x)
    frame["y"] += rng.normal(0, 0.5, ROWS)
    assert loss(studied(frame)) == pytest.approx(0.5**2 / 2, rel=0.2)
    assert loss(studied(frame, {"data.missing_indicators": False})) > 2


def test_least_squares_is_sane_where_columns_share_levels_and_have_rare_ones(rng):
    """Filling such cells with a mean makes the two columns almost, but not exactly, collinear."""
    front = rng.choice([*"abcdefgh", "NA"], ROWS).astype(object)
    back = front.copy()
    back[:6] = rng.choice(list("abcdefgh"), 6)
    front[6:8], back[8:10] = ["once", "only"], ["lone", "sole"]
    frame = pd.DataFrame({"front": front, "back": back, "y": rng.normal(size=ROWS)})
    assert loss(studied(frame)) < 0.7


def test_rows_of_one_subject_or_their_copies_do_not_beat_the_mean(rng):
    people = pd.DataFrame(rng.normal(size=(30, 40))).assign(y=rng.normal(size=30))
    copies = people.loc[people.index.repeat(4)]
    visits = (copies + rng.normal(0, 0.2, copies.shape)).assign(patient_id=copies.index)
    for frame in (copies, visits):
        assert studied(frame).main.overall_against_mean.verdict != "helps"
    assert studied(visits, {"data.independent": True}).main.overall_against_mean.verdict == "helps"


def test_copies_of_a_rare_class_are_dealt_out_evenly(rng):
    frame = pd.DataFrame(rng.normal(size=(110, 3))).assign(y=np.arange(110) < 10)
    frame = pd.concat([frame, *[frame[:10]] * 9])
    experiment, resources, _ = prepared(data=frame, target="y")
    for draw in draws("confirm", 15):
        train, held = Splits(resources.source.table, experiment).rows(draw)
        assert not set(frame.index[train]) & set(frame.index[held])
        assert frame.y.iloc[held].sum() == 20


def test_cautions_are_part_of_the_answer(rng):
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=list("abc")).eval("y = a + b")
    assert "computed from 'a' and 'b'" in verdict(studied(frame))


def test_only_classes_that_a_rule_parts_are_called_separable(rng):
    frame = pd.DataFrame({"x": rng.normal(size=ROWS), "site": rng.choice(["a", "b"], ROWS)})
    frame["y"] = frame.x + rng.logistic(size=ROWS) > 0
    frame.loc[:3, ["site", "y"]] = "small", False
    assert not studied(frame).main.design.separable
    assert studied(frame.assign(y=frame.x > 0)).main.design.separable


def test_a_stored_study_says_whether_the_rules_or_the_rows_changed(rng):
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=list("aby"))
    gapped, coded = (frame.assign(a=frame.a.mask(frame.index < 5, v)) for v in (np.nan, -999))
    stored = studied(gapped, {"data.missing_indicators": False})
    # As version 0.1.0 stored it: the same digest, and neither the setting nor the note.
    stored.experiment = prepared(None, QUICK, data=gapped, target="y")[0]
    stored.description = stored.description.model_copy(update={"rules": 1, "notes": []})
    for rows, message in (
        (gapped, "reads the table differently.*5 missing cell"),
        (coded, "reads the table differently.*-999"),
        (frame, "data has changed"),
    ):
        with pytest.raises(BadInput, match=message):
            reload_resources(stored, stored.experiment, {"data": rows})


def test_the_logged_model_takes_raw_rows_and_predicts_as_scikit_learn(here, monkeypatch, rng):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/mlflow.db")
    numbers = rng.integers(1, 3000, (80, 4)).astype(float)
    numbers[:9, 0] = numbers[5:12, 3] = np.nan
    region = ["isolated", "remote", *rng.choice(["NA", "EU", "AS"], 78)]
    y = rng.normal(size=80)
    raw = {
        "rate": ["" if np.isnan(n) else f"{n}%" for n in numbers[:, 0]],
        "fee": [f"${n:,.0f}" for n in numbers[:, 1]],
        "lap": [f"{n // 60:.0f}:{n % 60:02.0f}" for n in numbers[:, 2]],
        "age": np.nan_to_num(numbers[:, 3], nan=-1),
        "region": region,
    }
    pd.DataFrame(raw).assign(y=y).to_csv("rows.csv", index=False)
    settings = {"data.missing": "age:-1", "confirm.replicates": 2, "search.replicates": 2}
    result = study.train(data="rows.csv", target="y", set=settings, workers=1, quiet=True)

    levels = OneHotEncoder(min_frequency=3, sparse_output=False).fit_transform(np.c_[region])
    x = np.hstack([SimpleImputer(add_indicator=True).fit_transform(numbers), levels[:, 1:]])
    expected = LinearRegression().fit(x, y).predict(x)
    model = mlflow.pyfunc.load_model(result.model_uri)
    for rows in (pd.read_csv("rows.csv"), pd.DataFrame(raw)):
        np.testing.assert_allclose(model.predict(rows), expected, atol=1e-8)
    np.testing.assert_allclose(model.predict(pd.DataFrame(raw)[:1]), expected[:1], atol=1e-8)
