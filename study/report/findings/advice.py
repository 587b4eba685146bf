"""What the reader should do.

Validation picks the recommended arm, and the test data may fail to confirm that pick. The advice is
a plain instruction only if they confirm it.
"""

from collections.abc import Iterable

from study.records import Change, Comparison, Record
from study.regularizers import CONTROL
from study.report.findings.effects import leaning
from study.report.wording import capital, is_as_built, label, listing, percent, setting, swept

_EITHER = "Using it and leaving it out are both defensible."


def advice(record: Record) -> str:
    main, vary = record.main, record.experiment.vary
    where = f"with {vary.setting} = {swept(main.value)}, " if vary else ""
    return capital(where + (doubt(main) or _instruction(main)))


def _instruction(comparison: Comparison) -> str:
    params = _tuned(comparison)
    if comparison.recommended != CONTROL:
        return f"use {label(comparison, comparison.recommended)}{params and f', at {params}'}."
    action = "keep the module as built" if is_as_built(comparison) else "leave regularization off"
    return f"{action}{params and f', and train at {params}'}."


def _tuned(comparison: Comparison) -> str:
    arm = comparison.arms[comparison.recommended]
    return setting({key: value for key, value in arm.score.params.items() if key in arm.space})


def _may_help(change: Change) -> bool:
    """Whether the test data leave room for a gain that matters."""
    low = change.adjusted.low
    return not change.negligible and (low is None or low < -(change.margin or 0))


def doubt(comparison: Comparison) -> str | None:
    """The advice if the test data do not confirm the recommended arm, and otherwise None."""
    changes = {n: change for n, arm in comparison.arms.items() if (change := arm.against_control)}
    own, name = changes.get(comparison.recommended), label(comparison, comparison.recommended)
    if not changes or (own and own.verdict == "helps"):
        return None
    if helpful := [label(comparison, n) for n, c in changes.items() if c.verdict == "helps"]:
        other = "one of those" if len(helpful) > 1 else "that"
        return (
            f"validation chose {name}, but the test data show a clear gain only for "
            f"{listing(helpful)}. Consider using {other} instead."
        )
    if own is None:
        unsettled = [label(comparison, n) for n, change in changes.items() if _may_help(change)]
        if not unsettled:
            return None
        subject = unsettled[0] if len(unsettled) == 1 else "regularization"
        return f"{_cannot_tell(subject, changes.values())} {_EITHER}"
    if own.verdict == "hurts":
        return (
            f"it is safer to leave out {name}. Validation chose it, but on the test data it hurts."
        )
    if not _may_help(own):
        return f"you can leave out {name}. On the test data it gives no gain that matters."
    bet = "The test data lean that way, so using it is the better bet."
    return f"{_cannot_tell(name, [own])} {bet if leaning(own) == 'helping' else _EITHER}"


def _cannot_tell(subject: str, changes: Iterable[Change]) -> str:
    """If an interval lies wholly below zero, only the size of the gain is in doubt."""
    gains = any(c.adjusted.high is not None and c.adjusted.high < 0 for c in changes)
    return f"this study cannot tell whether {subject} helps{' enough to matter' * gains}."


def unconfirmed_choice(record: Record) -> str | None:
    """Which model was logged and why, if the advice did not simply say to use it."""
    main = record.main
    if not doubt(main):
        return None
    logged = "" if record.model_error else ", which is the one that was logged,"
    params = _tuned(main)
    return (
        f"{_why(main)} So the recommended model{logged} uses {label(main, main.recommended)}"
        f"{params and f', at {params}'}. That is only a best guess. The test data take no part in "
        "the choice, because that would flatter the test figures."
    )


def reason(comparison: Comparison) -> str | None:
    """Why validation chose this arm. None if that is obvious, or was already said."""
    is_obvious = len(comparison.arms) == 2 and comparison.best == comparison.recommended != CONTROL
    return None if is_obvious or doubt(comparison) else _why(comparison)


def _why(comparison: Comparison) -> str:
    plain = label(comparison, CONTROL) if is_as_built(comparison) else "the unregularized model"
    best, recommended = (
        plain if arm == CONTROL else label(comparison, arm)
        for arm in (comparison.best, comparison.recommended)
    )
    if comparison.best != comparison.recommended:
        return (
            f"Validation ranks {best} first, but {recommended} is simpler and within the margin "
            f"of {percent(comparison.experiment.confirm.margin)}."
        )
    if comparison.best == CONTROL:
        return f"In validation, no strength that was tried did better than {best}."
    return f"Validation ranks {best} first."
