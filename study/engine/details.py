"""The closer look that confirmation and explanation take at each fitted member."""

import numpy as np

from study.config.data import SyntheticData
from study.engine.requests import Request
from study.solvers.risk import split_risk
from study.training.loop import Cohort
from study.training.models.custom import Custom
from study.training.models.linear import Linear
from study.training.models.mlp import MLP
from study.training.outcome import Fitted
from study.usercode.export import exported


def details(request: Request, cohort: Cohort) -> np.ndarray:
    """[trial, replicate] of `Fitted`, or of None where none is asked for."""
    model, members = cohort.model, cohort.members
    result = np.full(members.shape[::-1], None)
    if request.detail == "none":
        return result
    weights = model.matrices.double().numpy(force=True) if isinstance(model, Linear) else None
    for trial, at in np.ndindex(result.shape):
        replicate = members.replicates[at]
        result[trial, at] = Fitted(
            replicate.encoder,
            replicate.y_shift,
            replicate.y_scale,
            None if weights is None else weights[at, trial],
        )
    if request.draws[0].purpose == "final" and isinstance(model, Custom | MLP):
        result[0, 0].module = exported(model.module().cpu(), cohort.held_rows.x[0].cpu())
    if request.detail == "all":
        for add in (_add_risk, _add_quality, _add_blocks):
            add(result, cohort)
    return result


def _add_risk(result: np.ndarray, cohort: Cohort) -> None:
    data, model = cohort.members.experiment.data, cohort.model
    if not (
        isinstance(data, SyntheticData) and data.signal == "linear" and isinstance(model, Linear)
    ):
        return
    starts = model.start[:, 0].double().numpy(force=True)
    for (_, at), detail in np.ndenumerate(result):
        if np.isfinite(fitted := detail.weights[0]).all() and len(fitted) > 1:
            x = cohort.members.replicates[at].x
            detail.risk = split_risk(data, x, starts[at], fitted[:-1], fitted[-1])


def _add_quality(result: np.ndarray, cohort: Cohort) -> None:
    members = cohort.members
    if not members.replicates[0].classes or members.experiment.model.loss:
        return
    from sklearn.metrics import roc_auc_score  # slow to import, and only classes need it

    logits = cohort.outputs(cohort.held_rows).double().nan_to_num(0, 0, 0).numpy(force=True)
    if logits.shape[2] == 1:
        logits = np.concatenate([np.zeros_like(logits), logits], 2)
    scores = logits - np.logaddexp.reduce(logits, 2, keepdims=True)
    if logits.shape[2] == 2:  # log probabilities near 0 would tie
        scores = logits - logits[:, :, ::-1]
    for (trial, at), detail in np.ndenumerate(result):
        y, own = members.replicates[at].y_held, scores[at, trial]
        detail.quality["accuracy"] = float((own.argmax(0) == y).mean())
        if len(present := np.unique(y)) > 1:
            detail.quality["auc"] = float(np.mean([roc_auc_score(y == c, own[c]) for c in present]))


def _add_blocks(result: np.ndarray, cohort: Cohort) -> None:
    """Replicates on a fixed test set differ in their seeds alone, so they share their blocks."""
    first = cohort.members.replicates[0]
    if first.blocks is None:
        return
    for rows, blocks in zip((cohort.train_rows, cohort.held_rows), first.blocks, strict=True):
        losses = np.stack([cohort.loss(rows.take(block)).numpy(force=True) for block in blocks], -1)
        sizes = [len(block) for block in blocks]
        for (trial, at), detail in np.ndenumerate(result):
            detail.blocks += (np.stack([losses[at, trial] * first.y_scale**2, sizes], 1),)
