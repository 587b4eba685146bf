"""Says who is working on a study, so that a second resume is refused while the first lives."""

import socket
import threading
import time
from contextlib import suppress

import psutil
from mlflow import MlflowClient
from pydantic import BaseModel

from study.errors import BadInput, StudyError
from study.processes import has_ended
from study.tracking.client import STORE_ERRORS, impatient
from study.tracking.store import machine_lock

TAG = "regstudy.owner"
BEAT_SECONDS = 10
# Another machine's process cannot be looked at. It counts as dead after this long a silence.
SILENCE_SECONDS = 90


class TakenOver(StudyError):
    pass


class Owner(BaseModel):
    host: str
    pid: int
    started: float  # tells a process from a later one with the same id
    beat: float

    @classmethod
    def this_process(cls) -> "Owner":
        process = psutil.Process()
        return cls(
            host=socket.gethostname(),
            pid=process.pid,
            started=process.create_time(),
            beat=time.time(),
        )

    def is_same(self, other: "Owner") -> bool:
        return (self.host, self.pid) == (other.host, other.pid) and abs(
            self.started - other.started
        ) < 2

    def is_alive(self) -> bool:
        if self.host != socket.gethostname():
            return time.time() - self.beat < SILENCE_SECONDS
        try:
            process = psutil.Process(self.pid)
            return abs(process.create_time() - self.started) < 2 and not has_ended(process)
        except psutil.NoSuchProcess:
            return False


class Lease:
    _held: set[str] = set()  # noqa: RUF012  (by this process, which a stale tag may still name)

    def __init__(self, client: MlflowClient, run_id: str) -> None:
        self.client, self.run_id = client, run_id
        self._released, self._lost = threading.Event(), False
        with machine_lock(run_id):
            owner, me = self._owner(), Owner.this_process()
            if owner and (run_id in self._held if owner.is_same(me) else owner.is_alive()):
                wait = (
                    "" if owner.host == me.host else f" If it has died, wait {SILENCE_SECONDS} s."
                )
                raise BadInput(
                    f"Study {run_id} is still running (process {owner.pid} on {owner.host}).{wait}"
                )
            self._claim()
            self._held.add(run_id)
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def _owner(self) -> Owner | None:
        tag = self.client.get_run(self.run_id).data.tags.get(TAG)
        return Owner.model_validate_json(tag) if tag else None

    def _claim(self) -> None:
        self.client.set_tag(self.run_id, TAG, Owner.this_process().model_dump_json())

    def _beat(self) -> None:
        while not self._released.wait(BEAT_SECONDS):
            # The study's own writes will hit the same error, and report it.
            with suppress(*STORE_ERRORS):
                owner = self._owner()
                self._lost = owner is None or not owner.is_same(Owner.this_process())
                if self._lost or self._released.is_set():
                    return
                self._claim()

    def check(self) -> None:
        if self._lost:
            raise TakenOver(
                f"Another process has taken study {self.run_id} over, so this one stops."
            )

    def release(self) -> None:
        self._released.set()
        self._heart.join(1)
        self._held.discard(self.run_id)
        with suppress(*STORE_ERRORS), impatient():
            if not self._lost:
                self.client.delete_tag(self.run_id, TAG)
