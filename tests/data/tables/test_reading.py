"""One table, saved in the ways that people save it, is read as the same table."""

import csv

import numpy as np
import pandas as pd
import pytest

from study.config.data import TableData
from study.data.tables import limits
from study.data.tables.table import load_table
from study.errors import BadInput

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
HOUSES = pd.DataFrame(
    {
        "area": RNG.normal(90, 20, 24).round(2),
        "town": ["Köln", "Bad Ems", "O'Fallon, IL; US"] * 8,
        "garden": [True, False] * 12,
        "age": [np.nan, *RNG.integers(1, 80, 23)],
        "price": RNG.normal(3000, 500, 24).round(1),
    }
)
CLEAN = HOUSES.to_csv(index=False)
NAMED = HOUSES.set_axis([f"house {at}" for at in range(24)])


@pytest.fixture
def load(tmp_path):
    def load(content, name="houses.csv", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return load_table(TableData(**{"path": str(tmp_path / name), "target": "price"} | settings))

    return load


def assert_houses(table):
    expected = HOUSES.drop(columns="price").astype({"garden": "str"})
    expected = expected.astype({"town": "category", "garden": "category"})
    pd.testing.assert_frame_equal(table.features, expected, check_exact=True)
    assert table.target.tolist() == HOUSES["price"].tolist()


SAVED = {
    "clean": CLEAN,
    "decimal commas": HOUSES.to_csv(index=False, sep=";", decimal=","),
    "quoted decimal commas": HOUSES.to_csv(index=False, decimal=","),
    "tabs": HOUSES.to_csv(index=False, sep="\t"),
    "pipes": HOUSES.to_csv(index=False, sep="|"),
    "all quoted": HOUSES.to_csv(index=False, quoting=csv.QUOTE_ALL),
    "byte-order mark": "\N{ZERO WIDTH NO-BREAK SPACE}" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n  \n,,,,\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "rows end in a separator": CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
    "title": "Houses, as sold\nExported today\n\n" + CLEAN,
    "padded title": "Houses,,,,\n,,,,\n" + CLEAN,
    "NA": HOUSES.to_csv(index=False, na_rep="NA"),
    "question marks": HOUSES.to_csv(index=False, na_rep="?"),
    "row names": NAMED.to_csv(),
    "row numbers": HOUSES.to_csv(),
    "short header": NAMED.to_csv(index_label=False),
    "write.table": NAMED.to_csv(index_label=False, sep=" ", na_rep="NA"),
    "target in capitals": CLEAN.replace("price", "PRICE "),
    "decomposed accents": CLEAN.replace("ö", "o\N{COMBINING DIAERESIS}"),
    "thousands": HOUSES.assign(price=HOUSES["price"].map("{:,}".format)).to_csv(index=False),
    "totals": CLEAN + "Total,,,,72000\n",
}


@pytest.mark.parametrize("way", SAVED)
def test_text_saved_in_another_way(load, way):
    assert_houses(load(SAVED[way]))


def test_parquet_excel_and_a_frame(load, tmp_path):
    NAMED.to_parquet(tmp_path / "houses.parquet")
    assert_houses(load(None, "houses.parquet"))
    with pd.ExcelWriter(tmp_path / "houses.XLSX", engine="openpyxl") as book:
        pd.DataFrame({"About": ["Sales of 2024"]}).to_excel(book, sheet_name="cover")
        HOUSES.to_excel(book, sheet_name="sales", index=False, startrow=3, startcol=2)
        book.sheets["sales"]["A1"] = "Houses"
        HOUSES[:12].to_excel(book, sheet_name="half", index=False)
    assert_houses(load(None, "houses.XLSX"))
    assert len(load(None, "houses.XLSX", sheet="half").target) == 12
    with pytest.raises(BadInput, match="Did you mean 'sales'"):
        load(None, "houses.XLSX", sheet="sale")
    assert_houses(load_table(TableData(target="price"), NAMED.convert_dtypes()))


def test_decimal_commas_in_every_field_are_not_the_separator(load):
    table = load("x;price\n" + "".join(f"{at},5;{at},25\n" for at in range(12)))
    assert table.features["x"].tolist() == [at + 0.5 for at in range(12)]


@pytest.mark.parametrize("target", ["5", "last"])
def test_without_a_header_columns_are_numbered(load, target):
    table = load(HOUSES.to_csv(index=False, header=False), target=target)
    assert list(table.features) == ["1", "2", "3", "4"]
    assert table.target.tolist() == HOUSES["price"].tolist()


@pytest.mark.parametrize(
    ("names", "settings"),
    [
        ([0, 1, 2], {"target": "2"}),
        ([2019, 2020, 2021], {"target": "2021"}),
        ([400, 410, 420], {"target": "last", "header": True}),
    ],
)
def test_numbers_as_column_names(load, names, settings):
    content = HOUSES[["area", "age", "price"]].set_axis(names, axis=1).to_csv(index=False)
    assert load(content, **settings).target.tolist() == HOUSES["price"].tolist()


def test_settings_settle_what_the_file_does_not(load):
    content = "a:b:c:d:e\n" + HOUSES.to_csv(index=False, sep=":")
    assert_houses(load(content.encode("cp1252"), separator=":", skip_rows=1, encoding="cp1252"))


@pytest.mark.parametrize(("cell", "point", "comma"), [("1,2", 1210, 1.21), ("1.2", 1.21, 1210)])
def test_a_mark_that_could_be_either_needs_the_setting(load, cell, point, comma):
    content = "x;price\n" + "".join(f"{cell}{at};{at}\n" for at in range(10, 22))
    with pytest.raises(BadInput, match=rf"'{cell}10' in column 'x'.*data.decimal"):
        load(content)
    assert load(content, decimal=".").features["x"][0] == point
    assert load(content, decimal=",").features["x"][0] == comma


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (None, "absent.csv", "Cannot read .*absent.csv.*No such file"),
        ("", "a.csv", "is empty"),
        ("x,price\n", "a.csv", "no rows"),
        (CLEAN.encode("cp1252"), "a.csv", "data.encoding"),
        (CLEAN + "1,2\n", "a.csv", "Line 26 .* 2 field"),
        (CLEAN + "1,2,3,4,5,6\n", "a.csv", "Line 26 .* 6 field"),
        (CLEAN + '1,x,True,4,"5\n', "a.csv", "Line 26 .* quote"),
        (CLEAN.replace("area", "age"), "a.csv", "named 'age'"),
        ("price\n" + "1\n2\n3\n" * 4, "a.csv", "data.separator"),
        (CLEAN, "a.xlsx", "Cannot read"),
        (CLEAN, "a.parquet", "Cannot read"),
    ],
)
def test_a_broken_file_is_refused_with_its_cause(load, content, name, message):
    with pytest.raises(BadInput, match=message):
        load(content, name)


@pytest.mark.parametrize(
    ("unit", "most"),
    [("MB", 0), ("rows", 23), ("columns", 4), ("cells", 119), ("encoded cells", 24 * 6 - 1)],
)
def test_a_size_past_a_limit_is_refused(load, monkeypatch, unit, most):
    monkeypatch.setitem(limits.MOST, unit, most)
    with pytest.raises(BadInput, match=f"limit of {most} {unit}"):
        load(CLEAN)
    monkeypatch.setitem(limits.MOST, unit, most + 1)
    assert_houses(load(CLEAN))
