"""Numbers as spreadsheets save them, and numbers that are codes."""

import datetime

import numpy as np
import pandas as pd
import pytest

from study.config.data import TableData
from study.data.tables.table import load_table
from study.errors import BadInput

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 60
X, Y = np.random.default_rng(0).normal(size=(2, ROWS))
WHOLE = np.append(0, np.random.default_rng(1).integers(-9000, 9000, ROWS - 1)).tolist()


@pytest.fixture
def load(tmp_path):
    def load(cells, name="c", sep=",", **settings):
        pd.DataFrame({"x": WHOLE[::-1], "y": np.arange(ROWS) * 7 % 31} | {name: cells}).to_csv(
            tmp_path / "t.csv", index=False, sep=sep
        )
        return load_table(TableData(path=str(tmp_path / "t.csv"), target="y", **settings))

    return load


def accounting(n):
    return " $ -   " if n == 0 else f" $ {n:,} " if n > 0 else f" $ ({-n:,})"


@pytest.mark.parametrize(
    ("write", "sep"),
    [
        (lambda n: f"{n}%", ","),
        (lambda n: f"{n},0 %", ";"),
        (lambda n: f"${n:,}", ","),
        (lambda n: f"{'-' * (n < 0)}£{abs(n):,}", ";"),
        (lambda n: f"(${-n:,.2f})" if n < 0 else f"${n:,.2f}", ","),
        (lambda n: f"({-n:,})" if n < 0 else f"{n:,}", ","),
        (accounting, ","),
        (lambda n: f"${n}M", ","),
        (lambda n: f"{n:,}".replace(",", ".") + ",00\N{NO-BREAK SPACE}€", ";"),
        (lambda n: f"CHF {n:,}".replace(",", "'"), ";"),
        (lambda n: f"${n}" if n % 2 else n, ","),
        *((f"{{}}{unit}".format, ",") for unit in (" kg", "m²", " °C", " km/h", " sq ft", " min")),
    ],
)
def test_amounts_read_like_plain_numbers(load, write, sep):
    cells = list(map(write, WHOLE))
    assert load(cells, sep=sep).features["c"].tolist() == WHOLE
    assert load(cells, "y", sep).target.tolist() == WHOLE
    gapped = load([*cells[:-3], "", "#DIV/0!", "n.d."], sep=sep, missing="n.d.").features["c"]
    np.testing.assert_array_equal(gapped, WHOLE[:-3] + [np.nan] * 3)


@pytest.mark.parametrize(
    "write",
    [
        lambda n: f"{n // 3600}:{n // 60 % 60:02}:{n % 60:02}",
        lambda n: f"{n // 60}:{n % 60:02}",
        lambda n: f"{n // 3600}h {n // 60 % 60}m {n % 60}s",
        lambda n: f"PT{n // 60}M{n % 60}S",
        lambda n: f"{n // 60} min" if n % 60 == 0 else f"{n} s",
        lambda n: pd.Timedelta(seconds=n),
        lambda n: datetime.time(n // 3600, n // 60 % 60, n % 60),
    ],
)
def test_durations_are_seconds(load, write):
    lengths = np.abs(WHOLE).tolist()
    cells = list(map(write, lengths))
    assert load(cells).features["c"].tolist() == lengths
    frame = pd.DataFrame({"x": X, "y": cells})
    assert load_table(TableData(target="y"), frame).target.tolist() == lengths


@pytest.mark.parametrize(
    ("usual", "odd"), [("{} kg", "3 lb"), ("${}", "€3"), ("{}%", "0.13"), ("{}k", "950")]
)
def test_mixed_units_are_refused_and_the_remedies_work(load, usual, odd):
    cells = [*map(usual.format, WHOLE[1:]), odd]
    with pytest.raises(BadInput, match=rf"'c'.*mixes units.*'{odd}'.*data.missing.*data.drop"):
        load(cells)
    assert load(cells, missing=odd).features["c"].isna().sum() == 1
    assert "c" not in load(cells, drop="c").features


def test_the_refusal_of_words_names_them_all(load):
    cells = [*map("${}".format, WHOLE[2:]), "free", "ask, please"]
    with pytest.raises(BadInput, match=r'data.missing=\["free", "ask, please"\]'):
        load(cells)
    assert load(cells, missing=["free", "ask, please"]).features["c"].isna().sum() == 2


@pytest.mark.parametrize(
    ("name", "levels"),
    [
        ("zipcode", [94717, 21914, 87773]),
        ("ZIP Code", [94717, 21914, 87773]),
        ("customerPostalCode", [1012, 9711, 3511]),
        ("product_code", [4, 17, 230]),
        ("postcode", ["10115", "75001", "SW1A 1AA"]),
        ("district", ["02134", "10001", "94110"]),
        ("zip", list(range(94100, 94120))),
        ("drive", ["2WD", "4WD", "6WD"]),
        ("band", ["<5%", "5-10%", "10%+"]),
        ("flat", ["1A", "2B", "3A", "4C", "5B", "6A", "7C", "8B", "9A", "10D"]),
    ],
)
def test_codes_are_categories(load, name, levels):
    column = load(levels * (ROWS // len(levels)), name).features[name]
    assert len(column.cat.categories) == len(levels)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d/%b/%Y", "%d.%m.%Y", "%m/%Y", "%d %B %Y"])
def test_the_rest_of_a_date_is_no_unit(form):
    frame = pd.DataFrame({"x": X, "y": Y, "c": pd.date_range("2024", periods=ROWS).strftime(form)})
    assert not load_table(TableData(target="y"), frame[:40]).units


@pytest.mark.parametrize(
    ("name", "settings"),
    [("zip_population", {}), ("lines of code", {}), ("zip", {"numeric": "zip"})],
)
def test_quantities_under_a_similar_name_stay_numbers(load, name, settings):
    assert load(WHOLE, name, **settings).features[name].tolist() == WHOLE


def test_a_unit_loses_its_plural_but_not_its_seconds(load):
    assert load([f"{n} m/s" for n in WHOLE]).units == {"c": "m/s"}
    assert load([f"{n} year{'s' * (n % 2)}" for n in WHOLE]).units == {"c": "year"}
