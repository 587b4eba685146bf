"""Opens a stored study, to report on it, resume it or reproduce it.

The slow imports are inside the functions, so that `import study` stays quick.
"""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.api.execution import gather_resources
from study.config import loading
from study.config.defaults import lookup, merged
from study.config.experiment import Experiment, changed
from study.config.options import Options, input_files
from study.config.references import file_keys
from study.config.resolved import ResolvedExperiment
from study.errors import BadInput

if TYPE_CHECKING:
    from study.engine.resources import Resources
    from study.records import Manifest
    from study.run.result import Result
    from study.tracking.parent import StudyRun


def open_study(run_id: str | None) -> StudyRun:
    from study.tracking.parent import StudyRun
    from study.tracking.store import Store

    store = Store()
    return StudyRun(store, store.find(run_id))


def rebuild_report(stored: StudyRun, options: Options) -> Result:
    """Writes the report of a finished study from its record, without the user's data or code."""
    record, store = stored.record(), stored.store
    from study.report.files import write_report
    from study.run.report_folder import ReportFolder
    from study.run.result import Result
    from study.run.terminal import warn
    from study.tracking.model_access import loadable_uri, located

    moved = input_files(stored.moved_files(record.experiment))
    options, record = replace(options, inputs=(*options.inputs, *moved)), located(record, store)
    folder = ReportFolder.of(options, record.experiment, store, stored.id)
    with tempfile.TemporaryDirectory() as report:
        write_report(record, Path(report))
        folder.fill(Path(report))
    warn(store.caution(stored.run.info.experiment_id))
    return Result(record, folder.path, loadable_uri(record, store))


def with_moved_files(
    stored: StudyRun, experiment: Experiment, settings: Mapping[str, Any]
) -> Experiment:
    """The stored experiment with new paths to its files and code. Nothing else may change."""
    if lookup(settings, "data.path") and experiment.data.kind == "synthetic":
        raise BadInput("This study draws synthetic data, so it takes no --data.")
    moved = loading.overridden(experiment, merged(stored.moved_files(experiment), settings))
    before, after = (dict(loading.flattened(each.model_dump())) for each in (experiment, moved))
    for key in sorted({*before, *after} - {*file_keys(experiment.model_dump()), "data.factory"}):
        if before.get(key) != after.get(key):
            advice = (
                "Use --trials." if key == "search.trials" else "Start a new one with study run."
            )
            raise BadInput(f"{key} cannot change in a stored study. {advice}")
    return moved


def with_more_trials(
    stored: StudyRun, experiment: ResolvedExperiment, trials: int
) -> ResolvedExperiment:
    """The stored experiment with a new total of trials for each arm."""
    from study.tracking.checkpoints import last_round

    search = experiment.search
    trials = loading.overridden(experiment, {"search": {"trials": trials}}).search.trials
    if not search.control:
        raise BadInput("This run trained one setting, so there is no search to extend.")
    if search.sampler == "grid":
        raise BadInput(
            "A grid search cannot be extended, because a finer grid has other points. "
            "Start a new study."
        )
    if trials <= (begun := last_round(stored)):
        raise BadInput(
            "--trials is the new total for each arm, and the study already has "
            f"{begun + search.round_size} trials in each."
        )
    return changed(experiment, search=changed(search, trials=trials))


def reload_resources(
    manifest: Manifest,
    relocated: Experiment,
    objects: Mapping[str, Any],
    may_be_mended: bool = False,
) -> Resources:
    """Loads the user's data and code again, and checks that they have not changed.

    `may_be_mended` allows changed code, for a study that failed with an error in that code.
    """
    from study.run.provenance import provenance
    from study.run.rereading import check_same_reading, refusals_explained

    with refusals_explained():
        resources = gather_resources(relocated, objects)
    was, now = manifest.provenance, provenance(manifest.experiment, resources)
    if was.data_digest != now.data_digest:
        check_same_reading(manifest.description, resources.source.description)
    if may_be_mended or resources.code.matches(was.model_digest):
        now.model_digest = was.model_digest
    for what, key in (("data", "data_digest"), ("code", "model_digest")):
        if getattr(was, key) != getattr(now, key):
            raise BadInput(
                f"The {what} has changed since the study began: its checksum was "
                f"{getattr(was, key)} and is now {getattr(now, key)}. Supply the original, or "
                "start a new study."
            )
    return resources
