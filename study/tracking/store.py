"""Opens the tracking store, and finds experiments and studies in it."""

import getpass
import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path

import mlflow
from filelock import FileLock
from mlflow import MlflowException
from mlflow.entities import Run
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import SQLAlchemyError

from study.errors import BadInput, StudyError, first_line, without_credentials
from study.folders import check_writable
from study.tracking import connections, locations, write_ahead
from study.tracking.client import STORE_ERRORS, Refused, client_for, impatient, missing_package
from study.tracking.schema import check_schema

DEFAULT_EXPERIMENT = "regstudy"
FORMAT_TAG = "regstudy.format"  # marks a study's run
IS_STUDY = f"tags.`{FORMAT_TAG}` LIKE '%'"
SQLITE = "sqlite:///"
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")


def machine_lock(name: str) -> FileLock:
    """A lock among this user's processes on this machine. MLflow has no lock of its own.

    A lock's file is never removed, so all names share 16 of them.
    """
    owner, key = (hashlib.sha256(text.encode()).hexdigest() for text in (user(), name))
    return FileLock(Path(tempfile.gettempdir()) / f"regstudy-{owner[:16]}-{key[0]}.lock")


def user() -> str:
    try:
        return os.environ.get("MLFLOW_TRACKING_USERNAME") or getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return "unknown"


def _create_sqlite(path: Path) -> None:
    """Creates the database under another name, and moves it into place once it is complete.

    MLflow's migrations take no lock, and cannot be resumed if they are interrupted.
    """
    check_writable(path.parent, "the store")
    path.parent.mkdir(parents=True, exist_ok=True)
    with machine_lock(str(path)), tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        if not path.exists():
            with chdir(path.parent):  # MLflow puts its Default experiment in the working folder
                client_for(f"{SQLITE}{folder}/new.db").search_experiments(max_results=1)
            write_ahead.mark_as_ours(Path(folder, "new.db"))
            # No file of the user's has this name.
            new = path.with_name(f".{path.name}.{Path(folder).name}")
            Path(shutil.copyfile(f"{folder}/new.db", new)).replace(path)


