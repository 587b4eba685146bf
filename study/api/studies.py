"""regstudy from Python. The command line calls these same functions.

Slow imports wait until the settings are known to be good, and until the workers have started.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from study.api.keywords import Keywords, split_keywords
from study.config import loading
from study.config.defaults import lookup, merged
from study.config.experiment import Experiment, changed
from study.config.options import Options, input_files
from study.config.references import code_keys, file_keys
from study.config.resolved import ResolvedExperiment
from study.errors import BadInput
from study.process_state import isolated
from study.regularizers import CONTROL

if TYPE_CHECKING:
    from study.engine.resources import Resources
    from study.records import Manifest
    from study.run.pipeline import Replay
    from study.run.reproduce import Reproduction
    from study.run.result import Result
    from study.tracking.parent import StudyRun

Source = str | Path | Mapping[str, Any] | None


def _given(source: Source, keywords: Keywords) -> tuple[Experiment, dict[str, Any], Options]:
    file, base = (None, source) if isinstance(source, Mapping) else (source, None)
    settings, objects, options = split_keywords(keywords, base)
    is_default = not ({"data", "model"} & settings.keys() or code_keys(settings))
    origin = Path(file).stem if file else loading.DEFAULT * is_default
    return loading.load(file, settings), objects, replace(options, origin=origin)


def _gathered(experiment: Experiment, objects: Mapping[str, Any]) -> Resources:
    from study.engine.resources import Supplied, gather

    return gather(experiment, Supplied(**objects))


def _executed(
    experiment: Experiment,
    resources: Resources,
    options: Options,
    earlier: tuple[StudyRun, Manifest] | None = None,
    replay: Replay | None = None,
) -> Result:
    from study.run.resolve import resolve
    from study.run.terminal import Display
    from study.run.workers import start_workers

    display = Display(options.quiet)
    if resources.source.description:
        display.describe(resources.source.description)
    resolved = resolve(experiment, resources)
    with tempfile.TemporaryDirectory() as files, ExitStack() as stack:
        trainers, writers = start_workers(stack, resolved, resources, options, display.note)
        from study.run.lifecycle import execute

        return execute(
            resolved,
            resources,
            options,
            trainers,
            writers,
            stack.close,
            Path(files),
            earlier,
            replay,
        )


@isolated()
def run(experiment: Source = None, **keywords: Unpack[Keywords]) -> Result:
    """Searches, confirms and reports. `experiment` is a YAML file, a shipped name or a mapping."""
    loaded, objects, options = _given(experiment, keywords)
    return _executed(loaded, _gathered(loaded, objects), options)


@isolated()
def train(
    experiment: Source = None,
    *,
    strength: float | None = None,
    lr: float | None = None,
    arm: str | None = None,
    **keywords: Unpack[Keywords],
) -> Result:
    """One setting, with no search. `strength` is λ, or the arm's own k, rate, radius or epoch."""
    study, objects, options = _given(experiment, keywords)
    arm = arm or ("l2" if strength else CONTROL)
    name = study.regularizer(arm).strength
    if name is None and strength:
        raise BadInput(f"The arm '{CONTROL}' has no strength. Leave --lambda or --arm out.")
    for flag, value in (("--lambda", strength), ("--lr", lr)):
        if value is not None and not 0 <= value < math.inf:
            raise BadInput(f"{flag} is {value:g}, but it cannot be negative, and must be finite.")
    ranges = study.search.ranges_of(arm) | {
        key: (value, value)
        for key, value in ((name, strength), ("lr", lr))
        if key and value is not None
    }
    pinned = {key: ends for key, ends in ranges.items() if ends[0] == ends[1]}
    for key in filter(None, (name, None if study.training.exact else "lr")):
        if key not in pinned:
            raise BadInput(
                f"study train needs {'--lr' if key == 'lr' else '--lambda'} for the arm '{arm}'."
            )
    defaults = {key: (value, value) for key, value in study.regularizer(arm).neutral.items()}
    own = {key: ends for key, ends in (defaults | pinned).items() if key in (*defaults, "lr")}
    search = changed(study.search, arms=(arm,), control=False, ranges=own, arm_ranges={})
    single = loading.overridden(changed(study, search=search, vary=None))
    return _executed(single, _gathered(single, objects), options)


