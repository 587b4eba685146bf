"""The answer, in a few plain sentences."""

from collections.abc import Iterator

from study.data.schemes import SCHEMES
from study.records import Comparison, Record
from study.records.measure import Measure
from study.regularizers import CONTROL
from study.report.findings import (
    advice,
    causes,
    effects,
    gains,
    milestones,
    recommendation,
    recovery,
    trends,
)
from study.report.findings.cautions import cautions
from study.report.findings.edges import searched
from study.report.findings.outlook import outlook
from study.report.wording import (
    capital,
    count,
    interval,
    is_as_built,
    label,
    listing,
    number,
    setting,
    signed,
    swept,
)
from study.tasks.metrics import ACCURACY

MOST_FURTHER = 2  # The answer gives at most this many further findings.


def verdict(record: Record) -> str:
    """The whole answer, with its cautions, as one text."""
    return " ".join([*sentences(record), *(f"Caution: {each}" for each in cautions(record))])


def sentences(record: Record) -> list[str]:
    """The answer's short paragraphs: what to do, what to expect, why, and a few findings."""
    main = record.main
    expected = _joined(recommendation.expectation(record), recommendation.against_mean(main))
    opening: list[str | None]
    if len(main.arms) == 1:
        opening = [_alone(record), expected]
    else:
        why = _joined(advice.reason(main), _effect(main))
        what_to_do = advice.advice(record), advice.unconfirmed_choice(record)
        opening = [*what_to_do, recovery.true_weights(main), expected, why]
    further = [
        _diverged(main),
        trends.agreement(record),
        trends.more_rows(record),
        trends.peak(record),
        trends.tally(record),
        milestones.sentences(main, [CONTROL, main.featured]),
        gains.causes(main),
        _ranking(main),
        causes.stops_early(main),
        causes.main_cause(main),
        causes.zero_start(main),
    ]
    found = list(filter(None, further))[:MOST_FURTHER]
    return list(filter(None, (*opening, _by_accuracy(main), *_combinations(main), *found)))


def _joined(*parts: str | None) -> str:
    return " ".join(filter(None, parts))


def _ranking(comparison: Comparison) -> str | None:
    """Among three or more arms: which ones no other clearly beats, and which others help."""
    arms = comparison.arms
    first = [name for name, arm in arms.items() if arm.rank == 1]
    if len(arms) < 3 or not first or comparison.overall.low is None:
        return None
    if len(first) == len(arms):
        return f"None of the {len(arms)} arms is clearly better than another on the test data."
    place = "ranks first" if len(first) == 1 else "tie for first place"
    helpful = [
        label(comparison, name)
        for name, arm in arms.items()
        if name not in first and arm.against_control and arm.against_control.verdict == "helps"
    ]
    also = f"; {listing(helpful)} also help{'' if helpful[1:] else 's'}" if helpful else ""
    leaders = listing(label(comparison, name) for name in first)
    return f"On the test data, {leaders} {place}{also}."


def _at(comparison: Comparison) -> str:
    """A phrase with the featured arm's setting. It is empty if the advice already gave that."""
    arm = comparison.arms[comparison.featured]
    if SCHEMES[comparison.design.scheme].repeats_search and searched(arm):
        return "tuned in each fold, "  # The error then belongs to no single setting.
    is_advised = len(comparison.arms) > 1 and comparison.featured == comparison.recommended
    return f"at {setting(arm.score.params)} " if arm.score.params and not is_advised else ""


def _alone(record: Record) -> str:
    main, vary = record.main, record.experiment.vary
    where = f"with {vary.setting} = {swept(main.value)}, " if vary else ""
    error = main.measure.shown_estimate(main.arms[main.featured].score.error)
    return capital(
        f"{where}{label(main, main.featured)}: {_at(main)}the test {main.measure.label} is "
        f"{interval(error)}."
    )


def _effect(main: Comparison) -> str | None:
    name, arm, measure = label(main, main.featured), main.arms[main.featured], main.measure
    if (change := arm.against_control) is None:
        return None
    if change.is_rounding:
        return capital(
            f"{name} {effects.effect(change)}: it changes the test {measure.label} by no "
            "more than rounding error."
        )
    control = "with the module as built" if is_as_built(main) else "without regularization"
    errors = arm.score.error.mean, main.arms[CONTROL].score.error.mean
    return _joined(
        capital(
            f"{name} {effects.effect(change)}: {_at(main)}the test {measure.label} is "
            f"{effects.contrast(measure, *errors, control)}, {effects.amount(measure, change)}."
        ),
        _in_units(main),
        outlook(main, change).full,
    )


def _in_units(main: Comparison) -> str | None:
    """The result as a root mean squared error, which is in the target's own units."""
    ours, theirs = (main.arms[arm].score.quality.get("rmse") for arm in (main.featured, CONTROL))
    if main.measure.metric or ours is None or theirs is None or number(ours) == number(theirs):
        return None
    return f"As a root mean squared error, that is {number(ours)} against {number(theirs)}."


def _by_accuracy(main: Comparison) -> str | None:
    """The verdict on accuracy. It is separate because a search by loss says little about that."""
    own = main.arms[main.featured].by_accuracy
    control = main.arms[CONTROL].by_accuracy if CONTROL in main.arms else None
    if not (own and control and (change := own.against_control)):
        return None
    measure, other = Measure(ACCURACY), f"with {label(main, CONTROL)}"
    return (
        f"Judged by accuracy, with each arm's most accurate trial, {label(main, main.featured)} "
        f"{effects.effect(change)}: the test accuracy is "
        f"{effects.contrast(measure, own.error.mean, control.error.mean, other)}, "
        f"{effects.amount(measure, change)}."
    )


def _combinations(main: Comparison) -> Iterator[str]:
    for name, arm in main.arms.items():
        if arm.best_part and (change := arm.against_best_part):
            yield (
                f"Against its best part, {label(main, arm.best_part)}, the combination "
                f"{label(main, name)} {effects.effect(change)}: in test {main.measure.label} it "
                f"makes {effects.amount(main.measure, change)}."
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
    sign = -1 if comparison.measure.is_share else 1
    median = f"; the median change is {signed(sign * change.median)}" if change else ""
    return f"In confirmation {listing(failed)} diverged, which distorts the means{median}."
