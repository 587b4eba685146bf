"""A study's run from start to end, and what is left in the store when it ends early."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from study.config.options import Options
from study.config.resolved import ResolvedExperiment
from study.engine.engine import Engine
from study.engine.executors import Pool
from study.engine.resources import Resources
from study.errors import BadInput, StudyError
from study.records import Manifest, Record
from study.report.wording import capital
from study.run.mended import check_same_training
from study.run.pipeline import Replay, Study
from study.run.progress import progress
from study.run.publish import publish
from study.run.report_folder import ReportFolder
from study.run.reproduce import method_changes
from study.run.result import Result
from study.run.terminal import Display, warn
from study.run.workload import workload
from study.tracking import connections, write_ahead
from study.tracking.client import STORE_ERRORS, impatient
from study.tracking.journal import Journal
from study.tracking.lease import Lease, TakenOver
from study.tracking.model_access import loadable_uri
from study.tracking.parent import FAILED_IN_CODE_TAG, REPORT, StudyRun
from study.tracking.store import Store
from study.usercode.failures import is_from_fitting


def execute(
    experiment: ResolvedExperiment,
    resources: Resources,
    options: Options,
    trainers: Pool,
    writers: Executor,
    stop_workers: Callable[[], None],
    files: Path,
    earlier: tuple[StudyRun, Manifest] | None = None,
    replay: Replay | None = None,
) -> Result:
    """Starts a study, or takes an `earlier` one up again. `files` is an empty scratch folder."""
    study = Study.of(experiment, resources)
    at_once = study.tasks_at_once(on_cluster=options.scheduler is not None)
    warn(study.plans[0].caution)
    if earlier is None:
        store = Store(create=True)
        ReportFolder.of(options, experiment, store, "RUN_ID").check()  # before there is a run
        run = StudyRun.start(store, study.manifest, options)
    else:
        run, manifest = earlier
        if not resources.code.matches(manifest.provenance.model_digest):
            check_same_training(study, Engine(trainers), run)
            manifest.provenance.model_digest = resources.code.digest
        study = replace(study, manifest=manifest)
        ReportFolder.of(options, experiment, run.store, run.id).check()
        warn(capital("".join(f"{text}." for text in method_changes(study.manifest))))
    warn(run.store.caution(run.run.info.experiment_id))
    if run.store.file:
        write_ahead.begin(run.store.file)
        connections.close_idle()  # new ones are set up for the log
    lease = Lease(run.client, run.id)
    try:
        run.reopen(options.launcher)
        run.describe(study.manifest)
        with progress(Display(options.quiet).console, workload(study.plans)) as meter:
            journal = Journal(run, lease, writers, meter, experiment, study.plans)
            record, fit = study.run(Engine(trainers, meter, at_once), journal, replay or {})
            meter.end_fitting()
            record = publish(record, fit, resources.source, journal, files)
            run.mark("FINISHED")
    except BaseException as error:
        stop_workers()  # first, so that none of them opens a run after the study has ended
        if not isinstance(error, TakenOver):
            with suppress(*STORE_ERRORS), impatient():
                if is_from_fitting(error):
                    run.client.set_tag(run.id, FAILED_IN_CODE_TAG, "true", synchronous=True)
                run.mark("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        if (explained := _explained(error, run)) is error:
            raise
        raise explained from error
    finally:
        lease.release()
    return replace(_delivered(record, run, options, files / REPORT), classes=resources.code.classes)


def _delivered(record: Record, run: StudyRun, options: Options, report: Path) -> Result:
    """Copies the report to the user's folder. If that fails, the study is finished all the same."""
    folder = ReportFolder.of(options, record.experiment, run.store, run.id)
    if record.model_error:
        warn(f"The study is finished, but its model could not be logged. {record.model_error}")
    try:
        folder.fill(report)
    except (BadInput, OSError) as error:
        kind = BadInput if isinstance(error, BadInput) else StudyError
        raise kind(
            f"The study is finished, but its report is not in {folder.path}: {error}\n"
            f"Write it with: study report {run.id} --out DIR"
        ) from error
    return Result(record, folder.path, loadable_uri(record, run.store))


def _explained(error: BaseException, run: StudyRun) -> BaseException:
    """The error to raise, with advice on how to continue the study."""
    if isinstance(error, BadInput | TakenOver):
        return error
    how = f"Finished rounds are kept. Go on with: study resume {run.id}"
    if isinstance(error, BrokenExecutor | CancelledError) or type(error).__name__ == "KilledWorker":
        return StudyError(f"A worker was lost; it may have run out of memory. {how}")
    if isinstance(error, STORE_ERRORS) and not is_from_fitting(error):
        cause = run.store.cause(error)
        return StudyError(f"The study could not be written to {run.store}: {cause}\n{how}")
    error.add_note(how)
    return error
