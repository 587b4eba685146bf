"""Kills studies at random moments, resumes them, and compares them with an uninterrupted one.

python -m tests.faults 100
"""

import json
import os
import random
import re
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from study.processes import has_ended
from tests.servers import background, wait_for
from tests.studies import all_runs, cli, client, command, environment, flags

EPOCHS, TRIALS = 30, 24
SETTINGS = flags(
    {"search.trials": TRIALS, "search.round_size": 4, "search.replicates": 4}
    | {"confirm.replicates": 10, "training.epochs": EPOCHS}
)
CHECKSUMS = ".regstudy.sha256"
STATUSES = {"complete": "FINISHED", "diverged": "FAILED", "pruned": "KILLED"}
FAULTS = ("ctrl-c", "sigterm", "kill", "kill worker")


@contextmanager
def started(folder, *arguments, program=None, **variables):
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    whole = [*program, *arguments] if program else command(*arguments)
    with background(
        whole, folder, environment(**variables), start_new_session=True, **options
    ) as process:
        yield process


def has_begun(folder):
    """Only the store's files are searched, since a study's probe of the folder comes and goes."""
    return any((folder / "mlruns").glob("*/*/artifacts/study.json"))


def rounds_stored(folder):
    """Unlike a glob, a walk survives a folder that vanishes meanwhile."""
    return sum(len(names) for path, _, names in os.walk(folder) if Path(path).name == "rounds")


def strike(process, fault):
    """Returns once the study and every process that it started are gone."""
    family = []
    with suppress(psutil.NoSuchProcess):
        family = process.children(recursive=True)
        workers = [p for p in family if "popen_loky" in " ".join(p.cmdline())]
        if fault == "ctrl-c":  # a terminal sends it to the whole group
            for each in [process, *family]:
                each.send_signal(signal.SIGINT)
        elif fault == "sigterm":
            process.terminate()
        else:
            (workers[0] if fault == "kill worker" and workers else process).kill()
    output = process.communicate(timeout=120)[0]
    wait_for(lambda: all(map(has_ended, family)), 30)
    return output


def report_files(folder):
    """Without the hidden list of their checksums."""
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != CHECKSUMS}


def files(folder):
    """The report's files, without what differs from study to study: two ids and the store."""
    summary = json.loads((folder / "summary.json").read_text())
    run_id, model_id = summary["run_id"], summary["model_uri"].removeprefix("models:/")
    varying = (
        rf"{run_id}|mlflow\.set_tracking_uri\(.*\)\n|(models:|file:\S*)/{model_id}(/artifacts)?"
    )
    return {
        name: re.sub(varying.encode(), b"", content)
        for name, content in report_files(folder).items()
    }


def assert_winners(store, parent):
    """The trials that the report names are tagged and named as winners, and no others."""
    with tempfile.TemporaryDirectory() as folder:
        summary = Path(store.download_artifacts(parent, "report/summary.json", folder)).read_text()
    expected = sorted((arm, own["trial"]) for arm, own in json.loads(summary)["arms"].items())
    children = [run.data.tags for run in all_runs(store)]
    children = [tags for tags in children if tags.get("mlflow.parentRunId") == parent]
    tagged = [tags for tags in children if "winner" in tags]
    assert sorted((tags["arm"], int(tags["trial"])) for tags in tagged) == expected
    assert tagged == [tags for tags in children if "winner" in tags["mlflow.runName"]]
    assert all(t["winner"] == "true" and t["mlflow.runName"].count("winner") == 1 for t in tagged)


def assert_whole(store, parent, trials=2 * TRIALS):
    """One whole run for each trial, each point once, one model, and nothing left running."""
    runs = all_runs(store)
    assert "RUNNING" not in {run.info.status for run in runs}
    assert store.get_run(parent).info.status == "FINISHED"
    children = [run for run in runs if run.data.tags.get("mlflow.parentRunId") == parent]
    assert (
        len({(run.data.tags["arm"], run.data.tags["trial"]) for run in children})
        == len(children)
        == trials
    )
    for child in children:
        state = child.data.tags["state"]
        key = "before_divergence/val_loss" if state == "diverged" else "val_loss"
        steps = sorted(point.step for point in store.get_metric_history(child.info.run_id, key))
        assert child.info.status == STATUSES[state]
        assert steps == list(range(1, len(steps) + 1))
        assert len(steps) == (
            EPOCHS if state == "complete" else child.data.metrics["last_sound_epoch"]
        )
        assert [file.path for file in store.list_artifacts(child.info.run_id)] == ["loss.png"]
    assert_winners(store, parent)
    assert len(store.get_metric_history(parent, "l2.test_loss")) == 1
    assert len(store.get_run(parent).outputs.model_outputs) == 1


def uninterrupted(folder):
    """The report's files, and the seconds from the manifest to the end."""
    with started(folder, "run", *SETTINGS, "--workers", 1, "--out", "out") as process:
        wait_for(lambda: has_begun(folder))
        start = time.monotonic()
        assert process.wait() == 0, process.stdout.read()
    return files(folder / "out"), time.monotonic() - start


def survive(folder, expected, faults, pause):
    """One study, struck by each fault in turn. Returns the faults that found it unfinished."""
    landed = []
    for number, fault in enumerate(faults):
        arguments = ["resume"] if number else ["run", *SETTINGS]
        with started(folder, *arguments, "--workers", 2, "--out", "out") as process:
            wait_for(lambda: has_begun(folder))
            store = client(folder)
            parent = next(folder.rglob("study.json")).parents[1].name
            owner = f'"pid":{process.pid},'
            wait_for(
                lambda owner=owner, store=store, parent=parent: (
                    process.poll() is not None
                    or owner in store.get_run(parent).data.tags.get("regstudy.owner", "")
                )
            )
            time.sleep(pause())
            kept = rounds_stored(folder)
            output = strike(process, fault)
        status = store.get_run(parent).info.status
        assert rounds_stored(folder) >= kept
        if status == "FINISHED":
            break
        landed.append(fault)
        if process.returncode != -signal.SIGKILL:
            assert status == ("FAILED" if fault == "kill worker" else "KILLED"), output
            assert process.returncode == 1 and f"study resume {parent}" in output, output
            assert "RUNNING" not in {run.info.status for run in all_runs(store)}
    finished = cli("resume", "--workers", 1, "--out", "out", cwd=folder)
    assert finished.returncode == 0, finished.stderr
    assert files(folder / "out") == expected
    assert_whole(store, parent)
    return landed


def main(kills):
    rng, landed, studies = random.Random(0), Counter(), 0
    with tempfile.TemporaryDirectory() as folder:
        expected, seconds = uninterrupted(Path(folder))
    while landed.total() < kills:
        with tempfile.TemporaryDirectory() as folder:
            faults = rng.choices(FAULTS, k=min(5, kills - landed.total()))
            landed.update(
                survive(Path(folder), expected, faults, lambda: rng.uniform(0, 0.8 * seconds))
            )
        studies += 1
        print(
            f"{landed.total()} kills in {studies} studies, all as if uninterrupted: {dict(landed)}",
            flush=True,
        )


if __name__ == "__main__":
    main(int(sys.argv[1]))
