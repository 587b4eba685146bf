"""Studies that releases stored. Never edit or regenerate the folders under `stored/`."""

import json
from pathlib import Path

import pandas as pd
import pytest

import study
from study.records import FORMAT
from tests.studies import client

STORED = Path(__file__).parents[1] / "stored"
QUIET = {"workers": 1, "quiet": True}


def restored(here, number, tag=None):
    store = client(here)
    tags = {"regstudy.format": str(tag or number), "regstudy.trials": "4"}
    run_id = store.create_run(store.create_experiment("old"), tags=tags).info.run_id
    store.log_artifacts(run_id, str(STORED / f"format-{number}" / "artifacts"))
    store.set_terminated(run_id)
    return run_id


def holds(new, old):
    """Later releases may add keys."""
    return (
        all(holds(new[key], value) for key, value in old.items())
        if isinstance(old, dict)
        else new == old
    )


@pytest.mark.parametrize("number", range(1, FORMAT + 1))
def test_a_stored_study_opens_whole_reproduces_and_extends(here, number):
    run_id, folder = restored(here, number), STORED / f"format-{number}"
    result = study.load(run_id)
    assert holds(
        json.loads((result.folder / "summary.json").read_text()),
        json.loads((folder / "summary.json").read_text()),
    )
    for name in ("trials.csv", "coefficients.csv"):
        old = pd.read_csv(folder / name)
        pd.testing.assert_frame_equal(pd.read_csv(result.folder / name)[old.columns], old)
    assert study.reproduce(run_id, **QUIET).mismatches == []
    longer = study.resume(run_id, trials=8, **QUIET)
    assert longer.arms["l1"].trials[:4] == result.arms["l1"].trials
    assert len(longer.arms["l1"].trials) == 8


def test_an_unfinished_study_of_format_1_resumes_and_says_what_changed(here, capsys):
    run_id, store = restored(here, 1), client(here)
    stored = study.load(run_id)
    assert "has no clear effect" in stored.verdict
    assert stored.summary["recommended"] == stored.summary["best"]
    assert any("0.1.0" in change for change in study.reproduce(run_id, **QUIET).changes)
    next(here.glob(f"mlruns/*/{run_id}/artifacts/record.json")).unlink()
    next(here.glob(f"mlruns/*/{run_id}/artifacts/rounds/000-none-*")).unlink()
    store.set_terminated(run_id, "KILLED")
    result = study.resume(run_id, **QUIET)
    assert "stored by regstudy 0.1.0" in capsys.readouterr().err
    assert result.arms["l1"].trials[:4] == stored.arms["l1"].trials
    assert result.summary["format"] == FORMAT
    assert store.get_run(run_id).data.tags["regstudy.format"] == str(FORMAT)


def test_a_newer_format_is_refused(here):
    with pytest.raises(study.BadInput, match=f"format {FORMAT + 1}.*Upgrade regstudy"):
        study.load(restored(here, FORMAT, tag=FORMAT + 1))
