"""The same experiment gives the same results, whatever runs it."""

import sys
from contextlib import ExitStack

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from study.comparison.plan import plan
from study.data.replicate import draws
from study.engine.engine import Engine
from study.engine.executors import local_pool
from study.regularizers import REGULARIZERS
from study.search.designs import random_settings
from tests.faults import SETTINGS, files, rounds_stored, started
from tests.servers import background, free_port, listens, wait_for
from tests.studies import cli, prepared


@pytest.fixture(scope="module")
def three_workers():
    with local_pool(3, prepared()[1]) as pool:
        yield pool


@settings(derandomize=True, max_examples=20, deadline=None, database=None)
@given(
    arm=st.sampled_from([arm for arm in REGULARIZERS if arm != "label_smoothing"]),
    model=st.sampled_from(["linear", "mlp"]),
    optimizer=st.sampled_from(["sgd", "adamw"]),
    trials=st.integers(1, 20),
    replicates=st.integers(1, 4),
    seed=st.integers(0, 2**40),
)
def test_outcomes_do_not_depend_on_the_workers(
    three_workers, arm, model, optimizer, trials, replicates, seed
):
    chosen = {
        "model.kind": model,
        "training.optimizer": optimizer,
        "training.epochs": 2,
        "training.batch_size": 8,
    }
    experiment, resources, inline = prepared(None, chosen, seed=seed, arms=f"{arm},l2")
    tuned = plan(experiment, resources).arms[arm]
    request = tuned.request(random_settings(tuned.space, trials, seed), draws("search", replicates))
    (alone,), (_, spread) = inline.fit([request]), Engine(three_workers).fit([request, request])
    assert alone.curves.shape[:2] == (trials, replicates)
    assert_array_equal(alone.curves, spread.curves)
    assert_array_equal(alone.final, spread.final)


def test_a_large_request_is_cut_into_cohorts_that_cover_it_once():
    experiment, resources, _ = prepared(None, {"model.kind": "mlp"})
    tuned = plan(experiment, resources).arms["l2"]
    request = tuned.request(random_settings(tuned.space, 40, 0), draws("search", 5))
    grid = tuned.fitter.cut(request)
    assert len(grid) > 1 and len(grid[0]) > 1
    assert sum((row[0].settings for row in grid), ()) == request.settings
    assert sum((piece.draws for piece in grid[0]), ()) == request.draws


def test_a_cluster_that_loses_a_worker_gives_the_same_report(here, uninterrupted, tmp_path_factory):
    port, dask = free_port(), [sys.executable, "-m", "dask"]
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    with ExitStack() as stack:
        stack.enter_context(
            background(
                [*dask, "scheduler", "--port", port, *local], tmp_path_factory.mktemp("scheduler")
            )
        )
        wait_for(lambda: listens(port))
        workers = [
            stack.enter_context(
                background(
                    [*dask, "worker", address, "--nthreads", 2, "--no-nanny", *local],
                    tmp_path_factory.mktemp("worker"),
                )
            )
            for _ in range(2)
        ]
        process = stack.enter_context(
            started(here, "run", *SETTINGS, "--scheduler", address, "--out", "out")
        )
        wait_for(lambda: rounds_stored(here) >= 2 or process.poll() is not None)
        max(workers, key=lambda worker: worker.memory_info().rss).kill()  # one that has trained
        output = process.communicate(timeout=200)[0]
    assert process.returncode == 0, output
    assert files(here / "out") == uninterrupted[0]


def test_an_address_without_a_scheduler_is_reported(here):
    done = cli("run", "--scheduler", f"tcp://127.0.0.1:{free_port()}")
    assert done.returncode == 1
    assert done.stderr.startswith("Error: No Dask scheduler answers")
