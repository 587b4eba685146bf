"""A worker's job: fit the members that a request names, by training or exactly, and score them."""

import threading
import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from study.config.experiment import TrainingSettings
from study.data.replicate import Replicate
from study.engine.details import details
from study.engine.requests import MEAN_PREDICTOR, Request, cohort_shape, even_chunks
from study.engine.resources import Resources
from study.regularizers import CONTROL, REGULARIZERS
from study.solvers.exact import Problem
from study.training.loop import DIVERGENCE, Cohort, Watch, train
from study.training.members import Members, Stacked
from study.training.models.custom import Custom
from study.training.models.linear import Linear
from study.training.models.mlp import MLP
from study.training.outcome import NORM, Outcome, checkpoints, joined

# Thread counts and torch's generator belong to the process, and a Dask worker may have threads.
_ONE_AT_A_TIME = threading.Lock()
_thread_pools = cache(ThreadpoolController)


@contextmanager
def repeatable(training: TrainingSettings) -> Iterator[None]:
    """Fixes what floating-point results depend on, and leaves the process as it was found."""
    gpus = [] if training.device == "cpu" else [torch.device(training.device)]
    with (
        _ONE_AT_A_TIME,
        _thread_pools().limit(limits=training.threads, user_api="blas"),
        torch.random.fork_rng(gpus),
        torch.no_grad(),
        np.errstate(all="ignore"),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "There is a performance drop")  # vmap's, of an operator
        threads = torch.get_num_threads()
        torch.set_num_threads(training.threads)
        # Decayed weights pass through the subnormal numbers, which are many times slower.
        torch.set_flush_denormal(True)
        try:
            yield
        finally:
            torch.set_flush_denormal(False)
            torch.set_num_threads(threads)


def fit_all(resources: Resources, requests: Sequence[Request]) -> list[Outcome]:
    """The requests share their replicates, and exact ones their decompositions too."""
    experiment = requests[0].experiment
    # Inference mode makes each small operation cheaper, but a custom model needs autograd.
    with torch.inference_mode(experiment.model.kind != "custom"), repeatable(experiment.training):
        replicates = [resources.replicate(experiment, draw) for draw in requests[0].draws]
        if not experiment.training.exact:
            return [_trained(request, replicates, resources) for request in requests]
        problem = cache(lambda at: exact_problem(replicates[at]))
        return [
            _solved(request, _without_features(replicates), _means(replicates))
            if request.arm == MEAN_PREDICTOR
            else _solved(
                request, replicates, _solutions(request, map(problem, range(len(replicates))))
            )
            for request in requests
        ]


def exact_problem(replicate: Replicate) -> Problem:
    return Problem(replicate.x, replicate.y, replicate.classes, replicate.penalized)


def _solutions(request: Request, problems: Iterator[Problem]) -> np.ndarray:
    """[replicate, trial, output, feature], the bias last."""
    solved = (problem.solve(request.arm, request.settings) for problem in problems)
    return np.stack([np.concatenate([weights, bias[..., None]], -1) for weights, bias in solved])


def _means(replicates: Sequence[Replicate]) -> np.ndarray:
    def bias(replicate: Replicate) -> np.ndarray:
        if not replicate.classes:
            return np.array([replicate.y.mean()])
        # A class that a fold lacks counts as half a row, so that its loss is finite.
        logits = np.log(np.bincount(replicate.y, minlength=replicate.classes).clip(0.5))
        return np.diff(logits) if replicate.classes == 2 else np.asarray(logits)

    return np.stack([bias(replicate) for replicate in replicates])[:, None, :, None]


def _without_features(replicates: Sequence[Replicate]) -> list[Replicate]:
    return [
        replace(r, x=np.empty((len(r.x), 0)), x_held=np.empty((len(r.x_held), 0)), encoder=None)
        for r in replicates
    ]


def _solved(request: Request, replicates: Sequence[Replicate], weights: np.ndarray) -> Outcome:
    members = Members(request.experiment, REGULARIZERS[CONTROL], request.settings, replicates)
    model = Linear(members)
    model.matrices.copy_(members.tensor(weights))
    model.start.zero_()
    cohort = Cohort(model, members)
    never = np.full(members.shape, np.inf)
    return _outcome(
        request, cohort, cohort.measure()[:, :, None], never, np.zeros(members.shape[1])
    )


def _trained(request: Request, replicates: Sequence[Replicate], resources: Resources) -> Outcome:
    experiment, regularizer = request.experiment, REGULARIZERS[request.arm]
    trials, epochs = len(request.settings), experiment.training.epochs
    watch: Watch | None = request.pruner(trials) if request.pruner else None
    groups = _stackable(replicates, cohort_shape(experiment, request.size, trials)[1])
    pruned_at, parts = np.zeros(trials, int), []
    for group in groups:
        members = Members(experiment, regularizer, request.settings, [replicates[i] for i in group])
        cohort = Cohort(stacked_model(members, resources), members)
        ceiling = DIVERGENCE * cohort.measure()[..., :NORM].abs().amax(-1).numpy(force=True)
        planned = np.full(trials, epochs)
        if regularizer.last_epoch is not None:
            stops = regularizer.last_epoch(members.strengths)[:, 0].clamp(max=epochs)
            planned = stops.long().numpy(force=True)
        last = np.where(pruned_at > 0, pruned_at, planned)
        curves = train(cohort, checkpoints(epochs), last, watch)
        pruned_at, watch = np.where(last < planned, last, 0), None
        parts.append(_outcome(request, cohort, curves, ceiling, pruned_at))
    return joined(parts, 1).take(np.argsort(np.concatenate(groups)))


def _stackable(replicates: Sequence[Replicate], most: int) -> list[tuple[int, ...]]:
    """Folds differ in rows, and in columns too when a category is rare. Equal ones stack."""
    alike = defaultdict(list)
    for index, replicate in enumerate(replicates):
        alike[replicate.x.shape, replicate.x_held.shape, replicate.unpenalized].append(index)
    return [chunk for group in alike.values() for chunk in even_chunks(group, most)]


def stacked_model(members: Members, resources: Resources) -> Stacked:
    kind = members.experiment.model.kind
    if kind == "custom":
        return Custom(members, resources.code)
    return Linear(members) if kind == "linear" else MLP(members)


def _outcome(
    request: Request,
    cohort: Cohort,
    measured: torch.Tensor,
    ceiling: np.ndarray,
    pruned_at: np.ndarray,
) -> Outcome:
    units = np.array([replicate.y_scale**2 for replicate in cohort.members.replicates])
    curves = measured.transpose(0, 1).double().numpy(force=True)
    curves[..., :NORM] *= units[:, None, None]
    weights = cohort.model.weights()
    sizes = torch.stack([weights.abs().sum(-1).double(), weights.count_nonzero(-1).double()], -1)
    return Outcome(
        curves=curves,
        final=np.concatenate([curves[:, :, -1], sizes.transpose(0, 1).numpy(force=True)], -1),
        ceiling=ceiling.T * units,
        pruned_at=np.repeat(pruned_at[:, None], len(units), 1),
        details=details(request, cohort),
    )
