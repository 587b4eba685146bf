import json
from contextlib import ExitStack

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from PIL import Image

import study
from study.tracking.metrics import arm_metrics, model_scores
from tests.faults import STATUSES, assert_winners, report_files, started
from tests.servers import answers, free_port, wait_for
from tests.studies import TINY, all_runs, client, flags

QUIET = {"workers": 1, "quiet": True}


def test_what_a_study_logs(here):
    settings = TINY | {"search.ranges.lr": "1e-3,0.1", "training.epochs": 12}
    result = study.run(
        set=settings, run_name="mine", tags={"team": "a"}, experiment_name="ours", **QUIET
    )
    store = client(here)
    parent = store.get_run(result.run_id)
    assert store.get_experiment(parent.info.experiment_id).name == "ours"
    assert (parent.info.run_name, parent.info.status, parent.data.tags["team"]) == (
        "mine",
        "FINISHED",
        "a",
    )
    assert parent.data.params["data.features"] == "200"
    assert {"seed", "versions.torch", "data_digest", "code_digest"} <= parent.data.tags.keys()
    assert result.verdict.split()[0] in parent.data.tags["mlflow.note.content"]
    assert parent.data.metrics["l2.test_loss"] == result.summary["arms"]["l2"]["test_loss"]["mean"]
    assert len(parent.data.metrics) <= 30
    assert [each.dataset.name for each in parent.inputs.dataset_inputs] == ["synthetic 20 x 200"]
    assert_winners(store, result.run_id)
    stored = {file.path for file in store.list_artifacts(result.run_id, "report")}
    assert stored == {f"report/{name}" for name in report_files(result.folder)}

    rows = pd.read_csv(result.folder / "trials.csv").set_index(["arm", "trial"])
    children = [run for run in all_runs(store) if run.info.run_id != result.run_id]
    assert len(children) == len(rows) == 16
    assert set(rows.state) == {"complete", "diverged"}
    for child in children:
        tags, metrics = child.data.tags, child.data.metrics
        row = rows.loc[tags["arm"], int(tags["trial"])]
        assert (tags["mlflow.parentRunId"], tags["state"]) == (result.run_id, row.state)
        assert child.info.status == STATUSES[row.state]
        if row.state == "diverged":
            assert not metrics.keys() & {"val_loss", "log10_val_loss", "train_loss", "gap"}
        else:
            assert metrics["log10_val_loss"] == pytest.approx(np.log10(row.val_loss))
        for key in ("lambda", "lr"):
            assert float(child.data.params[key]) == metrics[key] == row[key]
        assert metrics["log10_lr"] == pytest.approx(np.log10(row.lr))
        assert all(abs(value) < 1e30 for value in metrics.values())
        for key in ("train_loss", "val_loss", "gap", "weight_norm") * (row.state == "complete"):
            history = store.get_metric_history(child.info.run_id, key)
            assert sorted(point.step for point in history) == list(range(1, 13))
            assert metrics[key] == pytest.approx(row[key], rel=1e-12)
        plot = Image.open(store.download_artifacts(child.info.run_id, "loss.png", str(here)))
        assert len(plot.getcolors(10**6)) > 20

    journal = store.download_artifacts(result.run_id, "optuna.journal", str(here))
    opened = optuna.load_study(study_name="l2", storage=JournalStorage(JournalFileBackend(journal)))
    assert (len(opened.trials), opened.best_value) == (8, rows.loc["l2"].val_loss.min())
    assert "<iframe srcdoc=" in result._repr_html_()


def test_the_report_is_rebuilt_from_the_store_alone(here):
    result = study.run(set=TINY, trials=4, **QUIET)
    rebuilt = study.load(out="again")
    assert {p.name: p.read_bytes() for p in rebuilt.folder.iterdir()} == {
        p.name: p.read_bytes() for p in result.folder.iterdir()
    }


def test_latest_means_this_users(here, monkeypatch):
    mine = study.train(strength=3, lr=0.003, set=TINY, quiet=True)
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_USERNAME", "someone-else")
        study.train(strength=0, lr=0.003, set=TINY, quiet=True)
    assert study.load().run_id == mine.run_id
    arms = json.loads((mine.folder / "summary.json").read_text())["arms"]
    assert list(arms) == ["l2"]
    assert arms["l2"]["params"] == {"lambda": 3, "lr": 0.003}
    assert "verdict" not in arms["l2"]


def test_the_textbook_is_four_named_runs_under_one_parent(here):
    result = study.run("textbook", set={"confirm.replicates": 4, "search.replicates": 2}, **QUIET)
    names = {
        run.info.run_name for run in all_runs(client(here)) if run.info.run_id != result.run_id
    }
    assert names == {
        f"form={form} {arm} lr=0.003"
        for form in ("penalty", "optimizer")
        for arm in ("none #0 (winner)", "l2 #0 (winner) λ=3")
    }
    assert "15.1" in result.report.read_text()


def test_a_study_in_which_all_diverge_fails_and_leaves_nothing_running(here):
    with pytest.raises(study.BadInput, match="diverged"):
        study.run(set=TINY | {"search.ranges.lr": "1,10"}, trials=4, **QUIET)
    assert [run.info.status for run in all_runs(client(here))] == ["FAILED"] * 9


def test_four_studies_at_once_on_one_new_store_with_the_ui_open(tmp_path):
    port = free_port()
    search = f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=9"
    with ExitStack() as stack:
        studies = [
            stack.enter_context(
                started(tmp_path, "run", *flags(TINY), "--seed", seed, "--workers", 1)
            )
            for seed in range(4)
        ]
        wait_for((tmp_path / "mlflow.db").exists)
        stack.enter_context(started(tmp_path, "ui", "--port", port))
        wait_for(
            lambda: answers(search) and all(process.poll() is not None for process in studies), 300
        )
        assert [process.returncode for process in studies] == [0] * 4, [
            p.stdout.read() for p in studies
        ]
    runs = all_runs(client(tmp_path))
    assert len(runs) == 4 * 17
    assert all(run.info.status == STATUSES[run.data.tags.get("state", "complete")] for run in runs)


def test_an_exact_trial_is_drawn_at_its_place_on_the_path(here):
    small = {"search.trials": 4, "search.round_size": 4, "confirm.replicates": 2}
    result, store = study.run("diabetes", arms=["l2"], set=small, **QUIET), client(here)
    assert store.get_run(result.run_id).info.run_name == "diabetes"
    places = {}
    for run in all_runs(store):
        if run.data.tags.get("arm") == "l2":
            plot = Image.open(store.download_artifacts(run.info.run_id, "loss.png", str(here)))
            is_blue = (np.asarray(plot) == (0x2A, 0x6F, 0xB0)).all(-1)
            places[run.data.metrics["lambda"]] = is_blue.sum(0).argmax()  # the large dot
    assert np.diff([places[strength] for strength in sorted(places)]).min() > 0
    model = store.get_logged_model(result.record.model_uri.removeprefix("models:/"))
    assert model.name == f"diabetes - {result.summary['recommended']}"
    assert "Numbers (double): age, " in model.tags["mlflow.note.content"]


def test_a_study_with_many_arms_keeps_few_metrics(miniature):
    main = miniature("sparse").main
    figures = arm_metrics(main) | model_scores(main)
    assert len(figures) <= 30
    assert {f"{arm}.test_loss" for arm in main.arms} <= figures.keys()
