"""The command line. Exit status: 0 done, 2 bad input, 1 any other failure."""

from __future__ import annotations

import atexit
import gc
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NoReturn

import click

from study import interrupts
from study.api import studies
from study.cli import project
from study.config import loading
from study.config.defaults import merged
from study.errors import BadInput, StudyError, redacted
from study.process_state import isolated
from study.usercode.failures import is_from_fitting

if TYPE_CHECKING:
    from study.run.result import Result

Command = Callable[..., None]
_MISMATCHES_SHOWN = 10

_OPTIONS: dict[str, dict[str, Any]] = {
    "data": {"metavar": "FILE", "help": "A table: CSV, TSV, Parquet or Excel."},
    "target": {"metavar": "COLUMN", "help": "The column to predict."},
    "arms": {"metavar": "A,B", "help": "The regularizers to compare, as in none,l2,l1."},
    "metric": {"metavar": "NAME", "help": "What to optimize and judge by.  [default: loss]"},
    "trials": {"type": int, "help": "For each arm, rounded up to whole rounds."},
    "seed": {"type": int, "help": "Of every random choice."},
    "set": {"metavar": "KEY=VALUE", "multiple": True, "help": "Any setting. Repeatable."},
    "workers": {"type": int, "help": "Local processes. Results do not depend on it."},
    "scheduler": {"metavar": "ADDRESS", "help": "Train on this Dask cluster."},
    "out": {"metavar": "DIR", "help": "For the report's files.  [default: reports/RUN_ID]"},
    "experiment-name": {"metavar": "NAME", "help": "The MLflow experiment.  [default: regstudy]"},
    "run-name": {"metavar": "NAME", "help": "The name of the study's run."},
    "tag": {"metavar": "KEY=VALUE", "multiple": True, "help": "For the study's run. Repeatable."},
}


def _options(*left_out: str) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for name in reversed([name for name in _OPTIONS if name not in left_out]):
            command = click.option(f"--{name}", **_OPTIONS[name])(command)
        return command

    return decorate


def _keywords(set: Sequence[str], tag: Sequence[str] = (), **others: Any) -> Any:
    for text in tag:
        if "=" not in text:
            raise BadInput(f"--tag takes KEY=VALUE, not '{text}'.")
    tags = dict(text.split("=", 1) for text in tag)
    launcher = project.launcher_run()
    return others | {
        "set": merged(*map(loading.assignment, set)),
        "tags": tags,
        "launcher": launcher,
    }


def _show(result: Result) -> None:
    from study.run.terminal import show

    show(result, project.ui_command())


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
def cli() -> None:
    """Does regularization help this model on this data, which kind, how much, and why?"""


@cli.command(epilog=f"Shipped experiments: {', '.join(loading.shipped())}.")
@click.argument("experiment", required=False)
@_options()
def run(experiment: str | None, **options: Any) -> None:
    """Search, confirm and report. EXPERIMENT is a YAML file or a shipped name."""
    _show(studies.run(experiment, **_keywords(**options)))


@cli.command()
@click.argument("experiment", required=False)
@click.option(
    "--lambda", "--strength", "strength", type=float, help="λ, or the arm's own strength."
)
@click.option("--lr", type=float, help="The learning rate.")
@click.option("--arm", help="The regularizer.  [default: l2; none at λ = 0]")
@_options("arms", "trials")
def train(experiment: str | None, **options: Any) -> None:
    """Train one setting, with no search."""
    _show(studies.train(experiment, **_keywords(**options)))


@cli.command()
@click.argument("run_id", required=False)
@click.option("--out", **_OPTIONS["out"])
def report(run_id: str | None, out: str | None) -> None:
    """Rebuild a study's report from the store. The default is your latest study."""
    _show(studies.load(run_id, out))


@cli.command()
@click.argument("run_id", required=False)
@_options("arms", "metric", "seed", "experiment-name", "run-name", "tag")
def resume(run_id: str | None, **options: Any) -> None:
    """Finish an interrupted study; with --trials, extend a finished one."""
    _show(studies.resume(run_id, **_keywords(**options)))


@cli.command()
@click.argument("run_id")
@_options("arms", "metric", "seed", "trials")
def reproduce(run_id: str, **options: Any) -> None:
    """Run a study again from its stored record, and say whether it matches."""
    outcome = studies.reproduce(run_id, **_keywords(**options))
    changes = "; ".join(outcome.changes) or "nothing (same versions, machine, code and data)"
    click.echo(f"Run: {outcome.result.run_id}\nChanged since the original: {changes}.")
    if not outcome.matches:
        shown = "".join(f"\n  {text}" for text in outcome.mismatches[:_MISMATCHES_SHOWN])
        raise StudyError(
            f"It does not match study {run_id}, in {len(outcome.mismatches)} values:{shown}"
        )
    click.echo(
        f"It matches study {run_id} {'within tolerance' if outcome.changes else 'bit for bit'}."
    )


@cli.command()
@click.option(
    "--port", type=click.IntRange(1, 65535), help="[default: the first free one from 5000]"
)
def ui(port: int | None) -> None:
    """Start the MLflow UI on this store, at your latest study."""
    from study.run.terminal import warn
    from study.tracking.ui import serve

    with suppress(KeyboardInterrupt):
        serve(port, click.echo, warn)


@cli.command(hidden=True)
def check_store() -> None:
    """For `make run`: refuses a store that `mlflow run` would migrate before the study starts."""
    from study.tracking.store import Store

    Store(create=True)


def _fail(message: str, status: int) -> NoReturn:
    with suppress(OSError):  # whoever read the output may be gone
        click.echo(redacted(message), err=True)
    sys.exit(status)


def _invoke() -> None:
    try:
        interrupts.stop_on_signals()
        with cli.make_context("study", project.arguments(sys.argv[1:])) as context:
            cli.invoke(context)
    except Exception as error:
        if interrupts.was_interrupted():
            raise KeyboardInterrupt from error
        raise


@isolated()
def main() -> None:
    # Otherwise Python spends over a second at exit, collecting what the libraries imported.
    atexit.register(gc.freeze)
    try:
        _invoke()
    except click.exceptions.Exit as done:
        sys.exit(done.exit_code)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except StudyError as error:
        _fail(f"Error: {error}", 2 if isinstance(error, BadInput) else 1)
    except KeyboardInterrupt as interruption:
        project.abandon()
        _fail(" ".join(["Interrupted.", *getattr(interruption, "__notes__", ())]), 1)
    except Exception as error:
        of_the_store = type(error).__module__.startswith(("mlflow", "sqlalchemy"))
        if is_from_fitting(error) or not (of_the_store or isinstance(error, OSError)):
            raise
        _fail(f"Error: {error}", 1)
