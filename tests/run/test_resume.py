import json
import random
import resource
import shutil
import signal
import subprocess
import time

import numpy as np
import pandas as pd
import pytest
from torch import nn

import study
from study.tracking.lease import TAG, Owner
from tests import faults
from tests.faults import SETTINGS, assert_whole, assert_winners, files, rounds_stored, started
from tests.servers import wait_for
from tests.studies import BOUNDED, TINY, all_runs, cli, client, command

QUIET = {"workers": 1, "quiet": True}


def test_a_study_killed_at_random_moments_ends_as_an_uninterrupted_one(here, uninterrupted):
    expected, seconds = uninterrupted
    rng = random.Random(1)
    landed = faults.survive(
        here, expected, faults.FAULTS, lambda: rng.uniform(0.1, 0.4) * min(seconds, 3)
    )
    assert len(landed) >= 2


def test_a_second_resume_is_refused_and_runs_appear_meanwhile(here, uninterrupted):
    with started(here, "run", *SETTINGS, "--workers", 1) as process:
        store = client(here)
        wait_for(lambda: rounds_stored(here) >= 5)
        process.suspend()
        try:
            wait_for(lambda: _between_writes(process, here))
            assert sum("arm" in run.data.tags for run in all_runs(store)) >= 8
            with pytest.raises(study.BadInput, match=f"still running .process {process.pid} "):
                study.resume(**QUIET)
        finally:
            process.resume()
        assert process.wait() == 0
    assert files(next((here / "reports").iterdir())) == uninterrupted[0]


def _between_writes(process, folder):
    """A process that is suspended in a transaction would lock the test out of the store."""
    if not (folder / "mlflow.db-journal").exists():
        return True
    process.resume()
    time.sleep(0.003)
    process.suspend()
    time.sleep(0.02)
    return False


def test_a_full_disk_and_a_torn_round_lose_nothing(here, uninterrupted, tmp_path_factory):
    room = (here / "mlflow.db").stat().st_size + 400_000

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    full = subprocess.run(
        command("run", *SETTINGS, "--workers", 1),
        preexec_fn=small_disk,
        capture_output=True,
        text=True,
    )
    assert full.returncode == 1
    assert "study resume" in full.stderr and "Traceback" not in full.stderr
    parent = next(here.rglob("study.json")).parents[1].name
    assert client(here).get_run(parent).info.status != "FINISHED"
    with pytest.raises(study.BadInput, match="has not finished"):
        study.load(parent)
    torn = sorted(here.rglob("rounds/*.npz"))[0]
    torn.write_bytes(torn.read_bytes()[:999])
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    uri = f"sqlite:///{here}/mlflow.db"
    done = cli(
        "resume", parent, "--workers", 1, "--out", "out", cwd=elsewhere, MLFLOW_TRACKING_URI=uri
    )
    assert done.returncode == 0, done.stderr
    assert files(elsewhere / "out") == uninterrupted[0]
    assert_whole(client(here), parent)


@pytest.mark.parametrize(
    "settings", [{"search.prune": True}, {"training.optimizer": "exact"}], ids=str
)
def test_an_extended_study_equals_a_fresh_one_of_that_total(here, settings):
    short = study.run(set=TINY | settings, trials=4, **QUIET)
    for run in all_runs(client(here)):  # whichever trial wins now, the others must lose the tag
        client(here).set_tag(run.info.run_id, "winner", "true")
    longer = study.resume(short.run_id, trials=16, **QUIET)
    fresh = study.run(set=TINY | settings | {"search.trials": 16}, **QUIET)
    assert longer.run_id == short.run_id
    assert len(longer.arms["l2"].trials) == 16
    assert files(longer.folder) == files(fresh.folder)
    assert_winners(client(here), short.run_id)
    assert study.load(short.run_id).record == longer.record
    with pytest.raises(study.BadInput, match="already has 16"):
        study.resume(short.run_id, trials=8, **QUIET)


def test_a_pruned_trial_that_was_killed_half_written_is_completed_and_a_whole_one_left(here):
    result, store = study.run(set=TINY | {"search.prune": True}, trials=12, **QUIET), client(here)
    torn, *whole = [run for run in all_runs(store) if run.data.tags.get("state") == "pruned"]
    assert {run.info.status for run in (torn, *whole)} == {"KILLED"}
    store.delete_run(torn.info.run_id)
    begun = store.create_run(torn.info.experiment_id, tags=torn.data.tags).info.run_id
    for run_id in (begun, result.run_id):
        store.set_terminated(run_id, "KILLED")
    study.resume(**QUIET)
    assert store.get_run(begun).data.metrics == torn.data.metrics
    assert [store.get_run(run.info.run_id).info for run in whole] == [run.info for run in whole]
    assert len(all_runs(store)) == 1 + len(result.trials)


