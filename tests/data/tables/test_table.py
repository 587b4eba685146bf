"""Roles, tasks, dropped rows and refusals."""

import numpy as np
import pandas as pd
import pytest

from study.config.data import TableData
from study.data.tables.encoding import Encoder
from study.data.tables.table import load_table
from study.errors import BadInput
from tests.studies import SHARED

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 30
BASE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["x", "y"])
DAYS = pd.date_range("2024-01-01", periods=ROWS)


def load(frame=BASE, validation=None, test=None, **settings):
    return load_table(TableData(**{"target": "y"} | settings), frame, validation, test)


def role(table, name):
    return next(column.role for column in table.description.columns if column.name == name)


def cycle(*cells):
    return [cells[at % len(cells)] for at in range(ROWS)]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("count", range(1, ROWS + 1), "ignored"),
        ("year", range(1947, 1947 + ROWS), "numeric"),
        ("PassengerId", range(900, 900 - ROWS, -1), "ignored"),
        ("Sample no.", range(900, 900 - ROWS, -1), "ignored"),
        ("lipid", range(900, 900 - ROWS, -1), "numeric"),
        ("owner", [f"person {chr(65 + at)}" for at in range(ROWS)], "ignored"),
        ("name", cycle("Ann", "Bo"), "ignored"),
        ("ticket", [f"PC/{at}x" if at > 5 else "11" for at in range(ROWS)], "ignored"),
        ("sold", DAYS, "ignored"),
        ("sold", cycle("2024-01-01", "2024-02-01"), "ignored"),
        ("tags", [[at] for at in range(ROWS)], "ignored"),
        ("nothing", None, "ignored"),
        ("corner", 0, "numeric"),
        ("class", cycle("1st", "2nd", "3rd"), "categorical"),
        ("veneer", cycle("None", "brick", "stone"), "categorical"),
        ("grade", pd.Categorical(cycle(1, 2, 3)), "categorical"),
        ("flag", cycle(True, False, None), "categorical"),
        ("size", cycle("1", "2.5", "?"), "numeric"),
    ],
)
def test_roles(name, cells, expected):
    table = load(BASE.assign(**{name: cells}))
    assert role(table, name) == expected
    assert (name in table.features) == (expected != "ignored")


def test_row_numbers_are_found_despite_dropped_rows_and_can_be_kept():
    frame = BASE.assign(day=range(ROWS), y=BASE["y"].mask(BASE.index == 4))
    assert role(load(frame), "day") == "ignored"
    assert role(load(frame, numeric="day"), "day") == "numeric"


@pytest.mark.parametrize(
    ("cells", "word"),
    [
        (cycle("1.5", "2", "7", "n.d."), "n.d."),
        (cycle("0", "1", "unknown", "unknown", "unknown"), "unknown"),
        ([f"<0.{at}" if at < 25 else "3" for at in range(ROWS)], "<0.0"),
    ],
)
def test_a_numeric_column_with_words_is_refused(cells, word):
    message = f"'dose'.*'{word}'.*data.missing.*data.categorical.*data.drop"
    with pytest.raises(BadInput, match=message):
        load(BASE.assign(dose=cells))


def test_each_setting_settles_a_stray_word():
    frame = BASE.assign(dose=cycle("1.5", "-9.0", "n.d."))
    np.testing.assert_array_equal(
        load(frame, missing="n.d.,-9").features["dose"][:3], [1.5, np.nan, np.nan]
    )
    assert list(load(frame, categorical="dose").features["dose"][:3]) == ["1.5", "-9", "n.d."]
    assert list(load(frame, drop="DOSE").features) == ["x"]


@pytest.mark.parametrize(
    ("cells", "settings", "classes"),
    [
        (("yes", "no"), {}, ("no", "yes")),
        ((True, False), {}, (False, True)),
        ((1.0, -1.0), {}, (-1, 1)),
        ((2.5, 0.5), {}, (0.5, 2.5)),
        ((10, 9, 100), {"task": "classification"}, (9, 10, 100)),
        (("3+", "1", "2"), {"task": "classification"}, ("1", "2", "3+")),
    ],
)
def test_classes_are_the_users_labels_in_order(cells, settings, classes):
    table = load(BASE.assign(y=cycle(*cells)), **settings)
    assert repr(table.classes) == repr(classes)
    assert table.target.dtype == np.int64
    assert [table.classes[code] for code in table.target] == cycle(*cells)


def test_a_few_whole_values_are_a_quantity_with_a_note():
    table = load(BASE.assign(y=cycle(3, 4, 5)))
    assert (table.description.task, table.classes) == ("regression", ())
    assert "data.task=classification" in table.description.notes[0]
    assert load(BASE.assign(y=cycle(0, 1)), task="regression").target.tolist() == cycle(0.0, 1.0)


def test_rows_are_dropped_and_counted_and_the_frame_is_untouched():
    frame = BASE.assign(y=["?", None, *BASE["y"][2:]], site=[None] * 3 + cycle("a", "b")[3:])
    before = frame.copy()
    table = load(frame, group="site")
    assert table.description.rows_dropped == {"missing target": 2, "missing group": 1}
    assert table.description.rows_used == ROWS - 3
    assert table.features.to_dict("list") == {"x": BASE["x"][3:].tolist()}
    assert table.groups.tolist() == cycle(0, 1)[3:]
    pd.testing.assert_frame_equal(frame, before)


