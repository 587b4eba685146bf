"""Follows each page of the manual as a reader would, with every study cut to a miniature.

`tests/run/test_examples.py` runs the loops of loops.md. Here an `mlflow run` goes through MLflow's
parser and MLproject, but its study runs in this process. `tests/cli/test_project.py` starts the
real processes.
"""

import argparse
import importlib
import re
import runpy
import shlex
import sys
from dataclasses import replace
from pathlib import Path

import click
import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.utils.data import TensorDataset

import study
from study.api import studies
from study.cli import project
from study.cli.commands import cli
from study.config import loading
from study.config.experiment import Experiment
from study.errors import BadInput
from study.run import lifecycle
from study.run.pipeline import run_untracked
from study.run.result import Result
from tests.fits import rows
from tests.studies import ROOT, client
from tests.test_docs import PAGES, inline_code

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


def commands(code, program="study"):
    """The arguments of each line that calls the program."""
    lines = (line for line in code.splitlines() if line.startswith(f"{program} "))
    return [shlex.split(line, comments=True)[1:] for line in lines]


def inline(page, start):
    """The one piece of code in the page's running text that starts like this."""
    (code,) = {code for code in inline_code(ROOT / page) if code.startswith(start)}
    return code


def filled_in(command):
    """A synopsis such as `study ui [--port N]`, with its optional parts and a value for each."""
    values = {"EXPERIMENT": loading.DEFAULT, "N": "1", "$address": "tcp://127.0.0.1:8786"}
    words = shlex.split(re.sub(r"[\[\]]|&$", "", command), comments=True)
    return [values.get(word, word) for word in words]


def parsed(command, arguments):
    """What click makes of the arguments of a command or a group. Nothing is run."""
    while isinstance(command, click.Group):
        _, command, arguments = command.resolve_command(click.Context(command), arguments)
    return command.make_context(command.name, arguments).params if arguments else {}


def through_mlproject(arguments, monkeypatch):
    """The arguments that `study` gets from `mlflow run ...`."""
    from mlflow.cli import cli as mlflow_cli
    from mlflow.projects.utils import load_project

    given = parsed(mlflow_cli, arguments)
    entry_point = load_project(ROOT).get_entry_point(given["entry_point"])
    line = entry_point.compute_command(dict(p.split("=", 1) for p in given["param_list"]), None)
    monkeypatch.setattr(project, "_follow_launcher", lambda: None)
    return project.arguments(shlex.split(line.removeprefix("python -m study ")))


def write_files(page):
    for before, _, code in blocks(page):
        if named := FILE.search(before):
            Path(named[1]).write_text(code, "utf-8")


def follow(page, scope):
    """Writes the page's files, loads its settings, and runs its code and its `study run`s."""
    write_files(page)
    for before, language, code in blocks(page):
        if language == "python" and not FILE.search(before):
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
def stored(here, monkeypatch):
    """The studies that have run, in a real store."""
    execute_study, results = studies.execute_study, []

    def in_miniature(experiment, resources, options, **earlier):
        small = experiment if earlier else loading.overridden(experiment, TINY)
        results.append(execute_study(small, resources, replace(options, workers=1), **earlier))
        return results[-1]

    monkeypatch.setattr(studies, "execute_study", in_miniature)
    # Drawing takes most of a small study's time, and the report's own tests cover it.
    monkeypatch.setattr("study.report.files.draw", lambda chart: b"")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{here}/mlflow.db")
    return results


@pytest.fixture
def assumed(tmp_path, monkeypatch):
    """The files and the variables that the pages take the reader to have."""
    monkeypatch.chdir(tmp_path)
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


def test_the_studies_in_the_running_text_run(assumed, results):
    write_files("docs/regularizers.md")
    exec(Path("penalties.py").read_text("utf-8"), assumed)
    assumed["study"] = study
    eval(inline("README.md", "study.run("), assumed)
    eval(inline("docs/regularizers.md", "study.run(").replace("...", "arms='rough'"), assumed)
    cli.main(filled_in(inline("docs/usage.md", "study train "))[1:], standalone_mode=False)
    assert [" ".join(result.arms) for result in results] == ["none l2 l1", "none rough", "l2"]


def test_the_mlflow_projects_examples_run(assumed, results, monkeypatch):
    lines = [each for _, _, code in blocks("docs/usage.md") for each in commands(code, "mlflow")]
    lines.append([*lines[0], *shlex.split(inline("docs/usage.md", "-P training."))])
    calls = [through_mlproject(line, monkeypatch) for line in lines]
    assert calls[0] == calls[1] == ["run"]  # these two differ only in their environment
    assert calls[-1] == ["run", "--set=training.epochs=50"]
    for arguments in calls[1:-1]:
        cli.main(arguments, standalone_mode=False)
    default, table, single = results
    assert [*default.arms] == ["none", "l2"]
    settings = table.record.experiment
    assert (settings.seed, settings.data.drop) == (1, ("agent", "street"))
    assert [trial.setting for trial in single.trials] == [{"lambda": 3, "lr": 0.003}]


