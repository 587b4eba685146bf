"""A worker's job for the stacking fitter: trains the members that a request names."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from study import seeds
from study.data.replicate import Replicate
from study.engine.fitters import one_by_one
from study.engine.fitters.details import Predictions, details, errors_of
from study.engine.fitters.gradient import Stacking
from study.engine.requests import Request, even_chunks
from study.engine.resources import Resources
from study.training.held_outputs import kept_outputs
from study.training.models import model_for
from study.training.outcome import DIVERGENCE, L1_NORM, NORM, Outcome, Watch, checkpoints, joined
from study.training.stacked.loop import Cohort, train
from study.training.stacked.members import Members
from study.training.torch_state import repeatable
from study.usercode.export import exported
from study.usercode.randomness import Randomness


def train_all(resources: Resources, requests: Sequence[Request]) -> list[Outcome]:
    experiment = requests[0].experiment
    # Inference mode makes each small operation cheaper, but the user's module needs autograd.
    with torch.inference_mode(model_for(experiment).built_in), repeatable(experiment.training):
        replicates = [resources.replicate(experiment, draw) for draw in requests[0].draws]
        return [_trained(request, replicates, resources) for request in requests]


def _trained(request: Request, replicates: Sequence[Replicate], resources: Resources) -> Outcome:
    experiment, regularizer = request.experiment, request.experiment.regularizer(request.arm)
    if len(Stacking(experiment).trainings(request)) == 1 and not model_for(experiment).built_in:
        return one_by_one.trained(request, replicates, resources)
    trials, epochs = len(request.settings), experiment.training.epochs
    watch: Watch | None = request.pruner(trials) if request.pruner else None
    groups = _stackable(replicates, Stacking(experiment).cohort_shape(request.size, trials)[1])
    planned = np.array([regularizer.epochs_trained(each, epochs) for each in request.settings])
    pruned_at, parts = np.zeros(trials, int), []
    for group in groups:
        members = Members(experiment, regularizer, request.settings, [replicates[i] for i in group])
        last = np.where(pruned_at > 0, pruned_at, planned)
        seed = seeds.derived(members.replicates[0].seed, "start")  # for the user's module
        with Randomness(resources.code.functions).seeded(seed, experiment.training.device):
            cohort = Cohort(model_for(experiment).stacked(members, resources.code), members)
            ceiling = DIVERGENCE * cohort.measure(is_last=False)[..., :NORM].abs().amax(-1)
            layers = _Layers(cohort, is_wanted=request.wanted == "scores")
            curves = train(cohort, checkpoints(epochs), last, watch, layers.note)
        pruned_at, watch = np.where(last < planned, last, 0), None
        parts.append(_outcome(resources, request, cohort, curves, ceiling, pruned_at))
        layers.add_to(parts[-1].fitted, last)
    return joined(parts, 1).take(np.argsort(np.concatenate(groups)))


class _Layers:
    """Gathers the norms of a built-in network's layers, from the start of training on."""

    def __init__(self, cohort: Cohort, is_wanted: bool) -> None:
        self._model, self._is_wanted = cohort.model, is_wanted
        self._norms: dict[int, dict[str, list[list[float]]]] = {}
        self.note(0)

    def note(self, epoch: int) -> None:
        if self._is_wanted and (norms := self._model.layer_norms()):
            self._norms[epoch] = {name: norm.T.tolist() for name, norm in norms.items()}

    def add_to(self, fitted: np.ndarray, last: np.ndarray) -> None:
        for (trial, at), fit in np.ndenumerate(fitted) if self._norms else ():
            fit.layer_norms = {
                epoch: {name: norm[trial][at] for name, norm in norms.items()}
                for epoch, norms in self._norms.items()
                if epoch <= last[trial]
            }


def _stackable(replicates: Sequence[Replicate], most: int) -> list[tuple[int, ...]]:
    """Groups the replicates that have the same shape, since only those can be stacked.

    Folds can differ in their rows, and also in their columns if a category is rare.
    """
    alike = defaultdict(list)
    for index, replicate in enumerate(replicates):
        alike[replicate.x.shape, replicate.x_held.shape, replicate.unpenalized].append(index)
    return [chunk for group in alike.values() for chunk in even_chunks(group, most)]


def _fitted(resources: Resources, request: Request, cohort: Cohort) -> np.ndarray:
    def array(tensor: torch.Tensor) -> np.ndarray:
        return tensor.double().numpy(force=True)

    model, parts = cohort.model, (cohort.train_rows, cohort.held_rows)
    matrices = None if request.wanted == "losses" else model.matrices
    held_out = cache(lambda: array(cohort.outputs(cohort.held_rows)))
    predictions = Predictions(
        matrices=None if matrices is None else array(matrices),
        starts=None if model.start is None else array(model.start[:, 0]),
        error=errors_of(cohort.members.replicates, held_out),
        loss=lambda part, rows: cohort.loss(parts[part].take(rows)).numpy(force=True),
    )
    fitted = details(resources, request, cohort.members.replicates, predictions)
    is_explained = request.wanted == "scores" and matrices is None
    for (trial, at), fit in np.ndenumerate(fitted) if is_explained else ():
        own, outputs = cohort.members.replicates[at], held_out()[at, trial]
        fit.held_outputs = kept_outputs(
            request.experiment, own, outputs.shape, [(outputs, own.y_held)]
        )
    if request.draws[0].purpose == "final" and matrices is None:
        fitted[0, 0].module = exported(model.module(), (cohort.held_rows.x[0],))
    return fitted


def _outcome(
    resources: Resources,
    request: Request,
    cohort: Cohort,
    measured: torch.Tensor,
    ceiling: torch.Tensor,
    pruned_at: np.ndarray,
) -> Outcome:
    units = np.array([replicate.y_scale**2 for replicate in cohort.members.replicates])
    curves = measured.transpose(0, 1).double().numpy(force=True)
    curves[..., :NORM] *= units[:, None, None]
    weights = cohort.model.weights()
    sizes = torch.stack([weights.abs().sum(-1).double(), weights.count_nonzero(-1).double()], -1)
    return Outcome(
        curves=curves,
        final=np.concatenate(
            [curves[:, :, -1, :L1_NORM], sizes.transpose(0, 1).numpy(force=True)], -1
        ),
        ceiling=ceiling.numpy(force=True).T * units,
        pruned_at=np.repeat(pruned_at[:, None], len(units), 1),
        fitted=_fitted(resources, request, cohort),
    )
