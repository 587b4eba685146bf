"""The answer, in a few plain sentences."""

import math
from itertools import groupby

from study.records import Change, Comparison, Record
from study.regularizers import CONTROL
from study.report import causes
from study.report.wording import (
    baseline,
    capital,
    count,
    ends,
    interval,
    label,
    listing,
    number,
    relative,
    setting,
    signed,
    swept,
)

_EFFECTS = {"helps": "helps", "no_clear_effect": "has no clear effect", "hurts": "hurts"}
_AGAINST_MEAN = {
    "helps": "beats",
    "no_clear_effect": "is not clearly different from",
    "hurts": "does worse than",
}


def verdict(record: Record) -> str:
    return " ".join(sentences(record))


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
        _across_sweep(record),
        ranking(main),
        causes.stops_early(main),
        causes.main_cause(main),
        causes.zero_start(main),
    ]
    found = [sentence for sentence in (*opening, *further) if sentence]
    return found[:4] if len(found) > 1 else [*found, _gap(main)]


def ranking(comparison: Comparison) -> str | None:
    """The order of three or more arms, with ties."""
    if len(comparison.arms) < 3 or comparison.overall.low is None:
        return None
    ordered = sorted(comparison.arms.items(), key=lambda a: (a[1].rank, a[1].score.test_loss.mean))
    tiers = [[label(name) for name, _ in tier] for _, tier in groupby(ordered, lambda a: a[1].rank)]
    if len(tiers) == 1:
        return f"None of the {len(ordered)} arms is clearly better than another."
    first, last = tiers[0], tiers[-1]
    return capital(
        f"{listing(first)} {'ranks first' if len(first) == 1 else 'tie for first place'}; "
        f"{listing(last)} {'ranks' if len(last) == 1 else 'rank'} last."
    )


def _effect(record: Record) -> str:
    main, vary = record.main, record.experiment.vary
    name, arm = label(main.featured), main.arms[main.featured]
    where = f"with {vary.setting} = {swept(main.value)}, " if vary else ""
    at = f"at {setting(arm.score.params)} " if arm.score.params else ""
    change, after = arm.against_control, arm.score.test_loss
    if change is None:
        return capital(f"{where}{name} {at}gives a test loss of {interval(after)}.")
    before = main.arms[CONTROL].score.test_loss
    effect = _EFFECTS[change.verdict] if ends(change.estimate) else "cannot be judged"
    return capital(
        f"{where}{name} {effect}: {at}the test loss is {number(after.mean)}, against "
        f"{number(before.mean)} without regularization, a change of "
        f"{signed(change.estimate.mean)} ({_uncertainty(change)})."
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
        subject = "The model that validation picks, arm included,"
    elif best == comparison.featured and not comparison.design.separable:
        subject = "That model"
    else:
        subject = f"The winner by validation, {label(best)},"
    verb = _AGAINST_MEAN[change.verdict] if ends(change.estimate) else "is untested against"
    return (
        f"{subject} {verb} {baseline(comparison)}: a test loss of {number(loss)} against "
        f"{number(naive)}, which is {relative(loss, naive)}."
    )


def _separable(comparison: Comparison) -> str:
    stopped = "the solver" if comparison.experiment.training.exact else "training"
    return (
        "The classes are separable, so no unpenalized fit exists, and the loss without "
        f"regularization depends on where {stopped} stopped."
    )


def _diverged(comparison: Comparison) -> str | None:
    names = dict.fromkeys((CONTROL, comparison.featured))
    failed = [
        f"{count(arm.score.diverged, 'replicate')} with {label(name)}"
        for name in names
        if (arm := comparison.arms.get(name)) and arm.score.diverged
    ]
    if not failed:
        return None
    return f"In confirmation {listing(failed)} diverged, so that mean loss is only a lower bound."


def _across_sweep(record: Record) -> str | None:
    vary, name = record.experiment.vary, record.main.featured
    changes = [
        change
        for comparison in record.comparisons
        if (arm := comparison.arms.get(name)) and (change := arm.against_control)
        if ends(change.estimate)
    ]
    if not vary or not changes:
        return None
    verdicts = [change.verdict for change in changes]
    if len(set(verdicts)) == 1:
        every = "both" if len(changes) == 2 else f"all {len(changes)}"
        return capital(
            f"{label(name)} {_EFFECTS[verdicts[0]]} at {every} values of {vary.setting}."
        )
    tally = [
        f"{text} at {verdicts.count(key)}" for key, text in _EFFECTS.items() if key in verdicts
    ]
    return f"Of the {len(changes)} values of {vary.setting}, {label(name)} {listing(tally)}."


def _gap(comparison: Comparison) -> str:
    score = comparison.arms[comparison.featured].score
    return (
        f"Its training loss is {number(score.train_loss.mean)}, "
        f"which leaves a gap of {number(score.gap.mean)}."
    )
