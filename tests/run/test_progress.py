import io
import time

import pytest
from rich.console import Console

from study.engine.backlog import Backlog
from study.engine.executors import Inline
from study.engine.meter import REPORT, Kind, Meter
from study.run.progress import advanced, progress
from study.training import pulse

SEARCH, CONFIRM = Kind("training", "search"), Kind("training", "confirm")


def test_the_time_left_is_known_during_the_first_long_fit(tmp_path):
    meter = Meter({SEARCH: 4, CONFIRM: 6}, tmp_path)

    def fit():
        assert meter.seconds_left() is None
        start = time.time()
        time.sleep(0.3)
        pulse.reached(1)  # of 10 epochs, in the first of 10 fits
        assert meter.seconds_left() == pytest.approx(99 * (time.time() - start), rel=0.3)

    meter.task(SEARCH, 1, epochs=10).timed(fit)()


def test_quick_fits_do_not_hide_the_writing_that_is_still_to_come(tmp_path):
    meter = Meter({SEARCH: 1, CONFIRM: 1000, REPORT: 30}, tmp_path)
    Backlog(Inline(), meter).add(SEARCH, 1, time.sleep, 0.2)
    assert meter.seconds_left() > 200
    meter.end_fitting()
    assert 29 < meter.seconds_left() < 200


def test_the_bar_moves_on_when_the_estimate_grows_and_never_reaches_its_end():
    shares = [0]
    for left in (10, 0, 500, 5):
        shares.append(advanced(shares[-1], 1, left))
    assert shares == sorted(set(shares)) and shares[-1] < 1


def test_a_terminal_shows_an_estimate_while_this_thread_is_busy():
    console = Console(file=io.StringIO(), force_terminal=True, width=100)
    with progress(console, {SEARCH: 1000}) as meter:
        Backlog(Inline(), meter).add(SEARCH, 1, time.sleep, 0.3)
        deadline = time.monotonic() + 30
        while "min left" not in console.file.getvalue():
            assert time.monotonic() < deadline
            time.sleep(0.05)
