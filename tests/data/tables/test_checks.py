"""Codes for missing, rows that belong together, leaks and extreme cells."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest

from study.config.data import TableData
from study.config.loading import assignment
from study.data.tables.table import load_table
from study.errors import BadInput
from tests.data.tables.clean import alarms, clean_table
from tests.studies import SHARED

pytestmark = pytest.mark.filterwarnings("error")

ROWS = 200
DAYS = pd.date_range("2021-01-01", periods=ROWS)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def frame(rng):
    frame = pd.DataFrame(rng.normal(size=(ROWS, 3)), columns=list("abc"))
    return frame.assign(y=2 * frame.a + rng.normal(size=ROWS))


def load(frame, test=None, **settings):
    return load_table(TableData(target="y", **settings), frame, test=test)


def remedies(frame, **settings):
    """The refusal, and the table under each setting that it offers."""
    with pytest.raises(BadInput) as refusal:
        load(frame, **settings)
    offered = re.findall(r"--set ('[^']*'|[^\s)]+)", message := str(refusal.value))
    given = [assignment(shlex.split(text)[0])["data"] for text in offered]
    return message, [load(frame, **settings | each) for each in given]


def test_no_check_fires_on_clean_tables():
    assert {seed: found for seed in range(300) if (found := alarms(load(clean_table(seed))))} == {}


@pytest.mark.skipif(not SHARED.is_dir(), reason="the public data sets are absent")
@pytest.mark.parametrize(
    ("name", "target"),
    [
        ("prostate.data", "lpsa"),
        ("Hitters.csv", "Salary"),
        ("longley.csv", "y"),
        ("eyedata.csv", "y"),
        ("colon.csv", "last"),
        ("winequality-red.csv", "quality"),
        ("Auto.csv", "mpg"),
        ("ENB2012_data.xlsx", "Y1"),
    ],
)
def test_no_check_fires_on_public_tables(name, target):
    table = load_table(TableData(path=str(SHARED / name), target=target), linear=True)
    assert (table.groups, table.times, table.description.cautions) == (None, None, [])


@pytest.mark.parametrize(
    ("draw", "codes"),
    [
        (lambda rng: rng.normal(size=ROWS), [-999]),
        (lambda rng: rng.normal(size=ROWS), [-99.9, 9999]),
        (lambda rng: rng.normal(3000, 500, ROWS), [9999]),
        (lambda rng: rng.lognormal(5, 1, ROWS), [-200]),
        (lambda rng: rng.integers(1, 6, ROWS), [97, 98, 99]),
        (lambda rng: rng.integers(1, 6, ROWS), [-9]),
        (lambda rng: rng.integers(2, size=ROWS), [-999]),
        (lambda rng: rng.integers(18, 90, ROWS), [999]),
        (lambda rng: rng.normal(1013, 8, ROWS), [-1]),
        (lambda rng: rng.normal(20, 5, ROWS), [5000]),
        (lambda rng: rng.normal(20, 5, ROWS), [1e30]),
    ],
)
@pytest.mark.parametrize("column", ["b", "y"])
def test_a_code_for_missing_stops_the_study_and_both_remedies_work(frame, rng, draw, codes, column):
    frame[column] = np.concatenate([np.repeat(codes, 6), draw(rng)])[:ROWS].astype(float)
    message, (as_missing, as_real) = remedies(frame)
    assert all(f"{code:g} (6 cells, in '{column}')" in message for code in codes)
    assert len(as_missing.features.dropna()) == ROWS - 6 * len(codes)
    assert len(as_real.features.dropna()) == ROWS


def test_a_code_is_removed_only_from_the_columns_where_it_is_one(frame, rng):
    frame["years"] = [99] * 8 + list(rng.integers(6, 18, ROWS - 8))
    frame["weight"] = np.arange(ROWS) % 70 + 50
    frame["c"] = ["n.d.", *frame.c[1:]]
    _, (table, _) = remedies(frame, missing="n.d.")
    assert table.features.isna().sum().to_dict() == {
        "a": 0,
        "b": 0,
        "c": 1,
        "years": 8,
        "weight": 0,
    }


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("patient_id", "{}"),
        ("subject", "{}"),
        ("subject#", "{}"),
        ("Subject", "S{}"),
        ("CustomerID", "C-{}"),
        ("contact", "user{}@example.org"),
    ],
)
def test_an_identifier_that_repeats_is_the_group(frame, rng, name, form):
    people = rng.integers(100, 130, ROWS)
    frame[name] = [form.format(person) for person in people]
    unnamed = frame[:5].drop(columns=name) + 1
    for table in (load(frame), load(frame, drop=name), load(frame, unnamed)):
        assert table.groups[:ROWS].tolist() == load(frame, group=name).groups.tolist()
        assert name not in table.features
        assert form.format(people[0]) not in table.description.model_dump_json()
    assert load(frame, independent=True).groups is None
    assert load(frame, categorical=name).groups is None


def test_rows_without_an_identifier_are_kept_each_on_its_own(frame):
    groups = load(frame.assign(id=[None] * 10 + [at // 5 for at in range(ROWS - 10)])).groups
    assert sorted(np.bincount(groups)) == [1] * 10 + [5] * 38


def test_other_text_is_the_group_only_if_its_rows_are_alike(frame, rng):
    frame["source"] = [f"take {at // 4}x" for at in range(ROWS)]
    assert load(frame).groups is None
    frame[list("abc")] += 3 * rng.normal(size=(ROWS // 4, 3)).repeat(4, axis=0)
    assert load(frame).groups.max() == ROWS // 4 - 1


def test_of_nested_identifiers_the_outer_one_is_the_group_and_crossed_ones_stop(frame, rng):
    rows = np.arange(ROWS)
    assert load(frame.assign(visit_id=rows // 2, patient_id=rows // 10)).groups.max() == 19
    frame = frame.assign(user_id=rows // 10, item_id=rows % 10)
    frame["a"] += 3 * rng.normal(size=20)[frame.user_id]
    frame["b"] += 3 * rng.normal(size=20)[frame.user_id]
    assert load(frame).groups.max() == 19
    frame["y"] += 5 * rng.normal(size=10)[frame.item_id]
    _, (items, users, neither) = remedies(frame)
    assert (items.groups.max(), users.groups.max(), neither.groups) == (9, 19, None)


@pytest.mark.parametrize("coarse", [False, True])
def test_oversampled_rows_share_a_group(frame, rng, coarse):
    if coarse:
        frame = pd.DataFrame(rng.integers(5, size=(ROWS, 8))).assign(y=frame.y)
    frame["y"] = frame.y > frame.y.quantile(0.85)
    frame = pd.concat([frame, frame[frame.y].sample(140, replace=True, random_state=0)])
    assert load(frame).groups.tolist() == pd.factorize(frame.index)[0].tolist()
    assert load(frame, independent=True).groups is None


def test_passengers_who_merely_agree_are_no_copies(rng):
    deck = rng.choice(3, 900, p=[0.25, 0.2, 0.55])
    fares = np.where(rng.random(900) < 0.6, 8, rng.lognormal(2.3, 0.4, 900).round(2)) * (3 - deck)
    age = np.where(rng.random(900) < 0.2, np.nan, rng.gamma(5, 6, 900).round())
    male = rng.random(900) < 0.65
    frame = pd.DataFrame({"deck": deck, "fare": fares, "age": age, "male": male})
    frame["y"] = rng.random(900) < np.where(male, 0.2, 0.75)
    assert frame.duplicated().sum() > 100
    assert load(frame).groups is None


def test_a_few_copies_in_a_long_table_matter_only_to_a_model_that_can_learn_them(rng):
    frame = pd.DataFrame(rng.normal(size=(2000, 4)), columns=list("abcy"))
    frame = pd.concat([frame, frame[:100]])
    assert load_table(TableData(target="y"), frame, linear=True).groups is None
    assert load_table(TableData(target="y"), frame, linear=False).groups.max() == 1999


@pytest.mark.parametrize(
    ("name", "dates"),
    [
        ("when", DAYS),
        *(("when", DAYS.strftime(f)) for f in ("%d/%m/%Y", "%m/%d/%y", "%d-%b-%y", "%B %d, %Y")),
        ("week", [f"{2020 + at // 50}-W{at % 50 + 1}" for at in range(ROWS)]),
        ("when", pd.period_range("1990", periods=ROWS, freq="M").astype(str)),
        ("when", pd.period_range("1970", periods=ROWS, freq="M").strftime("%b %Y")),
        ("when", pd.period_range("1970", periods=ROWS, freq="Q").astype(str)),
        ("date", DAYS.strftime("%Y%m%d").astype(int)),
        ("year", np.arange(1800, 1800 + ROWS)),
    ],
)
def test_a_target_that_follows_its_dates_is_scored_forward(frame, rng, name, dates):
    frame[name] = dates
    assert load(frame).times is None
    frame = frame.assign(y=frame.y.cumsum()).sample(frac=1, random_state=0)
    assert load(frame).times.tolist() == frame.index.tolist()
    assert load(frame.assign(y=frame.y > frame.y.median())).times.tolist() == frame.index.tolist()
    assert load(frame, independent=True).times is None


def test_a_panel_needs_a_choice_between_its_groups_and_its_dates(frame):
    days = np.arange(ROWS) // 5
    frame = frame.assign(store_id=np.arange(ROWS) % 5, day=DAYS[days], y=frame.y + days)
    _, (grouped, forward) = remedies(frame)
    assert (grouped.groups.max(), forward.times.max()) == (4, 39)


@pytest.mark.parametrize(
    ("formula", "columns"),
    [
        (lambda f: f.a - 2 * f.c, "'a' and 'c'"),
        (lambda f: (f.a + f.b + f.c).round(2), "'a', 'b' and 'c'"),
        (lambda f: (f.price * f.units).round(2), "'price' and 'units'"),
        (lambda f: f.b * f.c, "'b' and 'c'"),
        (lambda f: f.b + f.c + (f.index == 30), "'b' and 'c'"),
        (lambda f: np.log(f.price), "'price'"),
        (lambda f: f.units + 3 * (f.kind == "u"), "'units' and 'kind'"),
    ],
)
@pytest.mark.parametrize("others", [0, 300])
def test_a_target_that_is_a_formula_is_named_with_its_columns(frame, rng, formula, columns, others):
    frame["price"], frame["units"] = rng.uniform(5, 50, ROWS).round(2), rng.integers(1, 9, ROWS)
    frame["kind"] = rng.choice(list("uvw"), ROWS)
    frame = frame.assign(y=formula(frame)).join(pd.DataFrame(rng.normal(size=(ROWS, others))))
    for table in (frame, frame.assign(a=frame.a.mask(frame.index < 20))):
        [caution] = load(table).description.cautions
        assert f"computed from {columns}," in caution


def test_a_strong_feature_is_no_leak(frame, rng):
    frame["a"] = frame.a.round(2)
    frame["y"] = (1000 * frame.a + rng.normal(size=ROWS)).round(2)
    assert not load(frame).description.cautions


@pytest.mark.parametrize(
    "column",
    [
        lambda f: f.y,
        lambda f: np.where(f.y > 0, "paid", np.where(f.a > 0, "late", "lost")),
        lambda f: f.b.where(f.y > 0),
    ],
)
def test_a_column_that_decides_the_class_is_named(frame, column):
    [caution] = load(frame.assign(told=column(frame), y=frame.y > 0)).description.cautions
    assert "'told' decides the class" in caution


@pytest.mark.parametrize(("column", "cell"), [("a", 9999), ("a", -60), ("b", 1e6), ("y", 400)])
def test_an_extreme_cell_is_named_by_row_and_column(frame, tmp_path, column, cell):
    frame.loc[41, column] = cell
    frame.loc[3, "y"] = np.nan
    (tmp_path / "t.csv").write_text("Title\n\n" + frame.to_csv(index=False))
    [caution] = load(None, path=str(tmp_path / "t.csv")).description.cautions
    assert f"column '{column}' in row 42 (line 45) of 't.csv'." in caution


def test_a_far_cell_that_the_model_fits_is_not_named(frame):
    frame.loc[41, ["a", "y"]] = 40, 80
    assert not load(frame).description.cautions
