"""Rows from Python, with what pandas adds to their cells: an index, and the types of columns."""

import numpy as np
import pandas as pd
import pytest

from study.data.replicate import Draw
from study.data.splits import Splits
from study.errors import BadInput
from tests.studies import prepared

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 120
DAYS = pd.date_range("2021-01-01", periods=ROWS)
NOISE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 3)), columns=list("aby"))
SERIES = NOISE.assign(y=NOISE.y.cumsum())
PATIENTS = pd.Index(np.arange(ROWS) // 4, name="patient_id")


def read(data, settings=None, **keywords):
    return prepared(None, settings, data=data, target="y", **keywords)[1].source.table


def pair(frame):
    return frame.drop(columns="y"), frame.y


@pytest.mark.parametrize(
    ("frame", "finding"),
    [
        (SERIES.set_axis(DAYS), "follows the dates"),
        (SERIES.set_axis(DAYS.to_period("D").rename("day")), "follows the dates"),
        (SERIES.set_axis(DAYS.strftime("%d/%m/%Y")), "follows the dates"),
        (NOISE.set_axis(PATIENTS), "identifier"),
        (NOISE.set_axis([PATIENTS, np.arange(ROWS) % 4]), "identifier"),
    ],
)
def test_an_index_that_the_folds_ignore_gets_a_caution_whose_remedies_work(
    frame, finding, tmp_path
):
    frame.to_parquet(file := tmp_path / "table.parquet")
    for data in (frame, pair(frame), file):
        (caution,) = read(data).description.cautions
        assert finding in caution
    mended = read(frame.reset_index())
    assert mended.description.cautions == []
    assert (mended.times if "dates" in finding else mended.groups) is not None
    assert read(frame, {"data.independent": True}).description.cautions == []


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
def test_an_index_of_independent_rows_gets_no_caution(index):
    assert read(NOISE.set_axis(index)).description.cautions == []


def test_a_setting_can_name_the_index_of_a_pair():
    table = read(pair(SERIES.set_axis(DAYS.rename("date"))), {"data.time": "date"})
    assert table.times.tolist() == list(range(ROWS))


def test_a_dataframe_can_test_a_pair():
    table = read(pair(NOISE[:100]), test=NOISE[100:])
    assert table.target[table.part == 2].tolist() == NOISE.y[100:].tolist()


@pytest.mark.parametrize("wrap", [pd.Categorical, pd.Series, pd.DataFrame])
def test_a_category_of_numbers_that_is_read_as_a_quantity_gets_a_caution(wrap):
    data = NOISE[["a", "b"]], wrap(pd.Categorical(np.arange(ROWS) % 12))
    (caution,) = read(data).description.cautions
    assert "data.task=classification" in caution
    for task in ("classification", "regression"):
        assert read(data, {"data.task": task}).description.cautions == []


def test_months_before_a_point_are_not_ordered_as_numbers():
    months = pd.date_range("1995", periods=ROWS, freq="MS")
    with pytest.raises(BadInput, match="months and years"):
        read(NOISE.assign(t=months.strftime("%m.%Y")), {"data.time": "t"})
    for times in (months.strftime("%m/%Y"), months.strftime("%Y.%m"), np.arange(ROWS) / 10):
        assert read(NOISE.assign(t=times), {"data.time": "t"}).times.tolist() == list(range(ROWS))


def test_two_folds_forward_in_time_test_on_the_later_half():
    settings = {"data.time": "t", "data.folds": 2, "confirm.scheme": "test_set"}
    experiment, resources, _ = prepared(None, settings, data=NOISE.assign(t=DAYS), target="y")
    train, test = Splits(resources.source.table, experiment).rows(Draw("confirm"))
    assert (train.tolist(), test.tolist()) == (list(range(60)), list(range(60, ROWS)))
