"""A study's run from start to end, and what is left in the store when it ends early."""

from collections.abc import Callable
from concurrent.futures import BrokenExecutor, CancelledError, Executor
from contextlib import suppress

from study.comparison import work
from study.config.experiment import Experiment
from study.config.loading import cases
from study.engine.executors import Pool
from study.engine.lab import Lab
from study.errors import BadInput, StudyError
from study.materials import Materials
from study.options import Options
from study.planning import plan
from study.provenance import provenance
from study.records import Manifest, Record
from study.resolving import resolve
from study.result import Result
from study.runner import Study
from study.terminal import Display
from study.tracking.client import STORE_ERRORS, impatient
from study.tracking.journal import Journal
from study.tracking.lease import Lease, TakenOver
from study.tracking.parent import StudyRun
from study.tracking.store import Store


def carry_out(
    experiment: Experiment,
    materials: Materials,
    options: Options,
    trainers: Pool,
    writers: Executor,
    stop_workers: Callable[[], None],
    earlier: tuple[StudyRun, Manifest] | None = None,
    replay: Record | None = None,
) -> Result:
    """Starts a study, or takes an `earlier` one up again."""
    display, table = Display(options.quiet), materials.table
    if table is not None:
        display.describe(table.description)
    experiment = resolve(experiment, materials)
    plans = [plan(case, materials) for case in cases(experiment)]
    if earlier is None:
        manifest = Manifest(
            experiment=experiment,
            provenance=provenance(experiment, materials),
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
                manifest, plans, materials, Lab(trainers, advance), writers, run, journal, folder
            )
            record = study.conduct(replay)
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
