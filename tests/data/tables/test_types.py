"""Columns of lists, records and bytes, and integers that no float can hold."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from study.config.data import TableData
from study.data.tables.table import load_table
from study.errors import BadInput
from tests.studies import prepared

ROWS = 31
X, Y = np.random.default_rng(0).normal(size=(2, ROWS))


@pytest.fixture(params=["parquet", "frame"])
def load(request, tmp_path):
    def read(column, **settings):
        table, settings = pa.table({"c": column, "x": X, "y": Y}), {"target": "y"} | settings
        if request.param == "frame":
            return load_table(TableData(**settings), table.to_pandas(types_mapper=pd.ArrowDtype))
        pq.write_table(table, tmp_path / "rows.parquet")
        return load_table(TableData(path=str(tmp_path / "rows.parquet"), **settings))

    return read


@pytest.mark.parametrize(
    ("cell", "kind"),
    [
        (lambda n: [n, 2], None),
        (lambda n: ["a"] * n, None),
        (lambda n: {"a": n}, None),
        (lambda n: [("a", n)], pa.map_(pa.string(), pa.int8())),
        (lambda n: bytes([255, n]), None),
    ],
)
def test_a_column_without_single_values_is_ignored_unless_a_setting_needs_it(load, cell, kind):
    column = pa.array([None, *(cell(at % 3) for at in range(ROWS - 1))], kind)
    assert list(load(column).features) == ["x"]
    for setting in ("target", "group", "time", "categorical", "numeric"):
        with pytest.raises(BadInput, match=r"Column 'c' .* not single values"):
            load(column, **{setting: "c"})


def large(count, first=2**53):
    return [None, *(first + at % count for at in range(ROWS - 1))]


@pytest.mark.parametrize(("first", "kind"), [(2**53, pa.int64()), (2**63, pa.uint64())])
def test_large_integers_beside_a_null_stay_distinct(load, first, kind):
    two, three = (pa.array(large(count, first), kind) for count in (2, 3))
    values = [first, first + 1, first + 2]
    assert [*load(three, categorical="c").features["c"].cat.categories] == [*map(str, values)]
    assert load(three, group="c").groups.tolist() == [0, 1, 2] * 10
    assert load(three, time="c").times.tolist() == [0, 1, 2] * 10
    assert [*load(three, target="c", task="classification").classes] == values
    assert [*load(two, target="c").labels] == values[:2]
    with pytest.raises(BadInput, match=r"too large to tell apart.*data.task"):
        load(three, target="c")


def test_large_nullable_targets_of_a_pair_stay_distinct():
    pair = X[:, None], pd.Series(large(2), dtype="Int64")
    assert prepared(data=pair)[1].source.table.classes == (2**53, 2**53 + 1)
