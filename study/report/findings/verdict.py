"""The answer, in a few plain sentences."""

import math

from study.data.schemes import SCHEMES
from study.engine.fitters import fitter_for
from study.records import Change, Comparison, Record
from study.regularizers import CONTROL
from study.report.findings import causes, trends
from study.report.findings.edges import searched
from study.report.wording import (
    EFFECTS,
    baseline,
    capital,
    compared,
    count,
    ends,
    interval,
    is_as_built,
    label,
    listing,
    number,
    relative,
    setting,
    signed,
    swept,
)

_AGAINST_MEAN = {
    "helps": "beats",
    "no_clear_effect": "is not clearly different from",
    "hurts": "does worse than",
}


def verdict(record: Record) -> str:
    return " ".join(
        [*sentences(record), *(record.description.cautions if record.description else ())]
    )


def sentences(record: Record) -> list[str]:
    """Two to four sentences, the most important first."""
    main = record.main
    effect, mean = _effect(record), _against_mean(main)
    if main.design.separable and CONTROL in main.arms:
        opening = [mean, _separable(main), effect]
    else:
        opening = [effect, mean]
    further = [
        _diverged(main),
        trends.agreement(record),
        trends.more_rows(record),
        trends.peak(record),
        trends.tally(record),
        _ranking(main),
        causes.stops_early(main),
        causes.main_cause(main),
        causes.zero_start(main),
    ]
    found = [sentence for sentence in (*opening, *further) if sentence]
    return found[:4] if len(found) > 1 else [*found, _gap(main)]


def _ranking(comparison: Comparison) -> str | None:
    """Which of three or more arms no other clearly beats, and which others help."""
    arms = comparison.arms
    first = [name for name, arm in arms.items() if arm.rank == 1]
    if len(arms) < 3 or not first or comparison.overall.low is None:
        return None
    if len(first) == len(arms):
        return f"None of the {len(arms)} arms is clearly better than another."
    place = "ranks first" if len(first) == 1 else "tie for first place"
    helpful = [
        label(comparison, name)
        for name, arm in arms.items()
        if name not in first and arm.against_control and arm.against_control.verdict == "helps"
    ]
    also = f"; {listing(helpful)} also help{'' if helpful[1:] else 's'}" if helpful else ""
    leaders = listing(label(comparison, name) for name in first)
    return f"Of the {len(arms)} arms, {leaders} {place}{also}."


def _effect(record: Record) -> str:
    main, vary = record.main, record.experiment.vary
    name, arm = label(main, main.featured), main.arms[main.featured]
    where = f"with {vary.setting} = {swept(main.value)}, " if vary else ""
    params, change, after = arm.score.params, arm.against_control, arm.score.test_loss
    at = f"at {setting(params)} " if params else ""
    if SCHEMES[main.design.scheme].repeats_search and searched(arm):
        # Each outer fold chose its own setting, so the loss is not that of any one.
        at = f"tuned in each fold ({setting(params)} on all rows), "
    if change is None:
        return capital(f"{where}{name}: {at}the test loss is {interval(after)}.")
    before = main.arms[CONTROL].score.test_loss
    control = "with the module as built" if is_as_built(main) else "without regularization"
    effect = EFFECTS[change.verdict] if ends(change.estimate) else "cannot be judged"
    return capital(
        f"{where}{name} {effect}: {at}the test loss is {compared(after.mean, before.mean)} "
        f"{control} ({number(after.mean)} against {number(before.mean)}), a change "
        f"of {signed(change.estimate.mean)} ({_uncertainty(change)})."
    )


def _uncertainty(change: Change) -> str:
    low, high = change.estimate.low, change.estimate.high
    if low is None or high is None:
        return "one replicate gives no interval"
    text = f"95% interval {ends(change.estimate)}"
    if change.verdict == "no_clear_effect" and not low <= 0 <= high:
        text += f", but {ends(change.adjusted)} allowing for the number of arms"
    return text


def _against_mean(comparison: Comparison) -> str | None:
    reference, best = comparison.references.get("mean_predictor"), comparison.best
    change = comparison.overall_against_mean or comparison.arms[best].against_mean
    if reference is None or change is None:
        return None
    loss, naive = comparison.overall.mean, reference.test_loss.mean
    if len(comparison.arms) == 1:
        subject = "This model"
    elif not math.isclose(loss, comparison.arms[best].score.test_loss.mean):
        subject = "The model that validation picks among the arms"
    elif best == comparison.featured and not comparison.design.separable:
        subject = "That model"
    else:
        subject = f"The winner by validation, {label(comparison, best)},"
    verb = _AGAINST_MEAN[change.verdict] if ends(change.estimate) else "is untested against"
    doubt = (
        ", but that is within the uncertainty" if verb == _AGAINST_MEAN["no_clear_effect"] else ""
    )
    return (
        f"{subject} {verb} {baseline(comparison)}: its test loss is "
        f"{relative(loss, naive)} ({number(loss)} against {number(naive)}){doubt}."
    )


def _separable(comparison: Comparison) -> str:
    stopped = "the solver" if fitter_for(comparison.experiment).converges else "training"
    return (
        "The classes are separable, so no unpenalized fit exists, and the loss without "
        f"regularization depends on where {stopped} stopped."
    )


def _diverged(comparison: Comparison) -> str | None:
    names = dict.fromkeys((CONTROL, comparison.featured))
    failed = [
        f"{count(arm.score.diverged, 'replicate')} with {label(comparison, name)}"
        for name in names
        if (arm := comparison.arms.get(name)) and arm.score.diverged
    ]
    if not failed:
        return None
    change = comparison.arms[comparison.featured].against_control
    median = f"; the median change is {signed(change.median)}" if change else ""
    return f"In confirmation {listing(failed)} diverged, which distorts the means{median}."


def _gap(comparison: Comparison) -> str:
    score = comparison.arms[comparison.featured].score
    return (
        f"Its training loss is {number(score.train_loss.mean)}, "
        f"which leaves a gap of {number(score.gap.mean)}."
    )
