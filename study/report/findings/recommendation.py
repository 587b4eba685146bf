"""What to do, what to expect from it, and why that arm."""

from study.records import Comparison, Record
from study.regularizers import CONTROL
from study.report.findings.effects import contrast
from study.report.wording import (
    baseline,
    capital,
    ends,
    is_as_built,
    label,
    measured,
    number,
    percent,
    setting,
    swept,
)
from study.tasks.metrics import ACCURACY

_AGAINST_MEAN = {
    "helps": "beats",
    "hurts": "does worse than",
    "negligible": "is no better than",
    "undecided": "is not clearly different from",
    "no_clear_effect": "is not clearly different from",
}


def advice(record: Record) -> str:
    main, vary = record.main, record.experiment.vary
    where = f"with {vary.setting} = {swept(main.value)}, " if vary else ""
    arm = main.arms[main.recommended]
    params = setting({key: value for key, value in arm.score.params.items() if key in arm.space})
    if main.recommended != CONTROL:
        return capital(f"{where}use {label(main, main.recommended)}, at {params}.")
    action = "keep the module as built" if is_as_built(main) else "leave regularization off"
    return capital(f"{where}{action}{params and f', and train at {params}'}.")


def expectation(record: Record) -> str | None:
    """The recommended model's error in the target's units, beside that of guessing."""
    main, measure = record.main, record.main.measure
    guess, target = main.references.get("mean_predictor"), record.description
    own = main.arms[main.recommended].score.quality
    rmse = main.task.quality_from_losses(main.overall.mean, 0).get("rmse")
    if measure.metric or (rmse is None and ACCURACY.name not in own):
        what, ours = f"a test {measure.label}", measured(measure, main.overall_error.mean)
        alone = measured(measure, main.arms[main.recommended].score.error.mean)
        theirs = measured(measure, guess.error.mean) if guess else ""
    elif rmse is not None:
        what = f"a root mean squared error{f' in “{target.target}”' if target else ''}"
        ours, alone = number(rmse), number(own.get("rmse", rmse))
        theirs = number(guess.quality["rmse"]) if guess else ""
    else:
        error = main.overall_errors.get(ACCURACY.name)
        what, ours = "an accuracy", percent(1 - error.mean if error else own[ACCURACY.name])
        alone = ours  # no table shows the accuracy of a winner by loss
        known = guess.quality.get(ACCURACY.name) if guess else None
        theirs = "" if known is None else percent(known)
    beside = theirs and f", against {theirs} for {baseline(main)}"
    choice = (
        " That allows for having to choose among the arms, so it differs from the "
        f"{alone} of {label(main, main.recommended)} itself."
    )
    return f"Expect {what} of about {ours} on new data{beside}.{choice * (alone != ours)}"


def against_mean(comparison: Comparison) -> str | None:
    reference, measure = comparison.references.get("mean_predictor"), comparison.measure
    change = comparison.overall_against_mean
    if reference is None or change is None:
        return None
    subject = "The recommended model" if len(comparison.arms) > 1 else "This model"
    verb = _AGAINST_MEAN[change.answer] if ends(change.estimate) else "is untested against"
    errors = comparison.overall_error.mean, reference.error.mean
    doubt = ", but that is within the uncertainty" * (verb == _AGAINST_MEAN["undecided"])
    # The expectation has just given both figures.
    if measure.metric or "rmse" in reference.quality:
        return f"{subject} {verb} {baseline(comparison)}."
    size = contrast(measure, *errors, "for that guess")
    if measure.has_zero:  # the figure would stand beside the arm's own, which can differ a little
        size = size.partition(" (")[0]
    return f"{subject} {verb} {baseline(comparison)}: its test {measure.label} is {size}{doubt}."


def reason(comparison: Comparison) -> str | None:
    """Why validation chose this arm, unless its verdict says it all."""
    plain = label(comparison, CONTROL) if is_as_built(comparison) else "the unregularized model"
    best, recommended = (
        plain if arm == CONTROL else label(comparison, arm)
        for arm in (comparison.best, comparison.recommended)
    )
    change = comparison.arms[comparison.recommended].against_control
    if comparison.best != comparison.recommended:
        return (
            f"Validation ranks {best} first, but {recommended} is simpler and within the margin "
            f"of {percent(comparison.experiment.confirm.margin)}."
        )
    if comparison.best == CONTROL:
        return f"In validation, no strength that was tried did better than {best}."
    if len(comparison.arms) > 2 or (change and change.verdict != "helps"):
        return f"Validation ranks {best} first, which is why it is recommended."
    return None
