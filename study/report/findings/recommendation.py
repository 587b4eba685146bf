"""What to expect from the recommended model."""

from study.records import Comparison, Record
from study.report.findings.effects import contrast
from study.report.wording import baseline, ends, label, measured, number, percent
from study.tasks.metrics import ACCURACY

_AGAINST_MEAN = {
    "helps": "beats",
    "hurts": "does worse than",
    "negligible": "is no better than",
    "undecided": "is not clearly different from",
    "no_clear_effect": "is not clearly different from",
}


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
    relation = "about the same as" if theirs == ours else f"against {theirs}"
    beside = theirs and f", {relation} for {baseline(main)}"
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
    if measure.has_zero:  # The figures are left out, since they can differ a little from the arm's.
        size = size.partition(" (")[0]
    return f"{subject} {verb} {baseline(comparison)}: its test {measure.label} is {size}{doubt}."
