"""Which trial wins."""

import math
from collections.abc import Sequence

from study.errors import BadInput
from study.records import Trial
from study.regularizers.base import Regularizer
from study.search.ranges import Space

# Shares of the best validation loss.
NEAR_TIE = 0.002
SAFETY_PRICE = 0.02
CLOSE_TO_EDGE = 0.75  # of a rate that diverged


def loss(trial: Trial) -> float:
    assert trial.val_loss is not None
    return trial.val_loss


def _ranked(trials: Sequence[Trial]) -> list[Trial]:
    return sorted((trial for trial in trials if trial.state == "complete"), key=loss)


def winner(space: Space, trials: Sequence[Trial]) -> Trial:
    """The lowest validation loss, with near-ties broken away from instability.

    A rate that barely survived the search's replicates blows up on some fresh ones. So among
    near-ties the best at under half the unstable rate wins, or else the slowest. If that trial's
    rate is still close to one that diverged, a slower trial wins, if its loss is within 2%.
    """
    if not (ranked := _ranked(trials)):
        raise BadInput(_all_diverged(trials))
    if "lr" not in space:
        return ranked[0]

    def within(share: float) -> list[Trial]:
        return [t for t in ranked if loss(t) - loss(ranked[0]) <= share * abs(loss(ranked[0]))]

    rates = [trial.setting["lr"] for trial in trials if trial.state == "diverged"]
    edge = min((rate for rate in rates if rate >= ranked[0].setting["lr"]), default=math.inf)
    safe = min(edge, space["lr"].high) / 2
    chosen = min(within(NEAR_TIE), key=lambda trial: max(trial.setting["lr"], safe))
    return next(
        (t for t in (chosen, *within(SAFETY_PRICE)) if t.setting["lr"] < CLOSE_TO_EDGE * edge),
        chosen,
    )


def _all_diverged(trials: Sequence[Trial]) -> str:
    arm, lowest = trials[0].arm, min(trial.setting.get("lr", 1) for trial in trials)
    if len(trials) == 1:
        return (
            f"Training diverged in the arm '{arm}'. Lower the learning rate from {lowest:g}, "
            "and keep learning rate × λ below 1."
        )
    return (
        f"All {len(trials)} trials of the arm '{arm}' diverged, down to a learning rate of "
        f"{lowest:.3g}. Lower its range, as in --set search.ranges.lr={lowest / 1e3:.1g},"
        f"{lowest / 3:.1g}; keep learning rate × λ below 1; or set training.clip_norm."
    )


def cautious(regularizer: Regularizer, trials: Sequence[Trial]) -> Trial | None:
    """The strongest setting within one standard error of the best."""
    ranked = _ranked(trials)
    best = ranked[0]
    if (name := regularizer.strength) is None or best.val_error is None:
        return None
    close = [trial for trial in ranked if loss(trial) <= loss(best) + best.val_error]
    return (max if regularizer.grows_stronger else min)(close, key=lambda t: t.setting[name])
