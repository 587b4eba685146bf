"""The progress bar. A thread of its own moves it, so it also moves during one long fit."""

import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn, TimeElapsedColumn

from study.engine.meter import Kind, Meter

_TICK = 0.25  # seconds
_PLAIN_SECONDS = 10.0  # the least time between two lines in a log file


def time_left(seconds: float | None) -> str:
    """The time left in words, rounded as coarsely as the estimate deserves."""
    if seconds is None:
        return "estimating the time left"
    if seconds < 8:
        return "a few seconds left"
    if seconds < 88:
        return f"about {5 * round(seconds / 5)} s left"
    if seconds < 90 * 60:
        return f"about {max(2, round(seconds / 60))} min left"
    return f"about {seconds / 3600:.1f} h left"


def advanced(share: float, seconds: float, left: float) -> float:
    """The bar's share after so many more seconds. It never goes back, and never stands still.

    What remains of the bar is spread evenly over the time that is left.
    """
    return share + (1 - share) * seconds / (seconds + max(left, 1))


def _follow(meter: Meter, console: Console, bar: Progress, stop: threading.Event) -> None:
    (task,) = bar.task_ids
    start = moved = time.monotonic()
    share, next_line = 0.0, _PLAIN_SECONDS
    while not stop.wait(_TICK):
        now, left = time.monotonic(), meter.seconds_left()
        text = time_left(left)
        if left is not None:  # until then the bar has no total, and pulses
            share, moved = advanced(share, now - moved, left), now
            text = f"{min(share, 0.99):.0%} done, {text}"
            bar.update(task, total=1, completed=share)
        bar.update(task, description=text)
        if bar.disable and now - start > next_line:
            next_line += max(_PLAIN_SECONDS, (now - start) / 4)
            console.print(f"Studying: {text}")


@contextmanager
def progress(console: Console, planned: Mapping[Kind, float]) -> Iterator[Meter]:
    """A bar with the time left; in a log file, a line now and then."""
    if console.quiet:
        yield Meter()
        return
    columns = "Studying", TimeElapsedColumn(), BarColumn(20), TextColumn("{task.description}")
    bar = Progress(
        *columns, console=console, disable=not (console.is_terminal or console.is_jupyter)
    )
    task, stop = bar.add_task(time_left(None), total=None), threading.Event()
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder, bar:
        meter = Meter(planned, Path(folder))
        thread = threading.Thread(target=_follow, args=(meter, console, bar, stop), daemon=True)
        thread.start()
        try:
            yield meter
        finally:
            stop.set()
            thread.join()
        bar.update(task, total=1, completed=1, description="done")
