"""Running under `mlflow run`, which starts in the project's folder and passes every parameter."""

import os
import re
import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

MARK = "--from-mlproject"
# The default of every parameter in MLproject. It is not empty, because Windows mangles empty
# values.
UNSET = "-"
_POSITIONAL = ("experiment", "run_id")
_REPEATED = ("set", "tag")
# `mlflow run` takes each parameter only once. So several KEY=VALUE pairs share one parameter,
# separated by spaces or `;`.
_NEXT_PAIR = re.compile(r"[\s;]+(?=[\w.\-/:]+=)")


def arguments(given: list[str]) -> list[str]:
    """The command line that an MLproject entry point stands for. Any other is left as it is."""
    if given[1:2] != [MARK]:
        return given
    _follow_launcher()
    result = given[:1]
    for flag, value in zip(given[2::2], given[3::2], strict=False):
        name = flag.removeprefix("--")
        if value in (UNSET, ""):
            continue
        if "." in name:  # -P training.epochs=5
            result.append(f"--set={name}={value}")
        elif name in _POSITIONAL:
            result.append(value)
        else:
            values = _NEXT_PAIR.split(value.strip()) if name in _REPEATED else [value]
            result += [f"--{name.replace('_', '-')}={each}" for each in values]
    return result


def _follow_launcher() -> None:
    """Ties this process to the `mlflow run` that started it.

    It moves to the caller's folder, so that relative paths mean what the caller meant. It also
    stops when `mlflow run` is killed, which would otherwise leave this process behind.
    """
    from study.processes import launcher, when_ended

    if (process := launcher()) is None:
        raise KeyboardInterrupt
    os.chdir(process.cwd())
    when_ended(process, lambda: os.kill(os.getpid(), signal.SIGTERM))


def launcher_run() -> str | None:
    """The run that `mlflow run` made for this entry point."""
    return os.environ.get("MLFLOW_RUN_ID") if MARK in sys.argv else None


def abandon() -> None:
    """Ends the MLflow run that `mlflow run` made, in case that process has died."""
    if run_id := launcher_run():
        with suppress(Exception):  # the interruption may have left a library half imported
            from study.tracking.store import end_if_running

            end_if_running(run_id)


def ui_command() -> str:
    """The command that opens the UI, for a caller who may not have `study` on the path."""
    script = Path(sys.executable).with_name("study")
    # `make run` has the environment on its own path, not on the caller's.
    if shutil.which("study") and "MAKELEVEL" not in os.environ:
        return "study ui"
    if script.exists():
        return f"{shlex.quote(min(str(script), os.path.relpath(script), key=len))} ui"
    project = shlex.quote(str(Path(__file__).parents[2]))  # `mlflow run` does not install it
    return f"PYTHONPATH={project} {shlex.quote(sys.executable)} -m study ui"
