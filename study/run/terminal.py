"""What the terminal shows: notes and progress on stderr, results on stdout."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from study.records.description import Description
from study.report import wording
from study.report.plain import verdict_lines
from study.run.result import Result

_NAMES_SHOWN = 12


def _console(stderr: bool = False, quiet: bool = False) -> Console:
    """A console that reads no markup in the user's text, and never breaks a path or a command."""
    return Console(
        stderr=stderr, quiet=quiet, markup=False, highlight=False, emoji=False, soft_wrap=True
    )


def warn(text: str) -> None:
    """Prints a note, even when the study is quiet. An empty text prints nothing."""
    if text:
        _console(stderr=True).print(f"Note: {text}")


class Display:
    def __init__(self, quiet: bool) -> None:
        self.console = _console(stderr=True, quiet=quiet)

    def note(self, text: str) -> None:
        self.console.print(text)

    def describe(self, read: Description) -> None:
        classes = f" of {len(read.classes)} classes" if read.classes else ""
        dropped = ", ".join(f"{n:,} ({reason})" for reason, n in read.rows_dropped.items() if n)
        self.note(
            f"Task: {read.task}{classes}, predicting '{read.target}'. "
            f"Rows used: {read.rows_used:,}; dropped: {dropped or 'none'}."
        )
        for role in ("numeric", "categorical", "group", "time", "ignored"):
            columns = [column for column in read.columns if column.role == role]
            names = [f"{c.name} ({c.detail})" if role == "ignored" else c.name for c in columns]
            more = f" and {len(names) - _NAMES_SHOWN:,} more" * (len(names) > _NAMES_SHOWN)
            if names:
                self.note(f"  {role}: {', '.join(names[:_NAMES_SHOWN])}{more}")
        for text in read.notes:
            self.note(f"  {text}")
        for text in read.cautions:
            self.note(f"  Caution: {text}")


def show(result: Result, ui_command: str) -> None:
    table = Table(Column("arm", no_wrap=True), "setting", box=box.SIMPLE_HEAD, pad_edge=False)
    measure = result.record.main.measure
    judged = [f"test {measure.label}"] * bool(measure.metric)
    for heading in (*judged, "train loss", "test loss", "gap"):
        table.add_column(heading, justify="right", no_wrap=True)
    table.add_column("verdict")
    for name, arm in result.arms.items():
        score, change = arm.score, arm.against_control
        losses = (wording.number(e.mean) for e in (score.train_loss, score.test_loss, score.gap))
        verdict = wording.VERDICTS[change.answer] if change else ""
        errors = [wording.measured(measure, score.error.mean)] * len(judged)
        table.add_row(name, wording.setting(score.params), *errors, *losses, verdict)
    console = _console()
    if not console.is_terminal:
        console.width = 200
    console.print(table, soft_wrap=False)
    console.print("\n".join(verdict_lines(result.record, console.width)))
    console.print(f"\nRun:    {result.run_id}\nReport: {result.report}\nBrowse: {ui_command}")
