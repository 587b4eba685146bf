"""The encoder against values worked out by hand and against scikit-learn."""

import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from study.data.tables import encoding
from study.data.tables.encoding import Cells, Encoder, number


def fitted(features, **options):
    encoder, encoded = Encoder.fit_transform(features, **options)
    np.testing.assert_array_equal(encoded, encoder.transform(features))
    return encoder


@pytest.fixture
def features():
    return pd.DataFrame(
        {
            "age": [1.0, 3.0, 1.0, 3.0],
            "member": pd.Categorical(["False", "True", "True", "False"]),
            "zone": pd.Categorical(["1", "2", "10", "1"], categories=["1", "10", "2", "held out"]),
        }
    )


def test_two_levels_give_one_indicator_and_more_give_one_each(features):
    encoder = fitted(features)
    assert encoder.names == ["age", "member=True", "zone=1", "zone=10", "zone=2"]
    assert encoder.sources == ["age", "member", "zone", "zone", "zone"]
    root = np.sqrt(3)
    np.testing.assert_allclose(encoder.transform(features)[1], [1, 1, -1, -1 / root, root])
    np.testing.assert_allclose(encoder.mean, [2, 0.5, 0.5, 0.25, 0.25])


def test_a_level_of_other_rows_is_not_learned(features):
    assert "held out" not in fitted(features).to_json()


def test_matches_scikit_learn_on_new_rows():
    rng = np.random.default_rng(0)
    values = rng.normal(50, 7, size=(60, 5))
    values[rng.random(values.shape) < 0.2] = np.nan
    frame = pd.DataFrame(values, columns=list("abcde"))
    expected = make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()).fit(values[:40])
    encoded = fitted(frame[:40]).transform(frame[40:])
    values_then_indicators = np.hstack([encoded[:, ::2], encoded[:, 1::2]])
    np.testing.assert_allclose(values_then_indicators, expected.transform(values[40:]), atol=1e-13)


def test_missing_is_a_level_and_a_tick_box_keeps_its_word():
    frame = pd.DataFrame({"tick": ["yes", None, None], "zone": ["a", "b", "NA"], "n": [1, None, 3]})
    expected = ["tick=yes", "zone=(missing)", "zone=a", "zone=b", "n", "n=(missing)"]
    assert fitted(frame).names == expected
    assert fitted(frame, indicators=False).names == ["tick=yes", "zone=b", "n"]


@pytest.mark.parametrize(
    ("values", "constant"),
    [
        ([0.3, 0.1 + 0.2], True),
        ([-3, -0.1 * 30 - 4e-16], True),
        ([0, 0.1 + 0.2 - 0.3], True),
        ([0.3, 0.30000001], True),
        ([1.6e-19, 3.2e-19], False),
        ([1e15, 1e15 + 1], False),
        (1 + np.arange(9) * 1e-9, False),
    ],
)
def test_a_column_that_varies_only_by_rounding_is_constant(values, constant):
    assert fitted(pd.DataFrame({"a": values})).constant.tolist() == [constant]


def test_constant_and_empty_columns_are_exactly_zero():
    encoder = fitted(pd.DataFrame({"a": [0.1] * 7, "b": np.nan, "c": pd.Categorical(["x"] * 7)}))
    assert encoder.scale.tolist() == [1, 1, 1, 1]
    rows = pd.DataFrame({"a": [0.1, 900], "b": [4, None], "c": ["x", "y"]})
    assert not encoder.transform(rows).any()


@pytest.mark.parametrize(
    "row",
    [
        {"zone": 2, "member": True, "age": 3, "extra": "x"},
        {"zone": 2.0, "member": "TRUE", "age": " 3.0 "},
        {"Zone ": "2", "member": 1, "age": "3e0"},
    ],
)
def test_raw_rows_encode_as_the_table_did(features, row):
    encoder = fitted(features)
    np.testing.assert_array_equal(
        encoder.transform(pd.DataFrame([row])), encoder.transform(features)[1:2]
    )


@pytest.mark.parametrize("cell", [None, np.nan, pd.NA, "", "?", "NA", -99, -99.0, "-99.0", "gone"])
def test_missing_values_take_the_mean_where_training_had_none(features, cell):
    encoder = fitted(features, missing=["-99", "gone"])
    assert not encoder.transform(pd.DataFrame([dict.fromkeys(features, cell)])).any()


def test_an_unseen_category_is_not_taken_for_the_baseline(features):
    row = pd.DataFrame([{"age": 3, "member": "maybe", "zone": 77}])
    assert fitted(features).transform(row).tolist() == [[1, 0, 0, 0, 0]]


@pytest.mark.parametrize(("age", "message"), [("old", "'age'.*'old'"), (np.inf, "'age'.*infinite")])
def test_a_bad_number_is_named(features, age, message):
    with pytest.raises(ValueError, match=message):
        fitted(features).transform(features.assign(age=age))


def test_an_absent_column_is_named(features):
    with pytest.raises(ValueError, match="no column 'zone'"):
        fitted(features).transform(features.drop(columns="zone"))


def test_transform_leaves_its_input_alone():
    frame = pd.DataFrame({"a": [1.0, np.nan, 3.0]})
    fitted(frame).transform(frame)
    np.testing.assert_array_equal(frame["a"], [1, np.nan, 3])


def test_the_file_alone_restores_an_encoder_exactly(features):
    encoder = fitted(features, decimal=",")
    restored = runpy.run_path(encoding.__file__)["Encoder"].from_json(encoder.to_json())
    rows = features.assign(age=["1,0", "3", "1", "3,00"])
    np.testing.assert_array_equal(restored.transform(rows), encoder.transform(features))
    with Path(encoding.__file__).open(encoding="utf-8") as source:
        assert not [line for line in source if line.startswith(("from study", "import study"))]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("1,234", 1234, 1.234),
        ("1.234", 1.234, 1234),
        ("0,123", None, 0.123),
        ("1,234.5", 1234.5, None),
        ("-1.234,5", None, -1234.5),
        ("1\N{NO-BREAK SPACE}234,5", None, 1234.5),
        ("−2", -2, -2),
        ("2024_01", None, None),
        ("01.02.2024", None, None),
    ],
)
def test_numbers_under_each_decimal_mark(text, point, comma):
    assert (number(text, "."), number(text, ",")) == (point, comma)


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.lists(st.floats(allow_nan=False), min_size=1), st.sampled_from(".,"), st.booleans())
def test_floats_survive_as_text_to_the_last_bit(values, decimal, with_word):
    texts = [repr(value).replace(".", decimal) for value in values] + ["word"] * with_word
    read, strays = Cells(decimal=decimal).numbers(pd.Series(texts))
    assert read[: len(values)].tolist() == values
    assert strays == ["word"] * with_word
