"""What a finished study shows in MLflow: its figures, its winners, and the descriptions."""

from study.records import Record
from study.regularizers.base import Setting
from study.tracking import descriptions
from study.tracking.datasets import dataset
from study.tracking.descriptions import NOTE_TAG
from study.tracking.links import Links
from study.tracking.metrics import arm_metrics, model_scores
from study.tracking.parent import StudyRun
from study.tracking.winners import mark_winners


def conclude(run: StudyRun, record: Record, setting: Setting, inputs: str) -> None:
    """Every trial must have its run. `setting` and `inputs` are those of the logged model."""
    links = Links(run.run.info.experiment_id)
    model_id, data = record.model_uri.removeprefix("models:/"), dataset(record).dataset
    of_model = {"model_id": model_id, "dataset_name": data.name, "dataset_digest": data.digest}
    run.log_figures(arm_metrics(record.main))
    run.log_figures(model_scores(record.main), **(of_model if model_id else {}))
    run.client.set_tag(run.id, "recommended", record.main.recommended, synchronous=True)
    if model_id:
        note = descriptions.of_model(record, links, setting, inputs)
        run.client.set_logged_model_tags(model_id, {NOTE_TAG: note})
    note = descriptions.of_study(record, links, mark_winners(run, record))
    run.client.set_tag(run.id, NOTE_TAG, note, synchronous=True)
