"""The study, top to bottom: search, confirm, explain, store, report."""

from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from study.comparison.compare import FinalFit, compare
from study.comparison.plan import Plan
from study.config.sweeps import lead_point, sweep_values
from study.engine.engine import Engine
from study.engine.requests import member_work
from study.engine.resources import Resources
from study.records import Comparison, Manifest, Record, Round
from study.report.files import write_report
from study.report.findings.verdict import verdict
from study.report.summary import summary
from study.report.wording import as_markdown
from study.search import optuna_study, rounds
from study.search.rounds import Search
from study.tracking import model
from study.tracking.journal import Journal
from study.tracking.model_access import located, start_logging
from study.tracking.parent import RECORD, REPORT, StudyRun


@dataclass(frozen=True)
class Study:
    manifest: Manifest
    plans: Sequence[Plan]  # one, or one for each value of a sweep
    resources: Resources
    engine: Engine
    writers: Executor
    run: StudyRun
    journal: Journal
    files: Path  # an empty folder, in which the files for the store are gathered

    def run_all(self, replay: Record | None = None) -> Record:
        """With `replay`, that record's settings are trained again, in place of a search."""
        comparisons, fits = [], []
        values, lead = sweep_values(self.manifest.experiment), lead_point(self.manifest.experiment)
        for case, (plan, value) in enumerate(zip(self.plans, values, strict=True)):
            searches = {arm: Search(candidate) for arm, candidate in plan.arms.items()}
            if replay is not None:
                for arm, stored in replay.comparisons[case].arms.items():
                    searches[arm].replay = [trial.setting for trial in stored.trials]
            self._search(case, value, searches)
            comparison, fit = compare(self.engine, plan, searches, value, self.manifest.description)
            comparisons.append(comparison)
            fits.append(fit)
        return self._publish(comparisons, lead, fits[lead])

    def _search(self, case: int, value: float | str | None, searches: Mapping[str, Search]) -> None:
        """Takes up the stored rounds, then runs the rest."""
        experiment, vary = self.plans[case].experiment, self.manifest.experiment.vary
        varied = {vary.setting: str(value)} if vary else {}
        for stored in self.journal.stored.pop(case, ()):
            first = stored.trials[0]
            if first.number == len(searches[first.arm].trials):
                searches[first.arm].tell(stored)
                self.journal.queue(case, stored, experiment.training, varied)
                members = len(stored.trials) * (experiment.search.replicates or 1)
                self.engine.advance(members * member_work(experiment))

        def keep(finished: Round) -> None:
            self.journal.keep(case, finished)
            self.journal.queue(case, finished, experiment.training, varied)

        rounds.run(self.engine, list(searches.values()), keep, self.journal.send)

    def _publish(self, comparisons: list[Comparison], lead: int, fit: FinalFit) -> Record:
        run, experiment = self.run, comparisons[lead].experiment
        model_id, logged = model.reserve(run, experiment.search.trials, fit.arm, fit.setting)
        failure = None
        if not logged:
            servable = model.servable(fit.detail, experiment, self.resources.table)
            failure = start_logging(self.writers, run.as_parent, model_id, servable)
        record = Record(
            **dict(self.manifest),
            run_id=run.id,
            model_uri=f"models:/{model_id}",
            comparisons=comparisons,
            lead=lead,
        )
        searches = {
            arm if comparison.value is None else f"{arm} at {comparison.value}": (
                own.space,
                own.trials,
            )
            for comparison in comparisons
            for arm, own in comparison.arms.items()
        }
        record, files = located(record, run.store), self.files
        optuna_study.export(searches, files / "optuna.journal")
        write_report(record, files / REPORT, self.writers.map)  # while the model is being logged
        if failure and (reason := failure.result()):
            without_model = record.model_copy(update={"model_uri": "", "model_error": reason})
            record = located(without_model, run.store)
            write_report(record, files / REPORT, self.writers.map)
        (files / RECORD).write_text(record.model_dump_json(), "utf-8")
        self.journal.drain()
        run.conclude(files, as_markdown(verdict(record)), summary(record))
        return record
