"""A regularizer that the package does not have: the user's penalty, and the docs' new arm."""

import re

import pytest
from sklearn.linear_model import Ridge

import study
from study.data.replicate import Draw
from study.regularizers import REGULARIZERS
from tests.engine.test_lines import InOrder, assert_same, network, pasted
from tests.fits import Bench, rows
from tests.studies import ROOT, unstored

DOCS = (ROOT / "docs" / "regularizers.md").read_text("utf-8")


def example(heading, language):
    return re.search(rf"## {heading}\n.*?```{language}\n(.*?)```", DOCS, re.DOTALL)[1]


def test_a_penalty_from_yaml_runs_on_workers_and_opens_without_its_code(here):
    (here / "penalties.py").write_text(example("Your own penalty", "python"))
    (here / "mine.yaml").write_text(example("Your own penalty", "yaml"))
    small = {"search.trials": 2, "search.replicates": 1, "confirm.replicates": 2}
    small |= {"training.epochs": 2, "search.arms": "rough"}
    result = study.run("mine.yaml", set=small, workers=2, quiet=True)
    alone = unstored("mine.yaml", small).main.arms
    assert result.record.main.arms == alone
    assert len({trial.val_loss for arm in alone.values() for trial in arm.trials}) > 2
    (here / "penalties.py").unlink()
    (here / "mine.yaml").unlink()
    assert study.load(result.run_id, out="again").report.read_bytes() == result.report.read_bytes()


def test_half_the_squared_norm_as_a_penalty_is_ridge():
    own = {"size": {"range": 0.3, "penalty": lambda layer: layer.weight.square().sum() / 2}}
    training = {"epochs": 100, "batch_size": 60, "schedule": "constant"}
    bench = Bench(training, data=rows(classes=0), regularizers=own)
    weights = bench.fit("size", {"size": 0.3, "lr": 0.5}, wanted="model").fitted[0, 0].weights
    x, y = bench.replicate.x, bench.replicate.y
    assert weights[0, :-1] == pytest.approx(Ridge(len(y) * 0.3).fit(x, y).coef_, abs=1e-8)


def test_the_new_arm_of_the_docs_trains_and_prints_lines_that_repeat_it(monkeypatch):
    exec(example("Adding one", "python"), scope := {})
    monkeypatch.setitem(REGULARIZERS, "max_norm", scope["MAX_NORM"])
    x, y = rows()
    bench, setting = Bench(data=(x, y), model=network, arms="max_norm"), {"cap": 0.1, "lr": 0.05}
    assert set(bench.plan.arms["max_norm"].space) == set(setting)
    stacked = bench.fit("max_norm", setting, setting | {"cap": 1}, draw=Draw("search")).curves[0]
    assert stacked == pytest.approx(bench.fit("max_norm", setting).curves[0])
    loader = InOrder(bench, lambda batch: (x[batch], y[batch]))
    printed, own = pasted(bench, "max_norm", setting, network, loader)
    assert_same(printed, own)
    assert own[0].weight.abs().max().item() == pytest.approx(0.1)
