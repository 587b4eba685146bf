"""Which trial wins."""

from collections.abc import Sequence

from study.errors import BadInput
from study.records import Trial
from study.regularizers import REGULARIZERS
from study.search.ranges import Space

NEAR_TIE = 0.002  # of the best validation loss


def loss(trial: Trial) -> float:
    assert trial.val_loss is not None
    return trial.val_loss


def _ranked(trials: Sequence[Trial]) -> list[Trial]:
    return sorted((trial for trial in trials if trial.state == "complete"), key=loss)


def winner(space: Space, trials: Sequence[Trial]) -> Trial:
    """The lowest validation loss, with near-ties broken away from instability.

    A rate that barely survived the search's replicates blows up on some fresh ones. So among
    near-ties the best at under half the unstable rate wins, or else the slowest.
    """
    if not (ranked := _ranked(trials)):
        raise BadInput(_all_diverged(trials))
    best = ranked[0]
    if "lr" not in space:
        return best
    ties = [trial for trial in ranked if loss(trial) - loss(best) <= NEAR_TIE * abs(loss(best))]
    rates = [trial.setting["lr"] for trial in trials if trial.state == "diverged"]
    unstable = min((rate for rate in rates if rate >= best.setting["lr"]), default=space["lr"].high)
    return min(ties, key=lambda trial: max(trial.setting["lr"], unstable / 2))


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


def cautious(trials: Sequence[Trial]) -> Trial | None:
    """The strongest setting within one standard error of the best."""
    ranked = _ranked(trials)
    best, regularizer = ranked[0], REGULARIZERS[ranked[0].arm]
    if (name := regularizer.strength) is None or best.val_error is None:
        return None
    close = [trial for trial in ranked if loss(trial) <= loss(best) + best.val_error]
    return (max if regularizer.grows_stronger else min)(close, key=lambda t: t.setting[name])
