"""Which trial wins."""

import math
from collections.abc import Sequence
from statistics import median

from study.errors import BadInput
from study.records import Trial
from study.records.measure import Measure
from study.regularizers.base import Regularizer
from study.search.ranges import Space

# These two tolerances are shares of `error_size`.
NEAR_TIE = 0.002
SAFETY_PRICE = 0.02
CLOSE_TO_EDGE = 0.75  # a learning rate above this share of one that diverged is unsafe


def ranked(trials: Sequence[Trial]) -> list[Trial]:
    """The complete trials, the best first.

    Ties, which are common in accuracy, go to the lower loss.
    """
    complete = (trial for trial in trials if trial.state == "complete")
    return sorted(complete, key=lambda trial: (trial.error, trial.val_loss))


def error_size(trials: Sequence[Trial], measure: Measure) -> float:
    """The size of error of which the search's tolerances are shares. `trials` must be `ranked`.

    It is normally the best error. The user's own loss or metric may include any constant, so there
    it is the best trial's lead over the median trial.
    """
    best = trials[0].error
    return best if measure.has_zero else median(trial.error for trial in trials) - best


def winner(space: Space, trials: Sequence[Trial], measure: Measure) -> Trial:
    """The trial with the lowest validation error, unless its learning rate is nearly unstable.

    A learning rate that was only just stable in the search can diverge on new data. So among the
    trials within NEAR_TIE of the best, the best one below half the unstable rate wins. If there is
    none, the slowest of them wins. If that trial's rate is still close to one that diverged, a
    slower trial wins instead, as long as its error is within SAFETY_PRICE of the best.
    """
    if not (complete := ranked(trials)):
        raise BadInput(_all_diverged(trials))
    best, size = complete[0], error_size(complete, measure)
    if "lr" not in space:
        return best

    def within(share: float) -> list[Trial]:
        return [trial for trial in complete if trial.error - best.error <= share * size]

    rates = [trial.setting["lr"] for trial in trials if trial.state == "diverged"]
    edge = min((rate for rate in rates if rate >= best.setting["lr"]), default=math.inf)
    safe = min(edge, space["lr"].high) / 2
    chosen = min(within(NEAR_TIE), key=lambda trial: max(trial.setting["lr"], safe))
    return next(
        (t for t in (chosen, *within(SAFETY_PRICE)) if t.setting["lr"] < CLOSE_TO_EDGE * edge),
        chosen,
    )


def most_accurate(trials: Sequence[Trial], winner: Trial, rows: int) -> Trial | None:
    """The complete trial with the best validation accuracy, if all were scored by it.

    A lead of less than one standard error, on this many rows, is not worth another confirmation.
    So then the winner counts as the most accurate trial.
    """
    complete = ranked(trials)
    if (own := winner.val_accuracy) is None or any(t.val_accuracy is None for t in complete):
        return None
    best = max(complete, key=lambda trial: trial.val_accuracy or 0)
    lead = (best.val_accuracy or 0) - own
    return best if lead > math.sqrt(own * (1 - own) / rows) else winner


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
    complete = ranked(trials)
    best = complete[0]
    if (name := regularizer.strength) is None or best.standard_error is None:
        return None
    close = [trial for trial in complete if trial.error <= best.error + best.standard_error]
    return (max if regularizer.grows_stronger else min)(close, key=lambda t: t.setting[name])