def test_a_resume_changes_neither_settings_nor_a_copied_stores_original(here, monkeypatch):
    result = study.run(set=BOUNDED, trials=4, **QUIET)
    assert study.resume(set={"training.epochs": "5"}, **QUIET).record == result.record
    with pytest.raises(study.BadInput, match="Use --trials"):
        study.resume(set={"search.trials": 32}, **QUIET)
    shutil.copy("mlflow.db", "copy.db")  # in the same folder, so it has the same mlruns/
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///copy.db")
    with pytest.raises(study.BadInput, match="is a copy of"):
        study.resume(trials=8, **QUIET)


def test_a_closed_terminal_stops_an_extension_which_can_then_be_shortened(here):
    study.run(set=BOUNDED, trials=4, **QUIET)
    with started(here, "resume", "--trials", 4000, "--workers", 1) as process:
        wait_for(lambda: rounds_stored(here) >= 4)
        process.send_signal(signal.SIGHUP)
        process.communicate()
    assert "RUNNING" not in {run.info.status for run in all_runs(client(here))}
    assert len(study.resume(trials=40, **QUIET).arms["l2"].trials) == 40


def test_a_run_that_is_a_study_already_is_never_adopted(here):
    first = study.run(set=BOUNDED, trials=4, **QUIET)
    second = study.run(set=BOUNDED, trials=4, seed=1, launcher=first.run_id, **QUIET)
    assert second.run_id != first.run_id
    assert study.load(first.run_id).record == first.record


def test_another_machines_study_counts_as_alive_until_it_falls_silent(here):
    result, store = study.run(set=BOUNDED, trials=4, **QUIET), client(here)
    for silence, refused in ((5, True), (500, False)):
        store.update_run(result.run_id, "RUNNING")
        owner = Owner(host="node-7", pid=1, started=0, beat=time.time() - silence)
        store.set_tag(result.run_id, TAG, owner.model_dump_json())
        if refused:
            with pytest.raises(study.BadInput, match="node-7"):
                study.resume(**QUIET)
    assert study.resume(**QUIET).record == result.record


def test_data_and_code_are_supplied_again_and_checked(here):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(60, 3)), columns=["a", "b", "y"])

    def factory(width):
        def build(inputs):
            return nn.Sequential(nn.Linear(inputs, width), nn.Linear(width, 1))

        return build

    first = study.run(data=frame, target="y", model=factory(4), set=BOUNDED, trials=4, **QUIET)
    edited = frame.assign(a=frame.a.where(frame.index < 59, 0))
    for given, message in [
        ({"model": factory(4)}, "needs its data again"),
        ({"data": frame}, "Pass it again"),
        ({"data": edited, "model": factory(4)}, "The data has changed"),
        ({"data": frame, "model": factory(5)}, "The code has changed"),
        ({"data": frame, "model": factory(4), "set": {"training.epochs": 9}}, "cannot change"),
    ]:
        with pytest.raises(study.BadInput, match=message):
            study.resume(first.run_id, trials=8, **given, **QUIET)
    frame.to_csv("saved.csv", sep=";", index=False)
    longer = study.resume(first.run_id, trials=8, data="saved.csv", model=factory(4), **QUIET)
    assert longer.arms["l2"].trials[:4] == first.arms["l2"].trials


def test_reproduce_matches_and_names_what_differs(here):
    result = study.run(set=BOUNDED, trials=12, **QUIET)
    outcome = study.reproduce(result.run_id, **QUIET)
    assert (outcome.matches, outcome.changes) == (True, [])
    assert outcome.result.run_id != result.run_id

    path = next(here.glob(f"mlruns/*/{result.run_id}/artifacts/record.json"))
    record = json.loads(path.read_text())
    trial = next(t for t in record["comparisons"][0]["arms"]["l2"]["trials"] if t["val_loss"])
    trial["val_loss"] *= 1 + 1e-9
    path.write_text(json.dumps(record))
    assert len(study.reproduce(result.run_id, **QUIET).mismatches) == 1

    record["provenance"]["versions"]["torch"] = "1.0"
    path.write_text(json.dumps(record))
    assert study.reproduce(result.run_id, **QUIET).matches

    trial["val_loss"] *= 3
    path.write_text(json.dumps(record))
    refused = cli("reproduce", result.run_id, "--workers", 1)
    assert refused.returncode == 1
    assert "torch was 1.0" in refused.stdout
    assert f"l2 trial {trial['number']}: val_loss was" in refused.stderr
    shutil.rmtree(path.parent)
    with pytest.raises(study.BadInput, match="are missing"):
        study.load(result.run_id)
