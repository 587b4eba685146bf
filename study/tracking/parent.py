"""A study's own run: what it stores, and how that is read back."""

import json
import math
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from mlflow.entities import Metric, Param, Run, RunTag

from study.config.defaults import lookup, merged
from study.config.experiment import Experiment, changed
from study.config.loading import flattened, nested
from study.config.options import Options
from study.config.references import DATA_FILES, file_keys
from study.errors import BadInput
from study.records import FORMAT, Manifest, Record
from study.regularizers.combination import PLUS
from study.tracking.datasets import dataset
from study.tracking.lease import Lease
from study.tracking.locations import folder_to_write
from study.tracking.naming import MADE_UP, study_name
from study.tracking.sqlite_client import copy_beside
from study.tracking.store import FORMAT_TAG, Store, user
from study.tracking.trials import Parent

M = TypeVar("M", bound=Manifest)

MANIFEST, RECORD, REPORT = "study.json", "record.json", "report"
TRIALS_TAG = "regstudy.trials"  # a resume may raise it, and MLflow's params cannot change
FILE_TAG = "regstudy.store"  # where the SQLite file was when the study began
FAILED_IN_CODE_TAG = "regstudy.failed_in_code"  # so a resume may bring mended code
LAUNCHER_TAG = "regstudy.launcher"


def _key(name: str) -> str:
    """MLflow takes no plus sign in the name of a param or a metric."""
    return name.replace(PLUS, "_plus_")


