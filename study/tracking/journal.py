"""Keeps each round as it finishes, and has its trials written as child runs on the side."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Executor

from study.comparison.plan import Plan
from study.config.experiment import Experiment
from study.config.sweeps import sweep_values
from study.engine.backlog import Backlog
from study.engine.meter import TRIAL_SECONDS, TRIALS, Meter
from study.records import Round
from study.search.tuning import Checkpoints, SearchKey
from study.tracking.checkpoints import save_round, save_together, stored_rounds
from study.tracking.lease import Lease
from study.tracking.parent import StudyRun
from study.tracking.paths import Paths
from study.tracking.trials import Child, Place, is_whole, place_of, write_trials

_TRIALS_A_TASK = 4


class Journal(Checkpoints):
    def __init__(
        self,
        run: StudyRun,
        lease: Lease,
        writers: Executor,
        meter: Meter,
        experiment: Experiment,
        plans: Sequence[Plan],
    ) -> None:
        self.run, self.lease, self.backlog, self.plans = run, lease, Backlog(writers, meter), plans
        self.meter, vary = meter, experiment.vary
        self._varied = [{vary.setting: str(v)} if vary else {} for v in sweep_values(experiment)]
        self._stored = stored_rounds(run)
        self._unsaved: list[tuple[SearchKey, Round]] = []
        # None if the trial's run is whole, else the id of the run that was begun
        self._begun: dict[Place, str | None] = {}
        for child in run.children():
            if (place := place_of(child)) is None:
                continue
            if is_whole(child):
                self._discard(self._begun.get(place))
                self._begun[place] = None
            elif place in self._begun:
                self._discard(child.info.run_id)
            else:
                self._begun[place] = child.info.run_id
        self._paths = Paths()
        self._unsent: list[Child] = []

    def _discard(self, twin: str | None) -> None:
        """Discards a duplicate run.

        If the server created a run but its answer was lost, the retry creates a second one.
        """
        if twin is not None:
            self.run.client.set_terminated(twin, "KILLED")
            self.run.client.delete_run(twin)

    def stored(self, key: SearchKey) -> Iterable[Round]:
        return self._stored.pop(key, ())

    def finished(self, key: SearchKey, done: Round, is_new: bool) -> None:
        """Only the trials of an arm's search on all rows become runs."""
        arm = self.plans[key.point].arms.get(key.name)
        if arm is None or key.outer is not None:
            self._unsaved += [(key, done)] * is_new
            return
        if is_new:
            self.lease.check()
            save_round(self.run, key, done)
        epochs, implied, varied = (
            arm.fitter.epochs,
            arm.regularizer.implied,
            self._varied[key.point],
        )
        self._paths.add(key.point, arm, done.trials)
        scored_by = tuple(metric.name for metric in arm.metrics)
        for trial, curves in zip(done.trials, done.curves, strict=True):
            place = key.point, trial.arm, trial.number
            if place not in self._begun or self._begun[place] is not None:
                begun = self._begun.get(place)
                self._unsent.append(
                    Child(trial, implied, epochs, curves, scored_by, key.point, varied, begun)
                )
            else:
                self.meter.skip(TRIALS, TRIAL_SECONDS)

    def idle(self) -> None:
        if self._unsaved:
            self.lease.check()
            save_together(self.run, self._unsaved)
            self._unsaved = []
        children, self._unsent = self._paths.added_to(self._unsent), []
        for at in range(0, len(children), _TRIALS_A_TASK):
            some = children[at : at + _TRIALS_A_TASK]
            work = len(some) * TRIAL_SECONDS
            self.backlog.add(TRIALS, work, write_trials, self.run.as_parent, some)

    def drain(self) -> None:
        self.backlog.finish()
        self.lease.check()
