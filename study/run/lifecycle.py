"""A study's run from start to end, and what is left in the store when it ends early."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import suppress

from study.comparison.compare import work
from study.comparison.plan import plan
from study.config.experiment import Experiment
from study.config.loading import sweep_points
from study.engine.engine import Engine
from study.engine.executors import Pool
from study.engine.resources import Resources
from study.errors import BadInput, StudyError
from study.records import Manifest, Record
from study.run.options import Options
from study.run.provenance import provenance
from study.run.resolve import resolve
from study.run.result import Result
from study.run.runner import Study
from study.run.terminal import Display
from study.tracking.client import STORE_ERRORS, impatient
from study.tracking.journal import Journal
from study.tracking.lease import Lease, TakenOver
from study.tracking.parent import StudyRun
from study.tracking.store import Store


def execute(
    experiment: Experiment,
    resources: Resources,
    options: Options,
    trainers: Pool,
    writers: Executor,
    stop_workers: Callable[[], None],
    earlier: tuple[StudyRun, Manifest] | None = None,
    replay: Record | None = None,
) -> Result:
    """Starts a study, or takes an `earlier` one up again."""
    display, table = Display(options.quiet), resources.table
    if table is not None:
        display.describe(table.description)
    experiment = resolve(experiment, resources)
    plans = [plan(case, resources) for case in sweep_points(experiment)]
    if earlier is None:
        manifest = Manifest(
            experiment=experiment,
            provenance=provenance(experiment, resources),
            description=table and table.description,
        )
        run = StudyRun.start(Store(create=True), manifest, options)
    else:
        run, manifest = earlier
    lease = Lease(run.client, run.id)
    try:
        run.reopen(options.launcher)
        run.describe(manifest)
        journal, folder = Journal(run, lease, writers), options.folder(run.id)
        with display.progress(sum(map(work, plans))) as advance:
            study = Study(
                manifest, plans, resources, Engine(trainers, advance), writers, run, journal, folder
            )
            record = study.run_all(replay)
        run.mark("FINISHED")
    except BaseException as error:
        stop_workers()  # first, so that none of them opens a run after the study has ended
        if not isinstance(error, TakenOver):
            with suppress(*STORE_ERRORS), impatient():
                run.mark("KILLED" if isinstance(error, KeyboardInterrupt) else "FAILED")
        if (explained := _explained(error, run)) is error:
            raise
        raise explained from error
    finally:
        lease.release()
    return Result(record, folder)


def _explained(error: BaseException, run: StudyRun) -> BaseException:
    """The error to raise, with how to go on."""
    if isinstance(error, BadInput | TakenOver):
        return error
    how = f"Finished rounds are kept. Go on with: study resume {run.id}"
    if isinstance(error, BrokenExecutor | CancelledError) or type(error).__name__ == "KilledWorker":
        return StudyError(f"A worker was lost; it may have run out of memory. {how}")
    if isinstance(error, STORE_ERRORS):
        cause = run.store.cause(error)
        return StudyError(f"The study could not be written to {run.store}: {cause}\n{how}")
    error.add_note(how)
    return error
