"""The study itself, with no store behind it: plan, search, confirm and explain."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Self

from study.comparison.compare import FinalFit, compare
from study.comparison.plan import Plan, plan
from study.config.experiment import Experiment
from study.config.loading import sweep_points
from study.config.sweeps import lead_point, sweep_values
from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.executors import Inline, Pool
from study.engine.memory import available_memory, outcome_bytes, task_bytes
from study.engine.resources import Resources
from study.errors import BadInput
from study.records import FORMAT, Manifest, Record
from study.regularizers.base import Setting
from study.run.provenance import provenance
from study.run.resolve import resolve
from study.search.guided import proposer_for
from study.search.tuning import FOLDS_AT_ONCE, Checkpoints, SearchKey, tune

Replay = Mapping[SearchKey, list[Setting]]


@dataclass(frozen=True)
class Study:
    manifest: Manifest
    plans: list[Plan]  # one, or one for each point of a sweep

    @classmethod
    def of(cls, experiment: Experiment, resources: Resources) -> Self:
        """Raises BadInput for whatever can be known to fail before training."""
        resolved = resolve(experiment, resources)
        manifest = Manifest(
            experiment=resolved,
            provenance=provenance(resolved, resources),
            description=resources.source.description,
        )
        points = [resolve(point, resources) for point in sweep_points(resolved)]
        return cls(manifest, [plan(point, resources) for point in points])

    def tasks_at_once(self, on_cluster: bool) -> int | None:
        """How many tasks fit in this machine's memory together. It refuses if not even one does."""
        task = outcomes = 0
        for own in self.plans:
            search, confirm = own.experiment.search, own.experiment.confirm
            rounds, confirmations = [], []
            for arm in own.searched[0].values():
                trials = min(proposer_for(arm, None).total, arm.experiment.search.round_size)
                settings = [Setting()] * trials
                rounds.append(arm.request(settings, draws("search", search.replicates)))
                confirmations.append(arm.request([{}], draws("confirm", confirm.replicates)))
            folds = min(FOLDS_AT_ONCE, len(own.searched))
            outcomes = max(outcomes, folds * sum(map(outcome_bytes, rounds)))
            task = 0 if on_cluster else max(task, *map(task_bytes, rounds + confirmations))
        if (room := available_memory()) < task + outcomes:
            raise BadInput(
                f"This study needs about {(task + outcomes) / 1e9:,.1f} GB of memory, and "
                f"{room / 1e9:,.1f} GB is free. Make the model or the data smaller, or lower "
                "search.round_size or search.replicates."
            )
        return (room - outcomes) // task if task else None

    def run(
        self, engine: Engine, checkpoints: Checkpoints, replay: Replay
    ) -> tuple[Record, FinalFit]:
        """The record, which has no ids yet, and the model to log."""
        experiment, results = self.manifest.experiment, []
        for point, (own, value) in enumerate(
            zip(self.plans, sweep_values(experiment), strict=True)
        ):
            search = partial(tune, engine, point, checkpoints, replay)
            results.append(compare(engine, own, search, value, self.manifest.description))
        record = Record(
            **dict(self.manifest) | {"format": FORMAT},  # an older study may have been resumed
            run_id="",
            model_uri="",
            comparisons=[comparison for comparison, _ in results],
            lead=lead_point(experiment),
        )
        return record, results[record.lead][1]


def run_untracked(experiment: Experiment, resources: Resources) -> Record:
    """A whole study in this process, which writes nothing."""
    engine = Engine(Pool(Inline(), resources))
    return Study.of(experiment, resources).run(engine, Checkpoints(), {})[0]
