"""Reruns the benchmarks, and prints the rows of docs/speed.md. Leave the machine idle meanwhile.

python -m experiments.benchmarks [NAME ...]
"""

import sys

import optuna
import torch
from threadpoolctl import threadpool_limits

from experiments.benchmarks import (
    nested,
    own_training,
    scale,
    searching,
    sharing,
    solving,
    studies,
    training,
    trainings,
)
from experiments.benchmarks.measuring import row

BENCHMARKS = {
    benchmark.__name__: benchmark
    for benchmark in (
        *(studies.trials, studies.whole, studies.diabetes, training.linear, training.networks),
        *(searching.efficiency, searching.digits, solving.exact, nested.nested),
        *(own_training.examples, own_training.cnn, own_training.overhead, own_training.large),
        *(trainings.trainings, sharing.sharing),
        *(scale.experiments, scale.tables, scale.many_trials),
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - BENCHMARKS.keys():
        sys.exit(f"No benchmark {', '.join(unknown)}. Choose from: {', '.join(BENCHMARKS)}")
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    threadpool_limits(1, "blas")
    torch.set_num_threads(1)
    row("Work", "regstudy", "Peer", "Its cost", "Speed-up")
    row(*["---"] * 5)
    for name in sys.argv[1:] or BENCHMARKS:
        BENCHMARKS[name]()
