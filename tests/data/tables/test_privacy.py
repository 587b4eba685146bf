"""Columns that identify people, and values that only a row or two hold."""

import numpy as np
import pandas as pd
import pytest

import study
from study.config.data import TableData
from study.data.tables.table import load_table
from tests.studies import TINY

ROWS = 120
BASE = pd.DataFrame(np.random.default_rng(0).normal(size=(ROWS, 2)), columns=["x", "y"])


def features(name, cells, rows=ROWS, validation=None, **settings):
    frame = BASE[:rows].assign(**{name: [cells[at % len(cells)] for at in range(rows)]})
    return load_table(TableData(target="y", **settings), frame, validation).features


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("c", "user{}@example.org"),
        ("c", "Help desk <desk{}@example.org>"),
        ("c", "(555) 010-000{}"),
        ("c", "555.010.000{}"),
        ("c", "+44 20 7946 000{}"),
        ("c", "+44207946000{}"),
        ("c", "020 7946 000{}"),
        ("c", "0207946000{}"),
        ("c", "000-12-345{}"),
        ("c", "192.0.2.{}"),
        ("c", "1{} Example Street"),
        ("Home phone", "555010000{}"),
    ],
)
def test_contact_details_are_no_feature_however_often_they_recur(name, form):
    cells = [form.format(at) for at in range(6)]
    assert name not in features(name, cells)
    assert name in features(name, cells, categorical=name)


def test_many_levels_of_a_few_rows_each_are_no_feature():
    assert "c" not in features("c", [f"P{at}" for at in range(24)])


@pytest.mark.parametrize(
    ("name", "cells", "rows"),
    [
        ("c", list("abcd"), 12),
        ("c", [f"month {chr(65 + at)}" for at in range(12)], 36),
        ("c", ["usual"] * 70 + [f"make {chr(65 + at)}" for at in range(16)] * 3, 118),
        ("c", ["low", "10000-20000", "20000-30000", "high", "none", "other"], ROWS),
        ("c", ["2 lane road", "track"], ROWS),
        ("phone", [0, 1], ROWS),
        ("address", ["urban", "rural"], ROWS),
        ("sales", [5550100001, 5550100007], ROWS),
        ("flag", [1] + [0] * ROWS, ROWS),
        ("bonus", [7.5, 8.5, 9.5] + [0] * ROWS, ROWS),
    ],
)
def test_ordinary_columns_are_kept_whole(name, cells, rows):
    assert features(name, cells, rows)[name].notna().all()


@pytest.mark.parametrize("rest", [[None], [0], [40], [0.3, 0.1 + 0.2]])
@pytest.mark.parametrize("few", [[918273], [918273, 5.5]])
def test_a_number_that_the_mean_would_reveal_is_no_feature(few, rest):
    assert "c" not in features("c", few + rest * ROWS)


def test_rare_levels_are_pooled_unless_the_column_is_declared():
    cells = ["once", "twice", "twice", *["a", "b"] * ROWS]
    assert list(features("c", cells)["c"].cat.categories) == ["(other)", "a", "b"]
    assert features("c", cells, categorical="c")["c"][0] == "once"
    assert "c" not in features("c", ["once", *["a"] * ROWS])


def test_validation_rows_count_since_the_logged_model_is_fitted_on_them():
    assert "c" not in features("c", [0], validation=BASE[:1].assign(c=918273))
    assert "once" not in {*features("c", ["a", "b"], validation=BASE[:1].assign(c="once"))["c"]}


def test_nothing_private_is_written_anywhere(here, capsys):
    BASE.assign(
        contact=[f"person{at % 40}@example.org" for at in range(ROWS)],
        ward=["isolation", *["east", "west", "north"] * ROWS][:ROWS],
        salary=[918273.0, *[None] * (ROWS - 1)],
    ).to_csv(here.parent / "visits.csv", index=False)
    secrets = {"pyproject.toml": "index = 'https://me:t0ken@example.org'", "uv.lock": "t0ken"}
    for name, text in secrets.items():
        (here / name).write_text(text)
    study.run(data=here.parent / "visits.csv", target="y", set=TINY, trials=4, workers=1)
    files = [path for path in here.rglob("*") if path.is_file()]
    written = b"".join(path.read_bytes() for path in files if path.name not in secrets)
    written += "".join(capsys.readouterr()).encode()
    assert b"ward=east" in written
    for secret in (b"example.org", b"isolation", b"918273", b"t0ken"):
        assert secret not in written
    assert sum(path.name in secrets for path in files) == len(secrets)