class StudyRun:
    def __init__(self, store: Store, run: Run) -> None:
        self.store, self.client, self.run = store, store.client, run
        self.id: str = run.info.run_id
        if (stored := int(run.data.tags[FORMAT_TAG])) > FORMAT:
            raise BadInput(
                f"Study {self.id} is stored in format {stored}, and this regstudy reads up to "
                f"format {FORMAT}. Upgrade regstudy to open it."
            )

    @classmethod
    def start(cls, store: Store, manifest: Manifest, options: Options) -> "StudyRun":
        """Adopts the run that `mlflow run` made, unless the study belongs in another experiment."""
        client, experiment_id = store.client, store.experiment_id(options.experiment_name)
        store.check_writable(client.get_experiment(experiment_id).artifact_location)
        source, launcher, run_name = manifest.provenance, options.launcher, options.run_name
        made = client.get_run(launcher) if launcher else None
        if made and not MADE_UP.fullmatch(made.info.run_name):  # from `mlflow run --run-name`
            run_name = run_name or made.info.run_name
        run_name = run_name or options.tags.get("mlflow.runName")
        tags = {
            **options.tags,
            FORMAT_TAG: str(FORMAT),
            "mlflow.user": user(),
            **({FILE_TAG: str(store.file)} if store.file else {}),
            "seed": str(manifest.experiment.seed),
            "mlflow.runName": run_name or study_name(manifest, options.origin),
            **({"mlflow.source.git.commit": source.git_commit} if source.git_commit else {}),
            **{key: str(value) for key, value in flattened(source.model_dump())},
        }
        if made and made.info.experiment_id == experiment_id and FORMAT_TAG not in made.data.tags:
            launcher = made.info.run_id
            client.log_batch(
                launcher, tags=[RunTag(*tag) for tag in tags.items()], synchronous=True
            )
            return cls(store, client.get_run(launcher))
        return cls(store, client.create_run(experiment_id, tags=tags))

    @property
    def failed_in_code(self) -> bool:
        return FAILED_IN_CODE_TAG in self.run.data.tags

    @property
    def as_parent(self) -> Parent:
        return Parent(self.store.uri, self.run.info.experiment_id, self.id, user())

    def describe(self, manifest: Manifest) -> None:
        """Stores the manifest once, and its settings as params where `mlflow run` left room."""
        if MANIFEST not in self.files():
            self.client.log_text(self.id, manifest.model_dump_json(indent=1), MANIFEST)
        settings = flattened(manifest.experiment.model_dump(mode="json"))
        params = [
            Param(_key(key), value if isinstance(value, str) else json.dumps(value))
            for key, value in settings
            if _key(key) not in self.run.data.params
        ]
        tags = [RunTag(FORMAT_TAG, str(FORMAT))]  # an older study goes on in this format
        self.client.log_batch(self.id, params=params, tags=tags, synchronous=True)
        if not (self.run.inputs and self.run.inputs.dataset_inputs):
            self.client.log_inputs(self.id, [dataset(manifest)])
        self.client.set_tag(
            self.id, TRIALS_TAG, manifest.experiment.search.trials, synchronous=True
        )

    def files(self, folder: str | None = None) -> list[str]:
        return [file.path for file in self.client.list_artifacts(self.id, folder)]

    def _read(self, name: str, kind: type[M]) -> M | None:
        """None if the file is absent, or was cut short by a kill or a full disk."""
        if name not in self.files():
            return None
        with tempfile.TemporaryDirectory() as folder:
            content = Path(self.client.download_artifacts(self.id, name, folder)).read_bytes()
        try:
            parsed = json.loads(content)
        except ValueError:
            return None
        return kind.model_validate(parsed)

    def manifest(self) -> Manifest:
        if (manifest := self._read(MANIFEST, Manifest)) is None:
            if TRIALS_TAG in self.run.data.tags:
                raise self._missing_files()
            Lease(self.client, self.id).release()  # refuses if it is only just starting
            self.mark("FAILED")
            raise BadInput(
                f"Study {self.id} ended before its first trial. Start it again with study run."
            )
        search = manifest.experiment.search
        search = changed(search, trials=int(self.run.data.tags.get(TRIALS_TAG, search.trials)))
        manifest.experiment = changed(manifest.experiment, search=search)
        return manifest

    def _missing_files(self) -> BadInput:
        location = self.run.info.artifact_uri
        return BadInput(
            f"The files of study {self.id} are missing from "
            f"{folder_to_write(self.store.file, location) or location}."
            + " Keep the folder mlruns beside the database."
            * bool(self.store.file)
        )

    def record(self) -> Record:
        if (record := self._read(RECORD, Record)) is None:
            if self.run.info.status == "FINISHED":
                raise self._missing_files()
            raise BadInput(
                f"Study {self.id} has not finished. Finish it with: study resume {self.id}"
            )
        return record

    def download_report(self, folder: Path) -> list[Path]:
        if not self.files(REPORT):
            return []
        return list(Path(self.client.download_artifacts(self.id, REPORT, str(folder))).iterdir())

    def check_writable(self) -> None:
        """Refuses to go on in a copied database whose files would still be the original's."""
        location = self.run.info.artifact_uri
        first, own = self.run.data.tags.get(FILE_TAG), self.store.file
        for original in (Path(first), own.with_name(Path(first).name)) if first and own else ():
            if own and original.is_file() and not original.samefile(own):
                theirs, ours = (folder_to_write(file, location) for file in (original, own))
                if (theirs and theirs.resolve()) == (ours and ours.resolve()):
                    raise BadInput(
                        f"This store is a copy of {original}, and shares its files. Resume there."
                    )
        self.store.check_writable(location)

    def moved_files(self, experiment: Experiment) -> dict[str, Any]:
        """Settings that point to the data and code files that have moved along with the store."""
        first, own, moved = self.run.data.tags.get(FILE_TAG), self.store.file, []
        if first is None or own is None:
            return {}
        for key in file_keys(experiment.model_dump()):
            value = str(lookup(experiment.model_dump(), key))
            if Path(value).is_relative_to(Path(first).parent):
                now = str(own.parent / Path(value).relative_to(Path(first).parent))
                file = now if key in DATA_FILES else now.rpartition(":")[0]  # FILE:NAME
                moved += [nested(key, now)] if Path(file).exists() else []
        return merged(*moved)

    def children(self, condition: str = "") -> Iterator[Run]:
        own = f"tags.mlflow.parentRunId = '{self.id}'"
        return self.store.runs([self.run.info.experiment_id], own + condition)

    def log_figures(self, figures: Mapping[str, float], **of_model: str) -> None:
        """MLflow draws a figure at step 0 as a bar. An extension may add a step.

        `of_model` ties the figures to a logged model and its data set.
        """
        now, held, metrics = int(time.time() * 1000), self.run.data.metrics, []
        for key, value in ((_key(name), value) for name, value in figures.items()):
            if math.isfinite(value) and (of_model or held.get(key) != value):
                history = self.client.get_metric_history(self.id, key) if key in held else []
                step = max((point.step + 1 for point in history), default=0)
                metrics.append(Metric(key, value, now, step, **of_model))
        self.client.log_batch(self.id, metrics, synchronous=True)

    def mark(self, status: str) -> None:
        """Ends the study, and whatever it or an earlier attempt left running."""
        for child in list(self.children(" AND attributes.status = 'RUNNING'")):
            self.client.set_terminated(child.info.run_id, "KILLED")
            # Every trial has its run, so this one is a duplicate from a retry.
            if status == "FINISHED":
                self.client.delete_run(child.info.run_id)
        self.client.set_terminated(self.id, status)

    def reopen(self, launcher: str | None) -> None:
        """`launcher` is the run that `mlflow run` made for this attempt."""
        copy_beside(self.store.file, self.run.info.artifact_uri)
        earlier = self.run.data.tags.get(LAUNCHER_TAG)
        if (
            earlier
            and earlier != launcher
            and self.client.get_run(earlier).info.status == "RUNNING"
        ):
            self.client.set_terminated(earlier, "KILLED")
        if launcher and launcher != self.id:
            self.client.set_tag(self.id, LAUNCHER_TAG, launcher, synchronous=True)
        self.client.update_run(self.id, "RUNNING")
