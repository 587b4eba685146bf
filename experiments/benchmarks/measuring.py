"""Wall time, CPU time and memory, of functions and of whole commands."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from study.comparison.plan import Plan, plan
from study.config.experiment import Experiment
from study.config.loading import load, nested
from study.engine.engine import Engine
from study.engine.executors import Inline, Pool
from study.engine.resources import Resources, Supplied, gather
from study.run.resolve import resolve

ROOT = Path(__file__).parents[2]
STUDY = [sys.executable, "-m", "study"]


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float

    def __sub__(self, other: "Cost") -> "Cost":
        return Cost(self.wall - other.wall, self.cpu - other.cpu)

    def __truediv__(self, count: float) -> "Cost":
        return Cost(self.wall / count, self.cpu / count)

    def __str__(self) -> str:
        scale, unit = (1, "s") if self.wall >= 1 else (1000, "ms")
        return f"{self.wall * scale:.3g} {unit} ({self.cpu * scale:.3g})"


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def compared(work: str, ours: Cost, peer: str, theirs: Cost) -> None:
    ratio = theirs.wall / ours.wall
    row(work, ours, peer, theirs, f"{ratio:,.0f}×" if ratio >= 100 else f"{ratio:.3g}×")


def _cpu() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def timed(work: Callable[[], object]) -> Cost:
    wall, cpu = time.perf_counter(), _cpu()
    work()
    return Cost(time.perf_counter() - wall, _cpu() - cpu)


def medians(ways: Sequence[Callable[[], Cost]], repeats: int = 3) -> list[Cost]:
    """The ways take turns, so that a machine's slow spell falls on all of them."""
    costs = [[way() for way in ways] for _ in range(repeats)]
    return [
        Cost(statistics.median(c.wall for c in own), statistics.median(c.cpu for c in own))
        for own in zip(*costs, strict=True)
    ]


def race(*works: Callable[[], object], repeats: int = 5) -> list[Cost]:
    for work in works:  # imports and caches
        work()
    return medians([lambda work=work: timed(work) for work in works], repeats)


def _start(command: Sequence[object], folder: str) -> subprocess.Popen:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true", "PATH": path}
    environment.pop("MLFLOW_TRACKING_URI", None)
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([str(part) for part in command], cwd=folder, env=environment, **quiet)


def command_cost(
    *command: object, folder: str | None = None, status: int = 0, timeout: float | None = None
) -> Cost:
    """In a new folder, and so on a new store, unless one is given."""
    with tempfile.TemporaryDirectory() as new:
        process = _start(command, folder or new)
        try:
            cost = timed(lambda: process.wait(timeout))
        except subprocess.TimeoutExpired:
            top = psutil.Process(process.pid)
            for member in (*top.children(recursive=True), top):
                member.kill()
            raise
        assert process.poll() == status, command
        return cost


def confirmed_losses(folder: str) -> dict[str, float]:
    """Each arm's confirmed loss, in the one study that ran in this folder."""
    (file,) = Path(folder).glob("reports/*/summary.json")
    arms = json.loads(file.read_text())["arms"]
    return {name: arm["test_loss"]["mean"] for name, arm in arms.items()}


def peak_gigabytes(*command: object) -> float:
    """PSS, summed over the command's processes. Reading it is slow, so this run is not timed."""
    peak = 0
    with tempfile.TemporaryDirectory() as folder:
        process = _start(command, folder)
        while process.poll() is None:
            with suppress(psutil.Error):
                top = psutil.Process(process.pid)
                family = [top, *top.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in family))
            time.sleep(0.05)
    assert process.returncode == 0, command
    return peak / 1e9


def prepared(name: str | None, settings: dict, **objects: object) -> tuple[Experiment, Resources]:
    experiment = load(name, *(nested(*item) for item in settings.items()))
    resources = gather(experiment, Supplied(**objects))
    return resolve(experiment, resources), resources


def planned(name: str | None, settings: dict, **objects: object) -> tuple[Plan, Engine]:
    """A study's plan, and an engine that trains in this process, on one core."""
    experiment, resources = prepared(name, settings, **objects)
    return plan(experiment, resources), Engine(Pool(Inline(), resources))