class Store:
    def __init__(self, create: bool = False) -> None:
        """MLflow's own choice of store, with a file's path made absolute for the workers."""
        self.file: Path | None = None
        chosen = mlflow.is_tracking_uri_set()
        self.uri = mlflow.get_tracking_uri() if chosen else f"{SQLITE}mlflow.db"
        try:
            if self.uri.startswith(SQLITE):
                self._use_file(create)
            if self.is_database:
                self._check_database()
            with impatient():
                self.client = client_for(self.uri)
                self.client.search_experiments(max_results=1)
        except Refused:
            raise
        except STORE_ERRORS as error:
            raise self._refusal(error) from None

    def _check_database(self) -> None:
        """MLflow would migrate an older database, and try an absent server for minutes."""
        waits = self.uri.startswith(("postgresql", "mysql"))
        patience = {"connect_timeout": 10} if waits else {"timeout": 10}
        try:
            engine = create_engine(self.uri, connect_args=patience, poolclass=NullPool)
            connection = engine.connect()
        except ImportError as error:
            raise missing_package(error, self.uri) from None
        except (SQLAlchemyError, ValueError) as error:
            if self.file:
                raise self._refusal(error) from None
            raise StudyError(
                f"The database {self} cannot be reached: {self.cause(error)}"
            ) from None
        with connection:
            check_schema(connection, str(self))
        connections.watch(self.uri, self.file)

    def cause(self, error: BaseException) -> str:
        """The first line of a library's message, without credentials."""
        return first_line(str(error).replace(self.uri, str(self)))

    def _use_file(self, create: bool) -> None:
        name, mark, options = self.uri.removeprefix(SQLITE).partition("?")
        if name == ":memory:":
            raise BadInput(
                "A store in memory would lose the study. Name a file, as in sqlite:///my.db."
            )
        path = self.file = locations.sqlite_file(self.uri)
        assert path is not None
        self.uri = SQLITE + path.as_posix().replace("%", "%25").replace("?", "%3F") + mark + options
        if not path.exists():
            if not create:
                raise BadInput(
                    f"There is no store at {path}. Run a study here, or set MLFLOW_TRACKING_URI."
                )
            _create_sqlite(path)

    def _refusal(self, error: Exception) -> StudyError:
        cause = self.cause(error)
        if self.is_server:
            return StudyError(f"The tracking server {self} cannot be reached: {cause}")
        return BadInput(f"MLflow {mlflow.__version__} cannot open the store {self}: {cause}")

    def __str__(self) -> str:
        return without_credentials(self.uri)

    @property
    def is_database(self) -> bool:
        return self.uri.startswith(_DATABASES)

    @property
    def is_server(self) -> bool:
        return self.uri.startswith(("http://", "https://"))

    def experiment_id(self, name: str | None) -> str:
        if name is None and (chosen := os.environ.get("MLFLOW_EXPERIMENT_ID")):
            try:
                name = self.client.get_experiment(chosen).name
            except MlflowException:
                raise BadInput(
                    f"MLFLOW_EXPERIMENT_ID is {chosen}, which is not in the store {self}."
                ) from None
        name = name or os.environ.get("MLFLOW_EXPERIMENT_NAME") or DEFAULT_EXPERIMENT
        if (found := self.client.get_experiment_by_name(name)) is None:
            folder = self.file.parent if self.file else Path.cwd()
            location = locations.new_location(folder, name) if self.is_database else None
            if location:  # before the experiment is tied to it for good
                self.check_writable(location)
            try:
                return self.client.create_experiment(name, location)
            except MlflowException as error:  # another study may just have created it
                if (found := self.client.get_experiment_by_name(name)) is None:
                    raise BadInput(
                        f"The experiment '{name}' cannot be created: {self.cause(error)}"
                    ) from None
        if found.lifecycle_stage != "active":
            raise BadInput(
                f"The experiment '{name}' is deleted. Restore it, or use --experiment-name."
            )
        return str(found.experiment_id)

    def check_writable(self, location: str) -> None:
        """`location` is where MLflow has recorded the files of an experiment or a run."""
        if self.file:  # SQLite writes its journal beside the database
            check_writable(self.file.parent, "the store")
        if folder := locations.folder_to_write(self.file, location):
            check_writable(folder, "the store's files")

    def caution(self, experiment_id: str) -> str:
        """What to tell the user if an experiment's files are not where others will look."""
        experiment = self.client.get_experiment(experiment_id)
        location = experiment.artifact_location
        folder = locations.folder_to_write(self.file, location)
        if folder is None or not self.is_database or not locations.is_default(location):
            return ""
        if self.file is None:
            return (
                f"The database holds no files, so this study's are in {folder}. Only those who "
                "can reach that folder can open the study. To share it, use a tracking server, or "
                "an experiment made with: mlflow experiments create -n NAME -l SHARED_LOCATION"
            )
        if locations.mlflow_finds(folder, location):
            return ""
        recorded = locations.as_path(location)
        assert recorded is not None
        link = f" To see the files of this one there, make {recorded} a link to {folder}."
        return (
            f"regstudy keeps the files of the experiment '{experiment.name}' beside the store, in "
            f"{folder}. MLflow's UI and its models:/ URIs still look in {recorded}. They work for "
            f"studies under a new --experiment-name.{'' if recorded.exists() else link}"
        )

    def runs(self, experiment_ids: list[str], condition: str, page: int = 1000) -> Iterator[Run]:
        """All that match, the latest first."""
        token = None
        while True:
            found = self.client.search_runs(
                experiment_ids, condition, max_results=page, page_token=token
            )
            yield from found
            if not (token := found.token):
                return

    def _experiment_ids(self) -> list[str]:
        ids, token = [], None
        while True:
            found = self.client.search_experiments(page_token=token)
            ids += [experiment.experiment_id for experiment in found]
            if not (token := found.token):
                return ids

    def latest(self) -> Run | None:
        """This user's latest study."""
        studies = self.runs(self._experiment_ids(), IS_STUDY, page=50)
        return next((run for run in studies if run.data.tags.get("mlflow.user") == user()), None)

    def find(self, run_id: str | None) -> Run:
        if run_id is None:
            if (run := self.latest()) is None:
                raise BadInput(f"The store {self} holds no study of yours. Name one by its run id.")
            return run
        try:
            run = self.client.get_run(run_id)
        except MlflowException as error:
            if error.error_code not in ("RESOURCE_DOES_NOT_EXIST", "INVALID_PARAMETER_VALUE"):
                raise
            raise BadInput(f"The store {self} holds no run '{run_id}'.") from None
        if FORMAT_TAG not in run.data.tags:
            parent = run.data.tags.get("mlflow.parentRunId")
            raise BadInput(
                f"Run {run_id} is not a study." + (f" Its parent is {parent}." if parent else "")
            )
        if run.info.lifecycle_stage != "active":
            raise BadInput(f"Study {run_id} is deleted. Restore it in MLflow first.")
        return run


def end_if_running(run_id: str) -> None:
    with impatient():
        client = Store().client
        if client.get_run(run_id).info.status == "RUNNING":
            client.set_terminated(run_id, "KILLED")
