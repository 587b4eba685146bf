"""Small studies with all their tracking, against `peers.py` and the first release."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from experiments.benchmarks.measuring import (
    ROOT,
    STUDY,
    Cost,
    command_cost,
    compared,
    medians,
    peak_gigabytes,
    row,
)

PEERS = [sys.executable, Path(__file__).with_name("peers.py")]
FIRST_RELEASE = "e226450"


def _per_trial(command: list, few: int, many: int, arms: int = 1):
    """The cost of one more trial: a long run less a short one, so without the start-up."""

    def cost() -> Cost:
        short, long = (command_cost(*command, "--trials", trials) for trials in (few, many))
        return (long - short) / ((many - few) * arms)

    return cost


def trials() -> None:
    ours, single, careful, recipe, single_recipe = medians(
        [
            _per_trial([*STUDY, "run"], 16, 272, arms=2),
            _per_trial([*STUDY, "run", "--set", "search.replicates=1"], 16, 272, arms=2),
            _per_trial([*PEERS, "careful"], 1, 257),
            _per_trial([*PEERS, "recipe"], 1, 5),
            _per_trial([*PEERS, "recipe", "--replicates", 1], 1, 21),
        ]
    )
    compared("A trial of the default study", ours, "`careful`", careful)
    compared("The same", ours, "`recipe`", recipe)
    compared("The same with one replicate", single, "`recipe`", single_recipe)


def whole() -> None:
    ways = {
        "`study run`": [*STUDY, "run"],
        "`study.run()`": [sys.executable, "-c", "import study; study.run()"],
        "`mlflow run`": [sys.executable, "-m", "mlflow", "run", ROOT, "--env-manager", "local"],
    }
    commands = [[*PEERS, "floor", "--trials", 128], *ways.values()]
    floor, *costs = medians(
        [lambda command=command: command_cost(*command) for command in commands]
    )
    for name, cost in zip(ways, costs, strict=True):
        compared(f"The whole default study, by {name}", cost, "`floor`, 128 trials", floor)
    row("Peak memory of the default `study run`", f"{peak_gigabytes(*STUDY, 'run'):.2f} GB")


def diabetes() -> None:
    """Against the first release, which is taken from git. Each side has its store already."""
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as now:
        archive = subprocess.check_output(["git", "-C", ROOT, "archive", FIRST_RELEASE])
        subprocess.run(["tar", "-x", "-C", first], input=archive, check=True)
        # `python -m` finds the package in its working folder first.
        ways = [partial(command_cost, *STUDY, "run", "diabetes", folder=f) for f in (now, first)]
        medians(ways, repeats=1)
        ours, theirs = medians(ways, repeats=5)
    compared("`study run diabetes`", ours, "version 0.1.0", theirs)
