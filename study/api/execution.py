"""Loads a study's data and code, starts its workers, and runs it.

The imports are slow, so they wait until the settings have been checked. The slowest wait until the
workers have started, so that the workers load their libraries at the same time.
"""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from study.config.experiment import Experiment
from study.config.options import Options

if TYPE_CHECKING:
    from study.engine.resources import Resources
    from study.records import Manifest
    from study.run.pipeline import Replay
    from study.run.result import Result
    from study.tracking.parent import StudyRun


def gather_resources(experiment: Experiment, objects: Mapping[str, Any]) -> Resources:
    from study.engine.resources import Supplied, gather

    return gather(experiment, Supplied(**objects))


def execute_study(
    experiment: Experiment,
    resources: Resources,
    options: Options,
    earlier: tuple[StudyRun, Manifest] | None = None,
    replay: Replay | None = None,
) -> Result:
    from study.run.resolve import resolve
    from study.run.terminal import Display
    from study.run.workers import start_workers

    display = Display(options.quiet)
    if resources.source.description:
        display.describe(resources.source.description)
    resolved = resolve(experiment, resources)
    with tempfile.TemporaryDirectory() as files, ExitStack() as stack:
        trainers, writers = start_workers(stack, resolved, resources, options, display.note)
        from study.run.lifecycle import execute

        return execute(
            resolved,
            resources,
            options,
            trainers,
            writers,
            stack.close,
            Path(files),
            earlier,
            replay,
        )
