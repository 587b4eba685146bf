"""What cannot work is refused at once, and what a result depends on is checked and recorded."""

import os
import tracemalloc
from functools import partial
from importlib.metadata import version

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

import study
from study.comparison import compare
from study.config.loading import load
from study.engine import cluster
from study.engine.executors import Inline, Pool
from study.run import pipeline
from study.search import optuna_study
from study.search.rounds import Search
from study.tracking.checkpoints import stored_settings
from study.tracking.parent import StudyRun
from study.tracking.store import Store
from tests.studies import prepared, unstored


@pytest.mark.parametrize(
    "text",
    [
        "a0: &a0 [x, x, x, x, x, x, x, x, x]\n"
        + "".join(f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(9)),
        "vary: &self {values: [*self]}",
    ],
)
def test_aliases_that_repeat_without_end(tmp_path, text):
    (file := tmp_path / "aliases.yaml").write_text(text)
    with pytest.raises(study.BadInput, match="aliases"):
        load(file)


def test_a_model_that_cannot_fit_in_memory(here, monkeypatch):
    monkeypatch.setattr(pipeline, "available_memory", lambda: 8 * 10**9)
    with pytest.raises(study.BadInput, match="GB of memory"):
        study.run(model="mlp", set={"model.widths": "14000,14000"}, workers=1)
    assert not list(here.glob("mlruns/*/*"))


def test_the_memory_of_a_confirmation_does_not_grow_with_its_weights():
    def peak(replicates):
        wide = {"data.features": 20_000, "data.train_rows": 4, "data.held_out_rows": 100}
        few = {"search.trials": 1, "search.round_size": 1, "search.replicates": 1}
        tracemalloc.start()
        unstored(
            None, wide | few | {"training.optimizer": "exact", "confirm.replicates": replicates}
        )
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert peak(24) - peak(4) < 20 * 20_000 * 8  # less than one copy of each further model


def test_each_task_on_a_cluster_checks_its_own_worker():
    other = cluster._installation() | {"regstudy": "altered"}
    pool = Pool(Inline(), prepared()[1], partial(cluster._check, other))
    with pytest.raises(study.BadInput, match="another version of regstudy"):
        pool.call(print)


def test_greenlet_is_recorded(miniature):
    assert miniature("weight_decay").provenance.versions["greenlet"] == version("greenlet")


def test_optunas_journal_needs_no_symbolic_link(miniature, tmp_path, monkeypatch):
    def refused(*arguments):
        raise PermissionError("as on Windows")

    arm = miniature("weight_decay").main.arms["l2"]
    with monkeypatch.context() as patch:
        patch.setattr(os, "symlink", refused)
        optuna_study.export({"l2": (arm.space, arm.trials)}, tmp_path / "journal")
    storage = JournalStorage(JournalFileBackend(str(tmp_path / "journal")))
    assert len(optuna.load_study(study_name="l2", storage=storage).trials) == len(arm.trials)


def test_nested_searches_are_kept_and_replayed(here, monkeypatch):
    settings = {"search.trials": 4, "search.round_size": 2, "search.sampler": "tpe"}
    settings |= {"confirm.replicates": 3, "search.arms": "l2"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(compare, "confirm", interrupt)
        study.run("diabetes", set=settings, workers=1, quiet=True)
    ask = Search.ask
    monkeypatch.setattr(
        Search,
        "ask",
        lambda own: (
            pytest.fail(f"{own.arm.name} was searched again in fold {own.outer}")
            if ask(own)
            else []
        ),
    )
    resumed = study.resume(workers=1, quiet=True)
    tried = stored_settings(StudyRun(store := Store(), store.find(resumed.run_id)))
    assert {key.outer for key in tried if key.name == "l2"} == {None, 0, 1, 2}


def interrupt(*arguments):
    raise KeyboardInterrupt