def test_duplicates_are_kept_and_noted():
    table = load(pd.concat([BASE, BASE[:4]]))
    assert len(table.target) == ROWS + 4
    assert table.description.notes[0].startswith("4 row(s) repeat")


@pytest.mark.parametrize(
    "times",
    [
        (100, 9, 10),
        tuple(DAYS[[20, 1, 2]]),
        ("2024-01-02 10:30", "2024-01-01", "2024-01-02"),
        ("01.03.2024", "13.01.2024", "02.02.2024"),
        ("1/2/2025", "2/13/2024", "10/1/2024"),
    ],
)
def test_times_become_ranks(times):
    assert load(BASE.assign(t=cycle(*times)), time="t").times.tolist() == cycle(2, 0, 1)


def test_a_named_index_can_be_the_time():
    assert load(BASE.set_axis(DAYS.rename("day")), time="day").times.tolist() == list(range(ROWS))


def test_own_validation_and_test_rows_follow_the_table():
    frame = BASE.assign(town=cycle("b", "c"))
    test = pd.DataFrame({"town": ["a", "c"], "Y": ["7", "8"], "x": ["?", "2"], "other": 0})
    table = load(frame, frame[:3], test, unpenalized="TOWN")
    assert table.part.tolist() == [0] * ROWS + [1] * 3 + [2] * 2
    assert table.target[-2:].tolist() == [7, 8]
    assert table.features["town"].tolist()[-5:] == ["b", "c", "b", "a", "c"]
    np.testing.assert_array_equal(table.features["x"][-2:], [np.nan, 2])
    assert table.unpenalized == ("town",)
    with pytest.raises(BadInput, match="no column 'town' in the test set"):
        load(frame, test=BASE)
    with pytest.raises(BadInput, match=r"'x' of the test set.*'high'"):
        load(test=BASE.assign(x="high"))


@pytest.mark.parametrize(
    ("frame", "settings", "message"),
    [
        (BASE.assign(price=1), {"target": "prize"}, "Did you mean 'price'"),
        (BASE, {"target": None}, "--target"),
        *(
            (BASE.assign(age=1), {key: "agee"}, f"data.{key}.*Did you mean 'age'")
            for key in ("drop", "categorical", "numeric", "unpenalized", "group", "time")
        ),
        (BASE, {"drop": "y"}, "role target"),
        (BASE.assign(a=1), {"drop": "a", "unpenalized": "a"}, "not a feature"),
        (BASE, {"group": "x", "time": "x"}, "not both"),
        (BASE.assign(y=3), {}, "constant"),
        (BASE.assign(y="a"), {}, "constant"),
        (BASE[:9], {}, "has 9 .* at least 10"),
        (BASE.assign(y=["a"] * 26 + ["b"] * 4), {}, "Class 'b'.* 4 row"),
        (BASE.assign(y=cycle("a", "b")), {"task": "regression"}, "numbers, but has 'a'"),
        (BASE.assign(y=cycle("1", "2", "3", "n.d.")), {}, "'n.d.'.*data.task"),
        (BASE.assign(x=cycle(1, -np.inf)), {}, "'x' has an infinite"),
        (BASE.assign(y=cycle(1, 2, np.inf)), {}, "'y' has an infinite"),
        (BASE.assign(x=cycle(1, 1e200)), {}, "too large"),
        (BASE.assign(x=5), {}, "No column can serve"),
        (BASE, {"drop": "x"}, "No column can serve"),
        (BASE.assign(t=cycle("01/02/2024", "02/01/2024")), {"time": "t"}, "day or the month"),
        (BASE.assign(t=cycle("2024-01-01", "soon")), {"time": "t"}, "cannot read 'soon'"),
    ],
)
def test_refusals(frame, settings, message):
    with pytest.raises(BadInput, match=message):
        load(frame, **settings)


def public(name, target):
    if not (SHARED / name).exists():
        pytest.skip(f"{name} is not here")
    return load_table(TableData(path=str(SHARED / name), target=target))


@pytest.mark.parametrize(
    ("name", "target", "shape", "task"),
    [
        ("prostate.data", "lpsa", (97, 9), "regression"),
        ("Hitters.csv", "salary", (263, 19), "regression"),
        ("eyedata.csv", "y", (120, 200), "regression"),
        ("colon.csv", "2001", (62, 2000), "classification"),
        ("winequality-red.csv", "quality", (1599, 11), "regression"),
        ("Auto.csv", "mpg", (397, 7), "regression"),
        ("ENB2012_data.xlsx", "Y1", (768, 9), "regression"),
    ],
)
def test_public_files_need_only_a_target(name, target, shape, task):
    table = public(name, target)
    assert (table.features.shape, table.description.task) == (shape, task)


def test_longley_keeps_ten_digits_through_the_encoder():
    table = public("longley.csv", "y")
    encoder, _ = Encoder.fit_transform(table.features)
    centred = table.target - table.target.mean()
    weights = np.linalg.lstsq(encoder.transform(table.features), centred)[0] / encoder.scale
    certified = [-3482258.63459582, 15.0618722713733, -0.0358191792925910, -2.02022980381683]
    certified += [-1.03322686717359, -0.0511041056535807, 1829.15146461355]
    intercept = table.target.mean() - weights @ encoder.mean
    np.testing.assert_allclose([intercept, *weights], certified, rtol=1e-10)
