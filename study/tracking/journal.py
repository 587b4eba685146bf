"""Keeps each round as it finishes, and has its trials written as child runs on the side."""

from collections import deque
from collections.abc import Mapping
from concurrent.futures import Executor, Future

from study.config.experiment import TrainingSettings
from study.records import Round
from study.tracking.lease import Lease
from study.tracking.parent import StudyRun
from study.tracking.trials import Child, write_trials
from study.training.outcome import checkpoints

_TRIALS_A_TASK = 4
_MOST_WAITING = 64  # tasks; past it, training waits for the store


class Journal:
    def __init__(self, run: StudyRun, lease: Lease, writers: Executor) -> None:
        self.run, self.lease, self.writers = run, lease, writers
        self.stored: dict[int, list[Round]] = {}
        for case, finished in run.rounds():
            self.stored.setdefault(case, []).append(finished)
        # (case, arm, trial) → None if its run is whole, else the id of the run that was begun
        self._begun: dict[tuple[int, str, int], str | None] = {}
        for child in run.children():
            tags, info = child.data.tags, child.info
            if "arm" in tags and "trial" in tags:
                key = int(tags.get("case", 0)), tags["arm"], int(tags["trial"])
                if info.status == "FINISHED":
                    self._discard(self._begun.get(key))
                    self._begun[key] = None
                elif key in self._begun:
                    self._discard(info.run_id)
                else:
                    self._begun[key] = info.run_id
        self._unsent: list[Child] = []
        self._waiting: deque[Future[None]] = deque()

    def _discard(self, twin: str | None) -> None:
        """A request that was retried after the server had obeyed it leaves an empty twin."""
        if twin is not None:
            self.run.client.set_terminated(twin, "KILLED")
            self.run.client.delete_run(twin)

    def keep(self, case: int, finished: Round) -> None:
        self.lease.check()
        self.run.save_round(case, finished)

    def queue(
        self, case: int, finished: Round, training: TrainingSettings, varied: Mapping[str, str]
    ) -> None:
        epochs = [0] if training.exact else checkpoints(training.epochs)
        for trial, curves in zip(finished.trials, finished.curves, strict=True):
            key = case, trial.arm, trial.number
            if key not in self._begun or self._begun[key] is not None:
                self._unsent.append(
                    Child(trial, epochs, curves, case, dict(varied), self._begun.get(key))
                )

    def send(self) -> None:
        children, self._unsent = self._unsent, []
        for at in range(0, len(children), _TRIALS_A_TASK):
            self._submit(children[at : at + _TRIALS_A_TASK])

    def _submit(self, children: list[Child]) -> None:
        """An earlier write that failed raises here."""
        self._waiting.append(self.writers.submit(write_trials, self.run.as_parent, children))
        while self._waiting and (self._waiting[0].done() or len(self._waiting) > _MOST_WAITING):
            self._waiting.popleft().result()

    def drain(self) -> None:
        while self._waiting:
            self._waiting.popleft().result()
        self.lease.check()
