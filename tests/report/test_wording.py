import pytest
from markdown_it import MarkdownIt

from study.records import Estimate
from study.report.wording import as_markdown, interval, listing, number, percent, relative, setting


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
