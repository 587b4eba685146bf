"""A live Dataset and the user's own loop, from files and through every way of running a study."""

import sys
import threading
from contextlib import ExitStack

import mlflow.pyfunc
import pytest
import torch
from torch import nn
from torch.nn.utils import parametrizations

import study
from tests.data.test_datasets import FORMS, Items, loader_of
from tests.faults import files, started
from tests.fits import rows
from tests.servers import background, free_port, listens, wait_for
from tests.studies import cli, unstored

SMALL = {"search.trials": 2, "search.round_size": 2, "confirm.replicates": 2, "training.epochs": 2}
CODE = """
import random
import numpy as np, torch
from torch import nn

class Noisy(torch.utils.data.Dataset):
    def __init__(self):
        self.x, self.own = torch.randn(60, 5), np.random.default_rng(0)
    def __len__(self):
        return 60
    def __getitem__(self, at):
        return self.x[at] + 0.1 * (random.random() + self.own.random()), int(self.x[at, 0] > 0)

def data():
    return Noisy()

def loop(fit):
    if len(fit.data) > 40:  # in the confirmation
        open("no such checkpoint")
    net = nn.Sequential(nn.Linear(5, 4), nn.Dropout(fit.setting["drop"]), nn.Linear(4, 2))
    rate, decay = fit.setting["lr"], fit.setting["lambda"]
    optimizer = torch.optim.AdamW(net.parameters(), rate, weight_decay=decay)
    for _ in range(fit.epochs):
        for x, y in torch.utils.data.DataLoader(fit.data, 16, shuffle=True):
            optimizer.zero_grad()
            nn.functional.cross_entropy(net(x), y).backward()
            optimizer.step()
        fit.report(net)
"""
EXPERIMENT = """
data: {factory: "mine.py:data"}
training: {loop: "mine.py:loop", epochs: 2}
regularizers: {drop: {range: [0.1, 0.5], log: false}}
search: {arms: [l2, l2+drop], trials: 2, round_size: 2}
confirm: {replicates: 2}
"""


def test_a_loop_fails_with_its_traceback_resumes_and_is_the_same_on_a_cluster(
    here, tmp_path_factory
):
    (here / "mine.py").write_text(CODE)
    (here / "mine.yaml").write_text(EXPERIMENT)
    failed = cli("run", "mine.yaml", "--workers", 2)
    assert failed.returncode == 1
    assert 'open("no such checkpoint")' in failed.stderr
    assert "study resume" in failed.stderr and "could not be written" not in failed.stderr
    mended = CODE.replace('open("no such checkpoint")', "pass")
    (here / "mine.py").write_text(mended.replace("AdamW", "SGD"))
    with pytest.raises(study.BadInput, match="trains differently"):
        study.resume(workers=1, quiet=True)
    (here / "mine.py").write_text(mended)
    resumed = study.resume(workers=1, out="alone", quiet=True)
    assert "augmentation on" in resumed.report.read_text("utf-8")

    port, local = free_port(), ["--host", "127.0.0.1", "--no-dashboard"]
    dask, address = [sys.executable, "-m", "dask"], f"tcp://127.0.0.1:{port}"
    local += ["--dashboard-address", "127.0.0.1:0"]
    with ExitStack() as stack:
        elsewhere = tmp_path_factory.mktemp("cluster")
        stack.enter_context(background([*dask, "scheduler", "--port", port, *local], elsewhere))
        wait_for(lambda: listens(port))
        arguments = ["reproduce", resumed.run_id, "--scheduler", address, "--workers", 1]
        process = stack.enter_context(started(here, *arguments, "--out", "cluster"))
        assert any("Waiting for the first" in line for line in process.stdout)
        stack.enter_context(background([*dask, "worker", address, "--no-nanny", *local], elsewhere))
        output = process.communicate(timeout=200)[0]
    assert "bit for bit" in output
    assert files(here / "cluster") == files(here / "alone")


@pytest.mark.parametrize("form", ["tuple", "labels"])
def test_the_module_and_the_logged_model_take_the_users_batches(here, form):
    kind, loader = FORMS[form][0], loader_of(form)
    result = study.run(data=loader, model=kind, set=SMALL, workers=1, quiet=True)
    assert type(result.module) is kind and not result.module.training
    batch = loader.collate_fn(loader.dataset[:8])
    ids = batch["ids"] if form == "labels" else batch[0][0]
    expected = result.module(ids, ids > 0).logits.softmax(1).detach().numpy()
    logged = mlflow.pyfunc.load_model(result.model_uri)
    given = {"ids": ids.numpy(), "mask": (ids > 0).numpy()}
    given = given if form == "labels" else list(given.values())
    assert logged.predict(given, params={"probabilities": True}).to_numpy() == pytest.approx(
        expected
    )
    for module in (logged.unwrap_python_model().network, study.load(result.run_id).module):
        torch.testing.assert_close(module.state_dict(), result.module.state_dict())


def test_a_parametrized_module_is_saved_and_one_that_cannot_be_keeps_its_report(here, capsys):
    def normed():
        return nn.Sequential(parametrizations.weight_norm(nn.Linear(5, 3)))

    def holds_a_lock():
        (module := nn.Linear(5, 3)).lock = threading.Lock()
        return module

    saved, unsaved = (
        study.run(data=rows(), model=factory, set=SMALL, workers=1, quiet=True)
        for factory in (normed, holds_a_lock)
    )
    assert saved.module(torch.ones(2, 5)).shape == (2, 3)
    assert "logs no model" in capsys.readouterr().err
    assert unsaved.model_uri == "" and "cannot pickle" in unsaved.report.read_text("utf-8")


def test_a_dataset_that_cannot_reach_workers_is_refused_for_them(here):
    (items := Items()).lock = threading.Lock()
    with pytest.raises(study.BadInput, match="cannot be sent to workers"):
        study.run(data=items, model=lambda: nn.Linear(5, 3), workers=2, quiet=True)


def test_torchs_default_precision_changes_nothing():
    def trials():
        return (
            unstored(None, SMALL, data=data, model=lambda: nn.Linear(5, 3)).main.arms["l2"].trials
        )

    data = rows()
    expected = trials()
    torch.set_default_dtype(torch.float64)
    try:
        assert trials() == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
