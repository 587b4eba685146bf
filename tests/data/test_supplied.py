"""Rows from Python, with what pandas adds to their cells: an index, and the types of columns."""

import numpy as np
import pandas as pd
import pytest

from study.data.replicate import Draw
from study.data.splits import Splits
from study.data.tables.encoding import Encoder, label
from study.errors import BadInput
from study.run.rereading import check_same_reading
from tests.studies import prepared

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 120
DAYS = pd.date_range("2021-01-01", periods=ROWS)
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3)), columns=list("aby"))
SERIES = NOISE.assign(y=NOISE.y.cumsum())
MONTHS = pd.date_range("1995", periods=ROWS, freq="MS")
CLASSES = np.arange(ROWS) % 12
PATIENTS = pd.Index(np.arange(ROWS) // 4, name="patient_id")


def read(data, settings=None, **keywords):
    return prepared(None, settings, data=data, target="y", **keywords)[1].source.table


def pair(frame):
    return frame.drop(columns="y"), frame.y


@pytest.mark.parametrize(
    ("frame", "role"),
    [
        (SERIES.set_axis(DAYS), "time"),
        (SERIES.set_axis(DAYS.to_period("D").rename("day")), "time"),
        (SERIES.set_axis(DAYS.strftime("%d/%m/%Y")), "time"),
        (SERIES.set_axis(MONTHS.strftime("%m.%Y")), "time"),
        (SERIES.set_axis(pd.RangeIndex(1900, 1900 + ROWS, name="year")), "time"),
        (SERIES.set_axis(DAYS.rename("a")), "time"),
        (NOISE.set_axis(PATIENTS), "group"),
        (NOISE.set_axis([PATIENTS, np.arange(ROWS) % 4]), "group"),
    ],
)
def test_an_index_decides_the_folds_and_is_no_feature(frame, role, tmp_path):
    frame.to_parquet(file := tmp_path / "table.parquet")
    expected = list(range(ROWS)) if role == "time" else pd.factorize(PATIENTS.astype(str), True)[0]
    for data in (frame, pair(frame), (frame[["a", "b"]].reset_index(drop=True), frame.y), file):
        table = read(data)
        assert (table.times if role == "time" else table.groups).tolist() == list(expected)
        assert [*table.features] == ["a", "b"]
        assert table.description.columns[-1].role == role
    free = read(frame, {"data.independent": True})
    assert (free.times, free.groups) == (None, None)


def test_the_settings_that_a_refusal_offers_can_name_an_unnamed_index():
    frame = SERIES.assign(patient_id=np.arange(ROWS) % 10).set_axis(DAYS)
    with pytest.raises(BadInput, match=r"data\.time=index"):
        read(frame)
    assert read(frame, {"data.time": "index"}).times.tolist() == list(range(ROWS))


def test_the_index_of_a_test_set_continues_the_time():
    frame = SERIES.set_axis(DAYS)
    assert read(frame[:100], test=frame[100:]).times.tolist() == list(range(ROWS))


@pytest.mark.parametrize(
    ("then", "now", "change"),
    [
        (SERIES, SERIES.set_axis(DAYS), "folds now follow 'index' in the index"),
        (NOISE.assign(y=CLASSES), NOISE.assign(y=pd.Categorical(CLASSES)), "now classification"),
        (
            SERIES.assign(c=NOISE.a**2),
            SERIES.assign(c=MONTHS.strftime("%m.%Y")),
            "'c' is now: time",
        ),
    ],
)
def test_a_study_of_edition_2_is_told_what_is_read_differently(then, now, change):
    stored = read(then).description.model_copy(update={"rules": 2})
    with pytest.raises(BadInput, match=change):
        check_same_reading(stored, read(now).description)
    other_rows = then.assign(a=then.a.mask(then.index < 5))
    assert read(other_rows).description.changes_since(stored) == []


@pytest.mark.parametrize(
    "index",
    [
        DAYS,
        DAYS - DAYS[0],
        np.arange(ROWS) % 30,
        [f"player {number}" for number in range(ROWS)],
        pd.interval_range(0, ROWS),
        pd.CategoricalIndex(np.resize([*"uvwxyz"], ROWS)),
        pd.MultiIndex.from_product([["north", "south"], range(ROWS // 2)]),
    ],
)
def test_an_index_of_independent_rows_changes_nothing(index):
    table = read(NOISE.set_axis(index))
    assert (table.times, table.groups, table.description) == (None, None, read(NOISE).description)


def test_a_setting_can_name_the_index_of_a_pair():
    table = read(pair(SERIES.set_axis(DAYS.rename("date"))), {"data.time": "date"})
    assert table.times.tolist() == list(range(ROWS))


def test_a_dataframe_can_test_a_pair():
    table = read(pair(NOISE[:100]), test=NOISE[100:])
    assert table.target[table.part == 2].tolist() == NOISE.y[100:].tolist()


@pytest.mark.parametrize("wrap", [pd.Categorical, pd.Series, pd.DataFrame])
def test_a_category_of_numbers_holds_classes(wrap):
    data = NOISE[["a", "b"]], wrap(pd.Categorical(CLASSES))
    assert read(data).classes == tuple(range(12))
    test = NOISE[["a", "b"]][:3], wrap(pd.Categorical(CLASSES[:3]))
    assert read(data, test=test).classes == tuple(range(12))
    assert read(data, {"data.task": "regression"}).classes == ()


@pytest.mark.parametrize("settings", [None, {"data.time": "c"}, {"data.drop": "c"}])
@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_months_before_a_point_are_read_like_iso_months(settings, style, tmp_path):
    for form in ("%m.%Y", "%Y-%m"):
        SERIES.assign(c=MONTHS.strftime(form)).to_csv(tmp_path / "t.csv", index=False, **style)
        table = read(tmp_path / "t.csv", settings)
        assert (table.times.tolist(), [*table.features]) == (list(range(ROWS)), ["a", "b"])


def test_a_few_months_are_categories_that_new_rows_can_match():
    frame = NOISE.assign(c=np.resize(["01.2020", "02.2020", "10.2021"], ROWS))
    encoder, _ = Encoder.fit_transform(read(frame).features)
    assert encoder.levels["c"] == sorted(label(cell, ".") for cell in frame.c[:3])


def test_months_that_could_be_numbers_need_a_name_or_a_setting():
    numbers = MONTHS.strftime("%m.%Y").astype(float)
    for settings in (None, {"data.time": "c"}):
        with pytest.raises(BadInput, match="numbers, or months and years"):
            read(SERIES.assign(c=numbers), settings)
    assert read(SERIES.assign(month=numbers)).times.tolist() == list(range(ROWS))
    assert read(SERIES.assign(c=numbers), {"data.numeric": "c"}).features.c.tolist() == [*numbers]
    for others in ([1.1987, 1.2034, 1.2011], [1.2, 2.2, 3.19]):
        assert read(NOISE.assign(c=np.resize(others, ROWS))).features.c[:3].tolist() == others
    for times in (MONTHS.strftime("%m/%Y"), MONTHS.strftime("%Y.%m"), np.arange(ROWS) / 10):
        assert read(NOISE.assign(t=times), {"data.time": "t"}).times.tolist() == list(range(ROWS))


def test_two_folds_forward_in_time_test_on_the_later_half():
    settings = {"data.time": "t", "data.folds": 2, "confirm.scheme": "test_set"}
    experiment, resources, _ = prepared(None, settings, data=NOISE.assign(t=DAYS), target="y")
    train, test = Splits(resources.source.table, experiment).rows(Draw("confirm"))
    assert (train.tolist(), test.tolist()) == (list(range(60)), list(range(60, ROWS)))
