"""A store that is older, moved, copied or shared."""

import importlib.util
import shutil
import sqlite3
from contextlib import chdir, closing
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import pandas as pd
import pytest

import study
from tests.stores import contents, load_code, old_file_store, older_schema, run_load_line
from tests.studies import ROOT, TINY, all_runs, cli, client

QUIET = {"workers": 1, "quiet": True}
ONE_SETTING = {"strength": 3, "lr": 0.003, "set": TINY, **QUIET}


def test_an_older_store_is_left_byte_for_byte(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    older_schema("sqlite:///mlflow.db")
    before = contents(tmp_path)
    for command in (
        study.load,
        study.resume,
        lambda: study.reproduce("0" * 32),
        lambda: study.train(**ONE_SETTING),
    ):
        with pytest.raises(study.BadInput, match=r"older MLflow.*TRACKING_URI.*mlflow db upgrade"):
            command()
    done = cli("ui")
    assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr
    assert contents(tmp_path) == before


def test_another_programs_database_gets_no_tables(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(sqlite3.connect("mlflow.db")) as database:
        database.execute("CREATE TABLE customers (name)")
    before = contents(tmp_path)
    with pytest.raises(study.BadInput, match="not an MLflow store"):
        study.load()
    assert contents(tmp_path) == before


@pytest.fixture
def original(tmp_path, _empty_store):
    (folder := tmp_path / "first").mkdir()
    (folder / "mlflow.db").write_bytes(_empty_store)
    return folder


def test_a_renamed_folder_works_with_its_data_and_the_old_path_stays_gone(original, capsys):
    rows = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 3)), columns=["a", "b", "y"])
    rows.to_csv(original / "rows.csv", index=False)
    settings = {"search.round_size": 2, "search.replicates": 2, "confirm.scheme": "test_set"}
    with chdir(original):
        first = study.run(data="rows.csv", target="y", arms="l2", trials=2, set=settings, **QUIET)
        assert first.model_uri.startswith("models:/") and not capsys.readouterr().err
        assert len(mlflow.pyfunc.load_model(first.model_uri).predict(rows)) == 40
    renamed = original.rename(original.with_name("second %41"))
    with chdir(renamed):
        loaded, scope = study.load(), {"mlflow": mlflow}
        assert loaded.summary == first.summary
        exec(load_code(loaded.folder), scope)
        assert len(scope["model"].predict(rows)) == 40
        assert len(mlflow.pyfunc.load_model(loaded.model_uri).predict(rows)) == 40
        assert study.reproduce(first.run_id, **QUIET).matches
        assert len(study.resume(first.run_id, trials=4, **QUIET).arms["l2"].trials) == 4
    assert list(original.parent.iterdir()) == [renamed]

    # The remedy in the note brings the files back to MLflow's own client, and so to its UI.
    link, target = capsys.readouterr().err.splitlines()[-1].split("make ")[1].split(" a link to ")
    Path(link).parent.mkdir(parents=True)
    Path(link).symlink_to(target.removesuffix("."))
    with chdir(renamed):
        assert len(mlflow.pyfunc.load_model(first.model_uri).predict(rows)) == 40
        assert mlflow.MlflowClient().list_artifacts(first.run_id, "report")


@pytest.mark.parametrize("copied", ["the folder", "only the database"])
def test_a_copy_of_a_released_versions_store_never_writes_into_the_original(
    tmp_path, _empty_store, copied
):
    original, copy = tmp_path / "original", tmp_path / "copy %41"
    original.mkdir()
    (original / "mlflow.db").write_bytes(_empty_store)
    store = client(original)  # as 0.1.0 and `mlflow run` do, with MLflow's default location
    experiment = store.create_experiment("regstudy", str(original / "mlruns/1"))
    tags = {"regstudy.format": "1", "regstudy.trials": "4"}
    run_id = store.create_run(experiment, tags=tags).info.run_id
    store.log_artifacts(run_id, str(ROOT / "tests/stored/format-1/artifacts"))
    store.set_tag(run_id, "regstudy.store", original / "mlflow.db")
    store.set_terminated(run_id)
    shutil.copytree(original, copy)
    if copied == "only the database":
        shutil.rmtree(copy / "mlruns")
    before = contents(original)
    with chdir(copy):
        longer = study.resume(run_id, trials=8, **QUIET)
        assert len(longer.arms["l1"].trials) == 8
        assert copy.as_uri() in load_code(longer.folder)
        assert (copy / f"mlruns/1/{run_id}/artifacts/study.json").exists()
    assert contents(original) == before


def test_a_shared_stores_files_are_beside_it_and_the_model_loads_anywhere(tmp_path, monkeypatch):
    shared, caller = tmp_path / "shared %41", tmp_path / "caller"
    caller.mkdir()
    monkeypatch.chdir(caller)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/shared %2541/team.db")
    result = study.train(**ONE_SETTING)
    assert sorted(path.name for path in shared.iterdir()) == ["mlruns", "team.db"]
    assert [path.name for path in caller.iterdir()] == ["reports"]
    assert "report" in {file.path for file in mlflow.MlflowClient().list_artifacts(result.run_id)}
    run_load_line(result.folder, tmp_path / "elsewhere")


def test_a_location_that_someone_chose_is_kept(here):
    client(here).create_experiment("regstudy", str(here / "big disk"))
    result = study.train(**ONE_SETTING)
    assert (here / "big disk" / result.run_id / "artifacts/record.json").exists()
    assert not (here / "mlruns").exists()


def test_the_results_model_loads_beside_an_old_file_store(here):
    old_file_store(here)
    model = mlflow.pyfunc.load_model(study.train(**ONE_SETTING).model_uri)
    assert len(model.predict(np.ones((2, 200)))) == 2


def test_a_model_that_cannot_be_logged_does_not_cost_the_report(here, capsys):
    client(here).create_experiment("regstudy", str(here / "files"))
    (here / "files").mkdir()
    (here / "files/models").write_text("a file in the way")
    result = study.train(**ONE_SETTING)
    assert (result.model_uri, result.summary["model_uri"]) == ("", "")
    assert "its model could not be logged. NotADirectoryError" in capsys.readouterr().err
    assert "The model could not be logged" in result.report.read_text()
    assert {run.info.status for run in all_runs(client(here))} == {"FINISHED"}
    assert study.load().record == result.record


@pytest.mark.parametrize(
    ("location", "module", "package"),
    [("s3://b/x", "boto3", "boto3"), ("gs://b/x", "google.cloud", "google-cloud-storage")],
)
def test_an_artifact_stores_missing_package_is_named(here, location, module, package):
    if importlib.util.find_spec(module):
        pytest.skip(f"{package} is installed")
    client(here).create_experiment("regstudy", location)
    with pytest.raises(study.BadInput, match=f"needs the package {package}"):
        study.train(**ONE_SETTING)
