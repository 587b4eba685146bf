import pytest
from markdown_it import MarkdownIt

from study.records import Estimate
from study.records.measure import Measure
from study.report.findings.effects import contrast
from study.report.wording import (
    as_markdown,
    distinct_numbers,
    interval,
    listing,
    movement,
    number,
    percent,
    relative,
    setting,
    shortened,
    signed_mean,
    span,
)
from study.tasks.metrics import ACCURACY


@pytest.mark.parametrize(
    ("value", "text"),
    [
        (None, "–"),
        (0, "0"),
        (-0.0, "0"),
        (3, "3"),
        (0.011349, "0.0113"),
        (-90.24, "−90.2"),
        (999.7, "1,000"),
        (8_912, "8,910"),
        (1.234e-7, "1.23e-7"),
        (2e10, "2e10"),
    ],
)
def test_a_number_has_three_significant_digits(value, text):
    assert number(value) == text


def test_an_interval_is_left_out_where_there_is_none():
    assert interval(Estimate(mean=1, low=-0.5, high=2.5)) == "1 (−0.5 to 2.5)"
    assert interval(Estimate(mean=1, low=None, high=None)) == "1"


def test_changes_that_cancel_are_written_as_zero():
    assert signed_mean(Estimate(mean=-7e-18, low=-0.03, high=0.03)) == "0"
    assert signed_mean(Estimate(mean=7e-18, low=1e-18, high=9e-18)) == "+7e-18"


def test_no_range_runs_from_a_number_to_itself():
    assert (span(1, 2), span(1.021, 1.022)) == ("1 to 2", "1.02")
    assert movement(2, 1) == "falls from 2 to 1"
    assert movement(1, 2) == "rises from 1 to 2"
    assert movement(1.022, 1.021) == "stays at 1.02"
    assert interval(Estimate(mean=1.021, low=1.0195, high=1.022)) == "1.02 (± 0.0015)"


@pytest.mark.parametrize(
    ("measure", "after", "before", "text"),
    [
        (Measure(), 1.016, 1.024, "0.8% lower than before (1.016 against 1.024)"),
        (Measure(), 62_310, 62_340, "0.05% lower than before (62,310 against 62,340)"),
        (Measure(), 1.02, 1.02 + 1e-12, "the same as before (1.02)"),
        (Measure(has_zero=False), -3.001, -3.002, "−3.001, against −3.002 before"),
        (Measure(ACCURACY), 0.05, 0.05, "the same as before (0.9500)"),
        (Measure(ACCURACY), 0.05001, 0.05003, "0.94999, against 0.94997 before"),
    ],
)
def test_no_number_is_held_against_itself(measure, after, before, text):
    assert contrast(measure, after, before, "before") == text


def test_labels_that_differ_look_different():
    assert distinct_numbers([1000.5, 1001, 1001.5]) == ["1,000", "1,001", "1,002"]
    assert distinct_numbers([1 / 3, 1 / 3]) == ["0.333", "0.333"]
    names = ["a" * 20 + middle + "b" * 20 for middle in "xy"]
    assert shortened(names[:1]) == ["a" * 11 + "…" + "b" * 12]
    assert shortened(names) == names


def test_a_setting_names_the_strength_first_and_counts_in_full():
    assert setting({"lr": 0.003, "lambda": 3}) == "λ = 3, lr = 0.003"
    assert setting({"k": 1234.0}) == "k = 1,234"


def test_a_share_is_not_rounded_to_all_or_none():
    shares = (0, 0.00001, 0.004, 0.07, 0.996, 0.99999, 1)
    texts = ["0%", "under 0.01%", "0.4%", "7%", "99.6%", "over 99.99%", "100%"]
    assert [percent(share) for share in shares] == texts


def test_losses_are_compared_by_ratio_only_if_positive():
    assert relative(0.93, 1) == "7% lower"
    assert relative(90.2, 0.0113) == "8,000 times higher"
    assert relative(-3, -1) == "2 lower"


def test_a_long_list_is_cut():
    assert [listing("abc"[:n]) for n in range(4)] == ["", "a", "a and b", "a, b and c"]
    assert listing("abcde", limit=2) == "a, b and 3 more"


@pytest.mark.parametrize(
    "text",
    [
        *("<script>alert(1)</script>", "$x$", "=1+1", "a|b", "*a* _b_ `c` ~~d~~", "[a](b)"),
        *("# a", "- a", "1. a", "> a", "a\\", "&amp;", "snake_case", "__init__", "---"),
    ],
)
def test_markdown_shows_text_as_it_is(text):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    escaped = as_markdown(text)
    for document in (escaped, f"| {escaped} |\n|---|"):
        (inline,) = (token for token in parser.parse(document) if token.type == "inline")
        assert [(child.type, child.content) for child in inline.children] == [("text", text)]
