import csv
import io
import json
import re
import subprocess
import sys
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt
from PIL import Image

from study.records import FORMAT, Record
from study.report.figures.charts import Chart, Dots, Line, Panel, Scale
from study.report.figures.drawing import draw
from study.report.files import write_report
from study.report.spreadsheets import spreadsheets
from study.report.summary import summary
from tests.studies import TINY, unstored

NAMES = ["<script>alert(1)</script>", r"$\x$", "=1+1", "a|b", "_u"]
LABELS = ["-1", "<b>", "=2"]


class Reader(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.sources, self.texts = set(), [], []
        self.feed(page)

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.sources += [value for key, value in attrs if key in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data.strip())


def rows(record, name):
    return list(csv.DictReader(spreadsheets(record)[name].splitlines()))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.fixture(scope="module")
def written(miniature, tmp_path_factory):
    write_report(miniature("weight_decay"), folder := tmp_path_factory.mktemp("report"))
    return contents(folder)


def test_the_page_is_one_file_and_markdown_links_to_every_figure(written):
    page = Reader(written["report.html"].decode())
    figures = {name for name in written if name.endswith(".png")}
    assert set(written) - figures == {"report.html", "report.md", "summary.json", "trials.csv"}
    assert not page.tags & {"script", "link", "iframe"}
    assert [source[:22] for source in page.sources] == ["data:image/png;base64,"] * len(figures)
    assert set(re.findall(r"\]\((.+\.png)\)", written["report.md"].decode())) == figures


def test_a_stored_record_gives_the_same_bytes_anywhere(miniature, written, tmp_path):
    stored = Record.model_validate_json(miniature("weight_decay").model_dump_json())
    with matplotlib.rc_context({"font.size": 30, "lines.linewidth": 9}):
        before = dict(matplotlib.rcParams)
        write_report(stored, tmp_path)
        assert dict(matplotlib.rcParams) == before
    assert contents(tmp_path) == written


def test_the_summary_holds_the_confirmed_figures(miniature, written):
    record, content = miniature("weight_decay"), json.loads(written["summary.json"])
    none, l2 = content["arms"]["none"], content["arms"]["l2"]
    assert (content["format"], content["run_id"]) == (FORMAT, record.run_id)
    assert none["params"]["lambda"] == 0
    assert not none.keys() & {"verdict", "test_loss_change", "gap_change"}
    assert l2["test_loss"] == record.main.arms["l2"].score.test_loss.model_dump()
    for key in ("test_loss", "gap"):
        assert l2[f"{key}_change"]["mean"] == pytest.approx(l2[key]["mean"] - none[key]["mean"])
    assert l2["verdict"] == "helps"
    assert {"mean_predictor", "zero_init", "exact_ridge"} <= content["references"].keys()


def test_the_summary_is_strict_json(miniature):
    record = miniature("weight_decay").model_copy(deep=True)
    record.main.arms["l2"].score.quality["r2"] = float("nan")
    assert (
        json.loads(json.dumps(summary(record), allow_nan=False))["arms"]["l2"]["quality"]["r2"]
        is None
    )


def test_trials_keep_their_columns_and_their_precision(miniature):
    record = miniature("sparse")
    table = rows(record, "trials.csv")
    assert ",".join(table[0]).startswith(
        "arm,trial,state,lambda,lr,train_loss,val_loss,gap,weight_norm,l1_ratio,k,"
    )
    trials = [trial for arm in record.main.arms.values() for trial in arm.trials]
    for row, trial in zip(table, trials, strict=True):
        assert (row["arm"], int(row["trial"]), row["state"]) == (
            trial.arm,
            trial.number,
            trial.state,
        )
        assert float(row["lr"]) == trial.setting["lr"]
        assert (float(row["gap"]) if row["gap"] else None) == trial.gap
        assert row["k"].isdecimal() == (row["lambda"] == "") == (trial.arm == "l0")
        assert (row["lambda"] == "0") == (trial.arm == "none")


def test_a_sweep_has_a_row_for_each_value_and_arm(miniature):
    record = miniature("more_data")
    table = rows(record, "sweep.csv")
    expected = [
        (str(case.value), name, arm.score.test_loss.mean)
        for case in record.comparisons
        for name, arm in case.arms.items()
    ]
    assert [(row["value"], row["arm"], float(row["test_loss"])) for row in table] == expected
    assert {row["value"] for row in rows(record, "trials.csv")} == {row["value"] for row in table}


def test_one_arm_on_one_replicate_has_no_change_and_no_interval(tmp_path):
    pinned = {"search.ranges.lambda": 3, "search.ranges.lr": 0.003, "search.arms": "l2"}
    alone = {"search.control": False, "confirm.replicates": 1}
    write_report(unstored("weight_decay", TINY | pinned | alone), tmp_path)
    (arm,) = json.loads((tmp_path / "summary.json").read_text())["arms"].values()
    assert not arm.keys() & {"verdict", "test_loss_change", "gap_change"}
    assert (arm["test_loss"]["low"], arm["test_loss"]["high"]) == (None, None)
    assert not re.search("helps|hurts|95%", (tmp_path / "report.md").read_text("utf-8"))


def test_users_text_stays_text(tmp_path):
    x = np.random.default_rng(0).normal(size=(60, len(NAMES)))
    table = pd.DataFrame(x, columns=NAMES).assign(y=np.array(LABELS)[x[:, :3].argmax(1)])
    table.to_csv(tmp_path / "rows.csv", index=False)
    data = {
        "data.path": str(tmp_path / "rows.csv"),
        "data.target": "y",
        "data.task": "classification",
    }
    small = {"search.trials": 4, "search.round_size": 4, "confirm.replicates": 5}
    record = unstored(None, data | small | {"question": "<i>Why</i> *not*?"})
    write_report(record, tmp_path)

    html, markdown = ((tmp_path / f"report.{kind}").read_text("utf-8") for kind in ("html", "md"))
    assert str(tmp_path) not in html
    for page in Reader(html), Reader(MarkdownIt("commonmark").enable("table").render(markdown)):
        assert not page.tags & {"script", "b", "i"}
        assert {*NAMES, "<i>Why</i> *not*?"} <= set(page.texts)
    coefficients = rows(record, "coefficients.csv")
    assert list(coefficients[0]) == ["arm", "feature", "weight", "class"]
    assert {row["feature"] for row in coefficients} == {*NAMES, "'=1+1", "(intercept)"} - {"=1+1"}
    assert {row["class"] for row in coefficients} == {"-1", "<b>", "'=2"}
    assert min(float(row["weight"]) for row in coefficients) < 0


@pytest.mark.parametrize("losses", [[-5, -1], [0, 0], [0, 1], [3, 3], [None, None], [1e-40, 1e30]])
def test_any_losses_can_be_drawn_on_a_log_scale(losses):
    panel = Panel("", Scale(), Scale(log=True), [Line([1, 2], losses, "black", r"$\x$")])
    assert draw(Chart("losses", "", [panel], height=0.5)).startswith(b"\x89PNG")


def where(panel, channel):
    """The rows and the columns of the picture's pure red (0), green (1) or blue (2) pixels."""
    picture = Image.open(io.BytesIO(draw(Chart("chart", "", [panel])))).convert("RGB")
    return np.nonzero(np.abs(np.asarray(picture) - 255 * np.eye(3)[channel]).max(-1) < 20)


def test_marks_are_drawn_at_their_values():
    places = {"#f00": (0, 1), "#0f0": (1, 100), "#00f": (4, 1000)}
    marks = [Dots([x], [y], colour) for colour, (x, y) in places.items()]
    panel = Panel("", Scale(), Scale(log=True), marks)
    red, green, blue = (np.mean(where(panel, channel), 1) for channel in range(3))
    assert red[0] > blue[0] and red[1] < blue[1]
    assert (green - red) / (blue - red) == pytest.approx([2 / 3, 1 / 4], abs=0.01)


def test_a_line_breaks_at_a_missing_value_and_stays_inside_its_panel():
    broken = Line([0, 1, 2, 3, 4], [1, 1, None, 1, 1], "#f00")
    falling = Line([0, 4], [100, 1e-30], "#00f")
    panel = Panel("", Scale(), Scale(log=True, floor=0.9), [broken, falling])
    (level, columns), (rows, _) = where(panel, 0), where(panel, 2)
    assert np.diff(np.unique(columns)).max() == pytest.approx(np.ptp(columns) / 2, rel=0.02)
    assert level.max() < rows.max() < level.max() + 30


def test_drawing_a_report_does_not_import_matplotlibs_slow_figures():
    code = "import sys, study.report.files, study.report.figures.loss_plot; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"matplotlib.figure", "torch", "mlflow", "pandas"} & set(loaded.stdout.split())


def test_the_verdict_and_the_summary_need_no_plotting():
    code = "import sys, study.report.findings.verdict, study.report.summary; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"matplotlib", "torch", "mlflow", "pandas", "scipy"} & set(loaded.stdout.split())
