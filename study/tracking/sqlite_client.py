"""An MLflow client that keeps a SQLite store's files beside the database, wherever that is now."""

import shutil
from pathlib import Path
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import FileInfo, Run

from study.tracking import connections
from study.tracking.locations import folder_to_read, folder_to_write


class SqliteClient(MlflowClient):
    """Locations that are not local, such as buckets, are left to MLflow."""

    def __init__(self, uri: str, database: Path) -> None:
        connections.watch(uri)
        super().__init__(uri)
        self.database = database
        self._locations: dict[str, str] = {}

    def _location(self, run_id: str) -> str:
        if run_id not in self._locations:
            self._locations[run_id] = self.get_run(run_id).info.artifact_uri
        return self._locations[run_id]

    def create_run(self, *arguments: Any, **keywords: Any) -> Run:
        """Notes where the run's files belong, which would otherwise take a query of its own."""
        run = super().create_run(*arguments, **keywords)
        self._locations[run.info.run_id] = run.info.artifact_uri
        return run

    def log_artifact(self, run_id: str, local_path: Any, artifact_path: str | None = None) -> None:
        if folder := folder_to_write(self.database, self._location(run_id)):
            _copy(Path(local_path), folder / (artifact_path or "") / Path(local_path).name)
        else:
            super().log_artifact(run_id, local_path, artifact_path)

    def log_artifacts(self, run_id: str, local_dir: str, artifact_path: str | None = None) -> None:
        if folder := folder_to_write(self.database, self._location(run_id)):
            _copy(Path(local_dir), folder / (artifact_path or ""))
        else:
            super().log_artifacts(run_id, local_dir, artifact_path)

    def log_model_artifacts(
        self, model_id: str, local_dir: str, artifact_path: str | None = None
    ) -> None:
        location = self.get_logged_model(model_id).artifact_location
        if folder := folder_to_write(self.database, location):
            _copy(Path(local_dir), folder / (artifact_path or ""))
        else:
            super().log_model_artifacts(model_id, local_dir, artifact_path)

    def list_artifacts(self, run_id: str, path: str | None = None) -> list[FileInfo]:
        if folder := folder_to_read(self.database, self._location(run_id)):
            return [
                FileInfo(file.relative_to(folder).as_posix(), file.is_dir(), None)
                for file in sorted((folder / (path or "")).glob("[!.]*"))
            ]
        return super().list_artifacts(run_id, path)

    def download_artifacts(self, run_id: str, path: str, dst_path: str | None = None) -> str:
        """Local files are read in place, so the caller must leave them as they are."""
        if folder := folder_to_read(self.database, self._location(run_id)):
            return str(folder / path)
        return super().download_artifacts(run_id, path, dst_path)


def _copy(source: Path, target: Path) -> None:
    """Without the source's permissions, since a temporary folder's would shut teammates out."""
    if source.is_dir():
        for child in source.iterdir():
            _copy(child, target / child.name)
    else:
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{target.name}.partial")
        Path(shutil.copyfile(source, partial)).replace(target)


def copy_beside(database: Path | None, location: str) -> None:
    """Brings a run's files beside the database, so that adding to them changes no other store."""
    source, target = folder_to_read(database, location), folder_to_write(database, location)
    if source and target and source != target:
        partial = target.with_name(f".{target.name}.partial")
        partial.mkdir(parents=True, exist_ok=True)
        _copy(source, partial)
        partial.replace(target)
