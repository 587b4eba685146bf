"""The report, for a colleague who did not run the study, and who may read it on a phone."""

import re
import warnings

import numpy as np
import pandas as pd
import pytest

from study.report.blocks import Fold, Paragraph, TableBlock, Terms
from study.report.figures.axes import fit
from study.report.figures.charts import Dots, Scale
from study.report.figures.drawing import draw
from study.report.files import write_report
from study.report.findings.verdict import sentences, verdict
from study.report.page import compose
from study.report.plain import verdict_lines
from study.report.rendering import to_markdown
from study.report.sections import settings
from study.report.wording import number, signed
from tests.browser import PHONE, new_page
from tests.studies import unstored


@pytest.fixture(scope="module")
def table():
    """The strongest column has the smallest coefficient, and a name in Japanese."""
    x = np.random.default_rng(0).normal(size=(100, 4))
    frame = pd.DataFrame(x[:, :3] * [1000, 1, 1], columns=["年齢", "b", "c"])
    small = {"search.trials": 8, "search.round_size": 8, "confirm.replicates": 5}
    return unstored(None, small, data=frame.assign(y=x @ [-5, 2, 0, 1]), target="y")


def section(record, title):
    return next(each for each in compose(record).sections if each.title == title).blocks


def first_table(record, title):
    return next(block for block in section(record, title) if isinstance(block, TableBlock))


def test_the_answer_says_which_arm_finds_the_true_weights(miniature):
    record = miniature("sparse").model_copy(deep=True)
    for name, words in (("l1", "The L1 penalty"), ("elastic_net", "The elastic net")):
        for arm in record.main.arms.values():
            if arm.path:
                arm.path.at_winner.precision = 0.1
        found = record.main.arms[name].path.at_winner
        found.precision = found.recall = 1
        assert sentences(record)[1].startswith(f"{words} is best at finding the 5 true weights")
        assert f"keeps {number(found.nonzeros)} of the 200" in sentences(record)[1]


def test_a_term_is_explained_once_and_right_after_its_first_use(table):
    blocks = [block for each in compose(table).sections for block in each.blocks]
    first = next(block for block in blocks if not isinstance(block, Paragraph))
    meanings = dict(first.entries)
    assert {
        "λ",
        "The loss",
        "Test figures",
        "The root mean squared error (RMSE)",
    } <= meanings.keys()
    assert "ridge" in meanings["Weight decay (L2)"] and "lasso" in meanings["The L1 penalty"]
    names = [name for block in blocks if isinstance(block, Terms) for name, _ in block.entries]
    assert len(names) == len(set(names))
    assert "The gap" in names and "Dropout" not in names


def test_the_coefficients_are_on_the_page_and_the_paths_agree(table):
    arm = table.main.arms[table.main.recommended]
    fitted = {each.feature: each for each in arm.coefficients}
    rows = first_table(table, "Which columns matter").cells
    assert [row[0].text for row in rows[:2]] == ["年齢", "b"]
    assert rows[0][1].text == signed(fitted["年齢"].weight)
    assert fitted["年齢"].standardized == pytest.approx(-5, abs=0.7)
    for own in filter(lambda each: each.path, table.main.arms.values()):
        effects = [each.standardized for each in own.coefficients[1:]]
        assert own.path.at_winner.weights == pytest.approx(effects, abs=1e-4)


def test_a_name_that_the_font_lacks_is_spelled_out_in_the_caption(table):
    (chart,) = (each for each in compose(table).charts if each.name == "paths")
    assert "[1] is 年齢" in chart.caption and "[1] (see caption)" in chart.texts
    with warnings.catch_warnings(action="error"):  # matplotlib warns of each box that it draws
        draw(chart)


def test_no_row_repeats_an_arm_and_no_count_of_rows_contradicts_another(table):
    (fold,) = (b for b in section(table, "Beside simple references") if isinstance(b, Fold))
    assert [row[0].text for row in fold.blocks[0].cells] == ["Predicting the mean"]
    page = to_markdown(compose(table))
    assert "from 80 rows of the 100" in page
    assert set(re.findall(r"(\d+)\W+training rows", page)) == {"80"}
    assert "Gap" not in first_table(table, "Capacity and the gap").head


def test_only_settings_that_played_a_part_are_listed(table, miniature):
    exact, trained = (dict(settings.rows(record)) for record in (table, miniature("weight_decay")))
    assert {key for key in exact if key.startswith(("model.", "training."))} == {
        "model.kind",
        "training.optimizer",
        "training.decay_bias",
    }
    assert {"model.init_std", "training.epochs", "training.momentum"} <= trained.keys()
    assert not {"model.widths", "training.betas"} & trained.keys()


@pytest.mark.parametrize("winner", [1e-30, 0, -1])
def test_a_winner_is_on_its_axis(winner):
    axis = fit(Scale(log=True, floor=0.1), [winner, 1, 100], winners=[winner])
    assert axis.low < axis([winner])[0] < axis.high


def test_no_arm_is_off_the_scale_of_the_comparison(miniature):
    record = miniature("weight_decay")
    (chart,) = (each for each in compose(record).charts if each.name == "comparison")
    dots = {m.x[0] for m in chart.panels[0].marks if isinstance(m, Dots) and m.style == "dot"}
    assert dots == {arm.score.test_loss.mean for arm in record.main.arms.values()}


def test_the_terminal_gives_the_whole_verdict_in_short_lines(miniature):
    record = miniature("sparse")
    lines = list(verdict_lines(record, 70))
    assert max(map(len, lines)) <= 70
    assert not any(line.endswith("=") or line.startswith("  =") for line in lines)
    assert " ".join(lines).split() == verdict(record).split()


def test_a_phone_shows_every_cell_and_narrow_figures(table, tmp_path):
    write_report(table, tmp_path)
    with new_page(PHONE) as page:
        page.goto((tmp_path / "report.html").as_uri())
        answer = page.locator("section").first
        for heading in ("Test loss", "Verdict"):
            assert answer.get_by_role("columnheader", name=heading, exact=True).is_visible()
        ends = "all => all.map(each => each.getBoundingClientRect().right)"
        assert max(page.locator("th, td, img").evaluate_all(ends)) <= PHONE["width"]
        widths = page.locator("img:visible").evaluate_all(
            "all => Promise.all(all.map(i => i.decode().then(() => i.width / i.naturalWidth)))"
        )
    assert min(widths) * 8 * 170 / 72 >= 11  # pixels of the smallest text: 8 points at 170 dpi
