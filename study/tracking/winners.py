"""Marks the run of each arm's winner, with a tag and in its name."""

from mlflow.entities import RunTag

from study.records import Record
from study.tracking.parent import StudyRun
from study.tracking.trials import WINNER_MARK, place_of

WINNER_TAG = "winner"


def mark_winners(run: StudyRun, record: Record) -> dict[str, str]:
    """Returns the winners' run ids by arm, in the comparison that the answer describes.

    A longer search may have other winners, so earlier ones lose their marks. The tag is set first
    and removed last, so that the next attempt finds whatever an interrupted one left.
    """
    winners = {
        (point, name, arm.winner)
        for point, comparison in enumerate(record.comparisons)
        for name, arm in comparison.arms.items()
    }
    found = {}
    for child in list(run.children()):
        if (place := place_of(child)) is None:
            continue
        (point, arm, number), run_id = place, child.info.run_id
        name, label = child.info.run_name.replace(WINNER_MARK, ""), f"#{number}"
        if place in winners and child.info.status == "FINISHED":
            run.client.log_batch(run_id, tags=[RunTag(WINNER_TAG, "true")], synchronous=True)
            run.client.update_run(run_id, name=name.replace(label, label + WINNER_MARK, 1))
            if point == record.lead:
                found[arm] = run_id
        elif WINNER_TAG in child.data.tags:
            run.client.update_run(run_id, name=name)
            run.client.delete_tag(run_id, WINNER_TAG)
    return found