def test_a_study_is_resumed_extended_and_reproduced(assumed, stored, here, monkeypatch, capsys):
    def interrupted(*arguments):
        raise KeyboardInterrupt

    def run(arguments, run_id=""):
        values = {"RUN_ID": run_id, "256": "4"}
        cli.main([values.get(word, word) for word in arguments], standalone_mode=False)

    def run_until_the_report(arguments, run_id=""):
        with monkeypatch.context() as patch, pytest.raises(click.Abort):
            patch.setattr(lifecycle, "publish", interrupted)
            run(arguments, run_id)

    finish, extend, move = commands(blocks("docs/operations.md")[0][2])
    small = ["--arms=l2", "--set=confirm.scheme=test_set"]
    run_until_the_report([*commands(blocks("docs/tables.md")[0][2])[0], *small])
    run(finish)
    run_id = stored[0].run_id

    run_until_the_report(extend, run_id)
    assert client(here).get_run(run_id).info.status == "KILLED"
    Path("houses.csv").rename("moved.csv")
    with pytest.raises(BadInput, match=r"houses\.csv"):
        run(finish)
    run(move, run_id)
    assert [(each.run_id, len(each.arms["l2"].trials)) for each in stored] == [
        (run_id, 2),
        (run_id, 4),
    ]

    Path("moved.csv").rename("houses.csv")
    (report := stored[1].report).unlink()
    run(filled_in(inline("docs/usage.md", "study report "))[1:], run_id)
    assert report.exists()
    run(filled_in(inline("docs/operations.md", "study reproduce "))[1:], run_id)
    assert f"It matches study {run_id} bit for bit" in capsys.readouterr().out


def test_the_tutorial_leads_to_two_reports_and_two_models(here, stored):
    follow("docs/tutorial.md", scope := {})
    assert [" ".join(result.arms) for result in stored] == ["none l2 l1", "none l2 dropout"]
    assert "Which columns matter" in (here / "table-report/report.md").read_text("utf-8")
    assert "Using the result" in (here / "network-report/report.md").read_text("utf-8")
    assert [25 < value < 346 for value in np.ravel(scope["predictions"])] == [True] * 3  # its range
    assert scope["digit"] in torch.arange(10)

    # Other pages load a classifier's logged model, so they get the tutorial's.
    (loads,) = [code for _, _, code in blocks("docs/usage.md") if "load_model" in code]
    exec(loads, scope := {"result": stored[1], "rows": np.zeros((2, 64))})
    assert scope["model"].predict(scope["rows"], params={"probabilities": True}).shape == (2, 10)
    scope = {
        "study": study,
        "mlflow": mlflow,
        "run_id": stored[1].run_id,
        "uri": stored[1].model_uri,
    }
    one, other = (eval(inline("docs/models.md", code), scope) for code in ("study.load", "mlflow."))
    assert torch.equal(one(torch.ones(1, 64)), other(torch.ones(1, 64)))


class Checked(Exception):
    """Stops a command once its arguments have been checked."""


def stop(*arguments):
    raise Checked


@pytest.fixture
def check(assumed, monkeypatch):
    """`check(command)` gives a command to the parser of its program, and raises if that refuses."""
    parse_args = argparse.ArgumentParser.parse_args
    monkeypatch.setattr(argparse.ArgumentParser, "parse_args", lambda self: stop(parse_args(self)))
    monkeypatch.setattr(studies, "gather_resources", stop)
    monkeypatch.setattr(studies, "open_study", stop)
    monkeypatch.setattr("study.tracking.ui.serve", stop)

    def of_study(arguments):
        if arguments in (["--help"], ["train"], ["reproduce"]):  # the text only names these
            return
        for text in parsed(cli, arguments).get("set", ()):
            ((key, _),) = loading.flattened(loading.assignment(text))
            assert key in loading._keys(Experiment)
        with pytest.raises(Checked):  # `run` and `train` load and validate their settings first
            cli.main(arguments, standalone_mode=False)

    def of_mlflow(arguments):
        from mlflow.cli import cli as mlflow_cli

        if parsed(mlflow_cli, arguments) and arguments[0] == "run":
            of_study(through_mlproject(arguments, monkeypatch))

    def of_dask(arguments):
        parsed(importlib.import_module(f"distributed.cli.dask_{arguments[0]}").main, arguments[1:])

    def of_make(arguments):
        assert f"\n{arguments[0]}:" in (ROOT / "Makefile").read_text("utf-8")

    def of_python(arguments):
        flag, name, *rest = arguments
        assert flag == "-m"
        path = ROOT.joinpath(*name.split("."))
        file = path / "__main__.py" if path.is_dir() else path.with_suffix(".py")
        if "parse_args()" in file.read_text("utf-8"):  # a script without a parser would really run
            monkeypatch.setattr(sys, "argv", [name, *rest])
            with pytest.raises(Checked):
                runpy.run_path(str(file), run_name="__main__")

    programs = {
        "study": of_study,
        "mlflow": of_mlflow,
        "dask": of_dask,
        "make": of_make,
        "python": of_python,
    }

    def check(command):
        program, *arguments = filled_in(command)
        programs[program](arguments)

    return check


def test_every_command_is_accepted_by_its_program(check):
    Path("experiments").symlink_to(ROOT / "experiments")
    Path("big.yaml").touch()
    lines = []
    for page in PAGES:
        write_files(page)
        scripts = [code for _, language, code in blocks(page) if language in ("sh", "bash")]
        lines += [*inline_code(page), *"".join(scripts).splitlines()]
    start = re.compile(r"(?:srun |\w+=\S+ )?((?:study|mlflow|dask|make|python) .*)")
    found = sorted({match[1] for match in map(start.fullmatch, lines) if match})
    assert {line.split()[0] for line in found} == {"study", "mlflow", "dask", "make", "python"}
    for command in found:
        print(command)  # a failure then shows which command it was
        check(command)


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ("study run --trails 8", click.UsageError),
        ("study run sparse --set training.epochs=0", BadInput),
        ("study resume --set model.factori=a.py:b", AssertionError),
        ("mlflow run . -P trails=8", click.UsageError),
        ("mlflow db upgrades sqlite:///mlflow.db", click.UsageError),
        ("python -m tests.coverage 1 --last 5", SystemExit),
    ],
)
def test_a_wrong_command_would_be_noticed(check, command, error):
    with pytest.raises(error):
        check(command)
