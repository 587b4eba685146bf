"""Stores a finished study: its model, its report and its record."""

from pathlib import Path

from study.comparison.compare import FinalFit
from study.data.source import Source
from study.engine import meter
from study.records import Record
from study.report.files import write_report
from study.search import optuna_study
from study.tracking import model
from study.tracking.conclusion import conclude
from study.tracking.journal import Journal
from study.tracking.model_access import located, start_logging
from study.tracking.parent import RECORD, REPORT


def publish(record: Record, fit: FinalFit, source: Source, journal: Journal, files: Path) -> Record:
    """Returns the record with its ids. The files are gathered in the empty folder `files`."""
    task = journal.meter.task(meter.REPORT, meter.REPORT_SECONDS)
    return task.timed(_publish)(record, fit, source, journal, files)


def _publish(
    record: Record, fit: FinalFit, source: Source, journal: Journal, files: Path
) -> Record:
    run, writers, experiment = journal.run, journal.writers, record.main.experiment
    model_id, logged = model.reserve(run, experiment.search.trials, fit.arm, fit.setting)
    servable = model.servable(fit.fitted, record.main, source)
    failure = None if logged else start_logging(writers, run.as_parent, model_id, servable)
    ids = {"run_id": run.id, "model_uri": f"models:/{model_id}"}
    record = located(record.model_copy(update=ids), run.store)
    searches = {
        name if each.value is None else f"{name} at {each.value}": (arm.space, arm.trials)
        for each in record.comparisons
        for name, arm in each.arms.items()
    }
    optuna_study.export(searches, files / "optuna.journal")
    write_report(record, files / REPORT, writers.map)  # while the model is being logged
    if failure and (reason := failure.result()):
        without_model = record.model_copy(update={"model_uri": "", "model_error": reason})
        record = located(without_model, run.store)
        write_report(record, files / REPORT, writers.map)
    (files / RECORD).write_text(record.model_dump_json(), "utf-8")
    journal.drain()
    run.client.log_artifacts(run.id, str(files))
    conclude(run, record, fit.setting, servable.inputs)
    return record
