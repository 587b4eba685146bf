"""Why the loss changed, in sentences. Each is None where the record does not support it."""

from study.engine.fitters import fitter_for
from study.records import Comparison
from study.regularizers import CONTROL
from study.report.findings import effects
from study.report.wording import capital, label, number, percent
from study.training.models import model_for

# For each part of the risk: what it means that it fell, and that it rose.
_MOVES = {
    "leftover_start": ("erasing the random starting weights", "keeping more of the random start"),
    "unseen_signal": (
        "finding signal in directions that the training rows never showed",
        "more error in directions that the training rows never showed",
    ),
    "span_error": (
        "more accurate weights in the directions that the training rows do show",
        "less accurate weights in the directions that the training rows do show",
    ),
    "intercept": ("a better intercept", "a worse intercept"),
}


def main_cause(comparison: Comparison) -> str | None:
    """The part of the risk that accounts for most of a clear change."""
    arm = comparison.arms[comparison.featured]
    if comparison.measure.metric:  # the risk is the expected loss
        return None
    if arm.against_control is None or arm.against_control.verdict == "no_clear_effect":
        return None
    control = comparison.arms[CONTROL].score
    before, after = control.risk, arm.score.risk
    if not before or not after or control.diverged or arm.score.diverged:
        return None
    helps = arm.against_control.verdict == "helps"
    net = before.total - after.total
    if net == 0 or (net > 0) != helps:
        return None
    shares = {part: (getattr(before, part) - getattr(after, part)) / net for part in _MOVES}
    part = max(shares, key=shares.__getitem__)
    share, cause, effect = shares[part], _MOVES[part][not helps], "gain" if helps else "harm"
    if share >= 1:
        return f"All of the {effect} comes from {cause}."
    amount = "Nearly all" if share >= 0.9 else "Most" if share > 0.5 else "The largest part"
    return f"{amount} of the {effect} ({percent(share)}) comes from {cause}."


def zero_start(comparison: Comparison) -> str | None:
    """How much the winner gains when training starts from zero weights."""
    plain = comparison.references.get("zero_init")
    regularized = comparison.references.get("zero_init_regularized")
    if not plain or not regularized or plain.diverged or regularized.diverged:
        return None
    name, measure = label(comparison, comparison.featured), comparison.measure
    errors = effects.contrast(measure, regularized.error.mean, plain.error.mean, "without it")
    if (change := comparison.zero_start_change) is None:
        return (
            "When the weights start at zero, but at settings that were tuned for the random "
            f"start, the test loss with {name} is {errors}."
        )
    return (
        f"When the weights start at zero and both arms are tuned anew, {name} "
        f"{effects.effect(change)}: the test {measure.label} is {errors}."
    )


def stops_early(comparison: Comparison) -> str | None:
    """Says that the control is itself regularized, because it stops before converging.

    It compares medians, because the loss of least squares has no finite mean when there are about
    as many rows as features.
    """
    experiment, converged = comparison.experiment, comparison.references.get("least_squares")
    if fitter_for(experiment).converges or not model_for(experiment).has_coefficients:
        return None
    if not converged or CONTROL not in comparison.arms or comparison.measure.metric:
        return None
    control = comparison.arms[CONTROL]
    score, rate = control.score, control.space.get("lr")
    if score.train_loss.mean <= converged.train_loss.mean:
        return None
    if not 0 < 1.1 * score.median_test_loss < converged.median_test_loss:
        return None
    cause = "tuned learning rate" if rate and rate.low < rate.high else "learning rate"
    fit = "the unpenalized fit" if comparison.design.classes else "least squares"
    return capital(
        f"the control's {cause} already regularizes, because training stops short of convergence: "
        f"its median test loss is {number(score.median_test_loss)}, against "
        f"{number(converged.median_test_loss)} for {fit} run to convergence."
    )
