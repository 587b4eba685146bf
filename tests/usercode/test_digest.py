"""A stored study knows the user's code, with the tensors in it."""

import copy
import functools
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn
from torch.nn import functional

import study
from study.usercode.code import UserCode
from study.usercode.loading import load
from tests.studies import BOUNDED, environment, prepared

X = np.random.default_rng(0).normal(size=(60, 3)).astype(np.float32)
Y = (X[:, 0] > 0).astype(int)
QUIET = {"data": (X, Y), "workers": 1, "quiet": True}


@pytest.fixture(autouse=True)
def _no_figures(monkeypatch):
    """Drawing takes much of a small study's time, and the report's own tests cover it."""
    monkeypatch.setattr("study.report.files.draw", lambda chart: b"")


class Weighted(nn.Module):
    def __init__(self, weights):
        super().__init__()
        self._weights, self.last = torch.tensor(weights), None

    def forward(self, output, y):
        self._weights = self._weights.to(output.device)
        self.last = functional.cross_entropy(output, y, self._weights)
        return self.last


def enclosing(weights):
    return lambda output, y: functional.cross_entropy(output, y, torch.as_tensor(weights))


def in_a_global(weights):
    scope = {"W": torch.tensor(weights), "F": functional, "__name__": "__main__"}
    return eval("lambda output, y: F.cross_entropy(output, y, W)", scope)


def in_a_keyword(weights):
    def loss(output, y, *, weight=torch.tensor(weights)):  # noqa: B008
        return functional.cross_entropy(output, y, weight)

    return loss


def on_a_backbone(weights):
    backbone = nn.Sequential(nn.Linear(2, 1, bias=False))
    backbone[0].weight.data = torch.tensor([weights])
    return lambda: copy.deepcopy(backbone)


@pytest.mark.parametrize(
    "make",
    [
        lambda w: nn.CrossEntropyLoss(torch.tensor(w)),
        Weighted,
        lambda w: Weighted(w).forward,
        lambda w: enclosing(torch.tensor(w)),
        lambda w: enclosing(torch.tensor(w).bfloat16()),
        lambda w: enclosing(np.array(w)),
        lambda w: enclosing(np.float32(w[1])),
        lambda w: enclosing(pd.Series(w)),
        lambda w: functools.partial(functional.cross_entropy, weight=torch.tensor(w)),
        in_a_global,
        in_a_keyword,
        on_a_backbone,
    ],
)
def test_other_values_give_another_digest(make):
    first, again, other = (UserCode({"f": make([1.0, w])}).digest for w in (1.0, 1.0, 50.0))
    assert first == again != other


def test_a_resume_takes_the_same_tensors_and_refuses_others(here):
    backbone, loss = nn.Linear(3, 2), Weighted([1.0, 1.0])
    code = {"model": lambda: copy.deepcopy(backbone), "loss": loss}
    first = study.run(set=BOUNDED, trials=4, **code, **QUIET)
    with pytest.raises(study.BadInput, match="code has changed"):
        study.resume(first.run_id, trials=8, **code | {"loss": Weighted([1.0, 50.0])}, **QUIET)
    assert len(study.resume(first.run_id, trials=8, **code, **QUIET).arms["l2"].trials) == 8


SOURCE = """\
import torch
from torch import nn

WEIGHTS = torch.tensor([1.0, 2.0])
KINDS = {"a", "b", "c"}
WIDTH = 4
with open("executed", "a") as log:
    log.write("x")


class Net(nn.Sequential):
    def __init__(self):
        super().__init__(nn.Linear(len(KINDS), WIDTH), nn.Linear(WIDTH, 2))


def build():
    return Net()


def loss(output, y):
    return nn.functional.cross_entropy(output, y, WEIGHTS)
"""
DIGEST_IN_0_1_0 = "f68dcb208a6f571fbd7dbc5646f2b2c2"  # of SOURCE, as that release computed it
FROM_FILE = {"model": "mine.py:build", "loss": "mine.py:loss"}


def test_a_study_of_the_first_release_resumes_and_reproduces_with_its_own_code_only(here):
    (here / "mine.py").write_text(SOURCE)
    first = study.run(set=BOUNDED, trials=4, **FROM_FILE, **QUIET)
    script = (
        "from study.usercode.code import UserCode; from study.usercode.loading import load\n"
        f"given, files = {FROM_FILE}, {{}}\n"
        "keys = {'model.factory': given['model'], 'model.loss': given['loss']}\n"
        "print(UserCode({key: load(key, name, files) for key, name in keys.items()}).digest)"
    )
    elsewhere = subprocess.check_output([sys.executable, "-c", script], env=environment())
    assert elsewhere.decode().strip() == first.record.provenance.model_digest

    for name in ("study.json", "record.json"):
        (path,) = here.rglob(f"{first.run_id}/artifacts/{name}")
        stored = json.loads(path.read_text())
        stored["provenance"]["model_digest"] = DIGEST_IN_0_1_0
        path.write_text(json.dumps(stored))
    assert study.reproduce(first.run_id, **QUIET).matches
    assert len(study.resume(first.run_id, trials=8, **QUIET).arms["l2"].trials) == 8
    (here / "mine.py").write_text(SOURCE.replace("WIDTH = 4", "WIDTH = 5"))
    with pytest.raises(study.BadInput, match="code has changed"):
        study.resume(first.run_id, trials=12, **QUIET)


def test_a_file_is_executed_once_in_each_study(here):
    for count, width in enumerate((4, 5), 1):
        (here / "mine.py").write_text(SOURCE.replace("WIDTH = 4", f"WIDTH = {width}"))
        code = prepared(data=(X, Y), **FROM_FILE)[1].code
        assert code.functions["model.factory"]()[0].out_features == width
        assert (here / "executed").read_text() == "x" * count


@pytest.mark.parametrize("editable", [False, True])
def test_installed_code_is_named_and_an_editable_project_is_copied(tmp_path, monkeypatch, editable):
    name = f"layers_{editable}"
    (tmp_path / f"{name}.py").write_text("def build():\n    return 'its body'\n")
    (info := tmp_path / f"{name}-1.0.dist-info").mkdir()
    (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
    (info / "RECORD").write_text(f"{name}.{'pth' if editable else 'py'},,\n")
    monkeypatch.syspath_prepend(tmp_path)
    build = load("", f"{name}:build", {})
    sys.path.remove(str(tmp_path))  # as for a package beside a FILE.py
    sent = pickle.dumps(UserCode({"f": build, "g": study.run}))
    assert (b"its body" in sent) == editable
    assert pickle.loads(sent).functions["g"] is study.run
