"""Follows each page of the manual as a reader would, with every study cut to a miniature.

`tests/run/test_examples.py` runs the loops of loops.md, and `tests/cli/test_project.py` tests
`mlflow run`.
"""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

from study.api import studies
from study.cli.commands import cli
from study.config import loading
from study.config.experiment import Experiment
from study.run.pipeline import run_untracked
from study.run.result import Result
from tests.fits import rows
from tests.studies import ROOT

TINY = {
    "search": {"trials": 2, "round_size": 2, "replicates": 1},
    "confirm": {"replicates": 2},
    "training": {"epochs": 3},
}
# A block, with the paragraph before it. That paragraph may say to "Put it in `FILE`".
BLOCK = re.compile(r"((?:^(?!```).+\n)*)\n```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
FILE = re.compile(r"Put [^`]* in `(\S+)`")
MY_MODELS = "from torch import nn\n\nbuild = lambda inputs, outputs: nn.Linear(inputs, outputs)\n"


class Unstored(Result):
    module = None  # it would be loaded from the store


def blocks(page):
    text = (ROOT / page).read_text("utf-8")
    found = BLOCK.findall(text)
    assert 2 * len(found) == text.count("```")
    return found


def commands(code):
    lines = (line for line in code.splitlines() if line.startswith("study "))
    return [shlex.split(line, comments=True)[1:] for line in lines]


def follow(page, scope):
    """Writes the page's files, loads its settings, and runs its code and its `study run`s."""
    for before, language, code in blocks(page):
        if named := FILE.search(before):
            Path(named[1]).write_text(code, "utf-8")
        elif language == "python":
            exec(code, scope)
        if language == "yaml":
            Path("block.yaml").write_text(code, "utf-8")
            loading.load("block.yaml")
        for arguments in commands(code) if language == "sh" else ():
            if arguments[0] == "run":
                cli.main(arguments, standalone_mode=False)


def classified(seed):
    x, y = rows(seed=seed)
    return TensorDataset(x.float(), y)


def net(drop=0.0):
    return nn.Sequential(nn.Linear(5, 8), nn.Dropout(drop), nn.Linear(8, 3))


@pytest.fixture(autouse=True)
def _no_further_trials(monkeypatch):
    """A search of two trials is always at an edge, and would keep extending its ranges."""
    monkeypatch.setattr("study.search.rounds.MOST_EXTENSIONS", 0)


@pytest.fixture
def results(tmp_path, monkeypatch):
    """The studies that have run. They have no store, which would take most of their time."""
    results = []

    def executed(experiment, resources, options):
        record = run_untracked(loading.overridden(experiment, TINY), resources)
        results.append(Unstored(record, tmp_path, ""))
        return results[-1]

    monkeypatch.setattr(studies, "execute_study", executed)
    monkeypatch.chdir(tmp_path)
    return results


@pytest.fixture
def assumed(results):
    """The files and the variables that the pages take the reader to have."""
    x, y = (part.numpy() for part in rows(classes=0))
    frame = pd.DataFrame({"area": x[:, 0], "age": x[:, 1], "price": y})
    frame = frame.assign(agent=np.resize(["a", "b"], len(y)), street=np.resize([*"xyz"], len(y)))
    frame.to_csv("houses.csv", index=False)
    frame.to_excel("houses.xlsx", index=False)
    Path("my_models.py").write_text(MY_MODELS)
    sets = {"train_set": classified(1), "validation_set": classified(2)}
    return {"frame": frame, "x": x, "y": y, "Net": net, "build": lambda: net(), **sets}


@pytest.mark.parametrize(
    ("page", "arms"),
    [
        ("README.md", ["l2 l1", "l2 dropout mixup l2+dropout"]),
        ("docs/models.md", ["l2 dropout", "l2", "l2 drop", "l2"]),
        ("docs/regularizers.md", ["l1 elastic_net"]),
        ("docs/settings.md", ["l2"]),
        ("docs/tables.md", ["l2 l1", "l2 l1"]),
    ],
)
def test_a_pages_studies_run(page, arms, assumed, results):
    follow(page, assumed)
    assert [" ".join(result.arms) for result in results] == [f"none {each}" for each in arms]


def test_the_studies_of_the_usage_page_run(assumed, results):
    (_, _, opening), *others = blocks("docs/usage.md")
    cli.main(commands(opening)[0], standalone_mode=False)
    exec(next(code for _, language, code in others if language == "python"), assumed)
    assert [len(result.arms) for result in results] == [5, 5, 3, 2]
    assert results[1].record.experiment.data.noise == 1


def test_the_tutorial_leads_to_two_reports_and_two_models(here, monkeypatch):
    executed, results = studies.execute_study, []

    def in_miniature(experiment, resources, options):
        small = loading.overridden(experiment, TINY)
        results.append(executed(small, resources, replace(options, workers=1)))
        return results[-1]

    monkeypatch.setattr(studies, "execute_study", in_miniature)
    # Drawing takes most of a small study's time, and the report's own tests cover it.
    monkeypatch.setattr("study.report.files.draw", lambda chart: b"")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/mlflow.db")
    follow("docs/tutorial.md", scope := {})
    assert [[*result.arms] for result in results] == [
        ["none", "l2", "l1"],
        ["none", "l2", "dropout"],
    ]
    assert "Which columns matter" in (here / "table-report/report.md").read_text("utf-8")
    assert "Using the result" in (here / "network-report/report.md").read_text("utf-8")
    assert [25 < value < 346 for value in np.ravel(scope["predictions"])] == [True] * 3  # its range
    assert scope["digit"] in torch.arange(10)

    # The usage page loads a classifier's logged model, so it gets the tutorial's.
    (loads,) = [code for _, _, code in blocks("docs/usage.md") if "load_model" in code]
    exec(loads, scope := {"result": results[1], "rows": np.zeros((2, 64))})
    assert scope["model"].predict(scope["rows"], params={"probabilities": True}).shape == (2, 10)


def test_every_command_in_a_block_has_valid_options():
    pages = ["README.md", *(ROOT / "docs").glob("*.md")]
    found = [each for page in pages for _, _, code in blocks(page) for each in commands(code)]
    assert {name for name, *_ in found} >= {"run", "resume", "ui"}
    for name, *arguments in found:
        options = cli.commands[name].make_context(name, arguments).params
        for text in options.get("set", ()):
            ((key, _),) = loading.flattened(loading.assignment(text))
            assert key in loading._keys(Experiment)
