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
from study.tracking.model_access import located, try_logging
from study.tracking.parent import RECORD, REPORT


def publish(record: Record, fit: FinalFit, source: Source, journal: Journal, files: Path) -> Record:
    """Returns the record with its ids. The files are gathered in the empty folder `files`."""
    run, experiment = journal.run, record.main.experiment
    model_id, logged = model.reserve(run, experiment.search.trials, fit.arm, fit.setting)
    servable = model.servable(fit.fitted, record.main, source)
    logging = None
    if not logged:
        logging = journal.backlog.add(
            meter.REPORT, meter.MODEL_SECONDS, try_logging, run.as_parent, model_id, servable
        )
    ids = {"run_id": run.id, "model_uri": f"models:/{model_id}"}
    record = located(record.model_copy(update=ids), run.store)
    searches = {
        name if each.value is None else f"{name} at {each.value}": (arm.space, arm.trials)
        for each in record.comparisons
        for name, arm in each.arms.items()
    }
    optuna_study.export(searches, files / "optuna.journal")
    write_report(record, files / REPORT)  # while any other writers log the model and the trials
    journal.drain()
    if logging and (reason := logging.result):
        without_model = record.model_copy(update={"model_uri": "", "model_error": reason})
        record = located(without_model, run.store)
        write_report(record, files / REPORT)
    (files / RECORD).write_text(record.model_dump_json(), "utf-8")
    run.client.log_artifacts(run.id, str(files))
    conclude(run, record, fit.setting, servable.inputs)
    return record
