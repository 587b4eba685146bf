"""A report never replaces or removes a file of the user's."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import study
from tests.faults import CHECKSUMS, report_files
from tests.stores import contents
from tests.studies import TINY, all_runs, client

QUIET = {"workers": 1, "quiet": True}
ONE_SETTING = {"strength": 3, "lr": 0.003, "set": TINY, **QUIET}


@pytest.fixture(scope="module")
def _finished(tmp_path_factory, _empty_store):
    folder = tmp_path_factory.mktemp("finished")
    (folder / "mlflow.db").write_bytes(_empty_store)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        return folder, study.run(set=TINY, trials=4, out="out", **QUIET).run_id


@pytest.fixture
def run_id(_finished, tmp_path, monkeypatch):
    """Of a finished study in the working folder, whose report is in `out`."""
    shutil.copytree(_finished[0], tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    return _finished[1]


def test_the_data_file_is_refused_as_a_place_for_the_trials(here):
    pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "y"]).to_csv(
        "trials.csv", index=False
    )
    before = Path("trials.csv").read_bytes()
    with pytest.raises(study.BadInput, match=r"overwrite your trials\.csv"):
        study.run(data="trials.csv", target="y", out=".", **QUIET)
    assert Path("trials.csv").read_bytes() == before
    assert not all_runs(client(here))


@pytest.mark.parametrize("kind", ["edited", "link", "dangling link", "folder"])
def test_no_command_replaces_what_the_user_put_there(run_id, tmp_path, kind):
    page = Path("out/report.md")
    page.rename("kept.md")
    if kind == "edited":
        page.write_bytes(Path("kept.md").read_bytes() + b"My remarks.")
    elif kind == "folder":
        page.mkdir()
    else:
        page.symlink_to(tmp_path / ("kept.md" if kind == "link" else "absent.md"))
    before = contents(tmp_path)
    for command in (
        lambda: study.train(out="out", **ONE_SETTING),
        lambda: study.resume(run_id, trials=8, out="out", **QUIET),
        lambda: study.reproduce(run_id, out="out", **QUIET),
        *[lambda: study.load(run_id, out="out")] * (kind == "edited"),
    ):
        with pytest.raises(study.BadInput, match=r"overwrite your report\.md"):
            command()
    assert contents(tmp_path) == before  # the store's bytes too, so nothing was trained


def test_the_default_folder_is_guarded_too(run_id):
    page = Path("reports", run_id, "report.html")
    page.parent.mkdir(parents=True)
    page.write_text("mine")
    with pytest.raises(study.BadInput, match=r"overwrite your report\.html"):
        study.resume(trials=8, **QUIET)
    assert page.read_text() == "mine"


def test_an_earlier_reports_table_is_the_users_once_it_is_studied(run_id):
    study.resume(trials=12, out="out", **QUIET)
    with pytest.raises(study.BadInput, match=r"overwrite your trials\.csv"):
        study.run(data="out/trials.csv", target="lr", out="out", set={"data.folds": 2}, **QUIET)


@pytest.mark.parametrize("written_by", ["this version", "0.1.0"])
def test_a_reused_folder_holds_the_new_report_and_the_users_other_files(
    run_id, tmp_path, written_by
):
    out = tmp_path / "out"
    if written_by == "0.1.0":
        (out / CHECKSUMS).unlink(missing_ok=True)
    (out / "notes.txt").write_text("mine")
    old = set(report_files(out))
    new = study.train(out=out, **ONE_SETTING).run_id
    stored = report_files(next(tmp_path.glob(f"mlruns/*/{new}/artifacts/report")))
    assert old - {"notes.txt", *stored}
    assert report_files(out) == stored | {"notes.txt": b"mine"}


@pytest.mark.parametrize("name", ["reports", "mlruns"])
def test_a_folder_that_cannot_be_written_is_named_before_training(here, name):
    (here / name).write_text("a file in the way")
    with pytest.raises(study.BadInput, match=f"{here / name}.*not a folder that can be written"):
        study.train(**ONE_SETTING)
    assert not all_runs(client(here))


def test_every_file_of_a_report_is_looked_for_before_training(miniature):
    from study.report.files import FILE_NAMES
    from study.report.page import compose
    from study.report.spreadsheets import spreadsheets

    for record in map(miniature, ("weight_decay", "textbook", "diabetes")):
        names = [chart.file for chart in compose(record).charts] + list(spreadsheets(record))
        assert [name for name in names if not FILE_NAMES.fullmatch(name)] == []