def _stored(run_id: str | None) -> StudyRun:
    from study.tracking.parent import StudyRun
    from study.tracking.store import Store

    store = Store()
    return StudyRun(store, store.find(run_id))


@isolated()
def load(run_id: str | None = None, out: str | Path | None = None) -> Result:
    """A finished study (by default your latest), with its report rebuilt from the store alone."""
    options = Options.of(out=out)
    return _reported(_stored(run_id), options)


def _reported(stored: StudyRun, options: Options) -> Result:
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


def _relocated(stored: StudyRun, experiment: Experiment, settings: Mapping[str, Any]) -> Experiment:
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


def _extended(stored: StudyRun, experiment: ResolvedExperiment, trials: int) -> ResolvedExperiment:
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


def _supplied_again(
    manifest: Manifest,
    relocated: Experiment,
    objects: Mapping[str, Any],
    may_be_mended: bool = False,
) -> Resources:
    """Loads the user's rows and code again, and checks that they have not changed."""
    from study.run.provenance import provenance
    from study.run.rereading import check_same_reading, refusals_explained

    with refusals_explained():
        resources = _gathered(relocated, objects)
    was, now = manifest.provenance, provenance(manifest.experiment, resources)
    if was.data_digest != now.data_digest:
        check_same_reading(manifest.description, resources.source.description)
    if may_be_mended or resources.code.matches(was.model_digest):
        now.model_digest = was.model_digest
    for what, key in (("data", "data_digest"), ("code", "model_digest")):
        if getattr(was, key) != getattr(now, key):
            raise BadInput(
                f"The {what} has changed since the study began: its digest was {getattr(was, key)} "
                f"and is {getattr(now, key)}. Supply the original, or start a new study."
            )
    return resources


@isolated()
def resume(run_id: str | None = None, **keywords: Unpack[Keywords]) -> Result:
    """Finishes an interrupted study in its own run. With `trials`, extends a finished one."""
    trials = keywords.pop("trials", None)
    settings, objects, options = split_keywords(keywords)
    stored = _stored(run_id)
    manifest = stored.manifest()
    if trials is not None and trials != manifest.experiment.search.trials:
        manifest.experiment = _extended(stored, manifest.experiment, trials)
    elif stored.run.info.status == "FINISHED":
        from study.run.terminal import Display

        _relocated(stored, manifest.experiment, settings)
        Display(options.quiet).note(
            f"Study {stored.id} is already finished. To resume another, name it."
        )
        return _reported(stored, options)
    stored.check_writable()
    relocated = _relocated(stored, manifest.experiment, settings)
    resources = _supplied_again(manifest, relocated, objects, stored.failed_in_code)
    options = replace(options, inputs=input_files(relocated.model_dump()))
    return _executed(manifest.experiment, resources, options, earlier=(stored, manifest))


@isolated()
def reproduce(run_id: str, **keywords: Unpack[Keywords]) -> Reproduction:
    """Runs a stored study again, as a new one, and compares the two."""
    from study.run.provenance import differences, provenance
    from study.run.reproduce import Reproduction, method_changes, mismatches
    from study.tracking.checkpoints import stored_settings

    settings, objects, options = split_keywords(keywords)
    stored = _stored(run_id)
    record = stored.record()
    relocated = _relocated(stored, record.experiment, settings)
    resources = _supplied_again(record, relocated, objects)
    changes = differences(record.provenance, provenance(record.experiment, resources))
    changes += method_changes(record)
    tags = {"mlflow.runName": f"{stored.run.info.run_name[:200]} (reproduced)", **options.tags}
    options = replace(options, tags={**tags, "reproduces": run_id})
    # With other versions or hardware, a sampler would turn differences in the last digits into
    # other trials. So the stored settings are trained again instead.
    replay = stored_settings(stored) if changes else None
    result = _executed(relocated, resources, options, replay=replay)
    return Reproduction(result, changes, mismatches(record, result.record, exact=not changes))
