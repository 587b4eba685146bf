"""Whether a study came out as its stored record says."""

from collections.abc import Iterator
from dataclasses import dataclass

from study.records import Comparison, Manifest, Record, Score, Trial
from study.run.result import Result

# On another machine or other versions: a share of the held-out loss, or of the weight norm.
TOLERANCE = 0.02


@dataclass(frozen=True)
class Reproduction:
    result: Result  # the new study
    changes: list[str]  # of versions, machine or code; with none, the match must be bit for bit
    mismatches: list[str]

    @property
    def matches(self) -> bool:
        return not self.mismatches


def method_changes(stored: Manifest) -> list[str]:
    """How studies are run differently since this one was stored."""
    return [
        "the study was stored by regstudy 0.1.0, and the search, the intervals and the choice of "
        "the logged model have changed since, so its results can differ (see the changelog)"
    ] * (stored.format < 2)


def mismatches(stored: Record, new: Record, exact: bool) -> list[str]:
    return [
        text if before.value is None else f"at {before.value}: {text}"
        for before, after in zip(stored.comparisons, new.comparisons, strict=True)
        for text in _compared(before, after, exact)
    ]


def _compared(stored: Comparison, new: Comparison, exact: bool) -> Iterator[str]:
    for name, arm in stored.arms.items():
        again = new.arms[name]
        if len(arm.trials) != len(again.trials):
            yield f"{name} had {len(arm.trials)} trials and has {len(again.trials)}"
        for before, after in zip(arm.trials, again.trials, strict=False):
            yield from (
                f"{name} trial {before.number}: {text}" for text in _trial(before, after, exact)
            )
        yield from (f"{name}: {text}" for text in _score(arm.score, again.score, exact))
        if (was := arm.against_control) and (now := again.against_control):
            answer = now.verdict if was.margin is None else now.answer  # format 1 had three
            if was.answer != answer:
                yield f"{name}: the verdict was {was.answer} and is {answer}"
    if stored.recommended != new.recommended:
        yield f"the logged model's arm was {stored.recommended} and is {new.recommended}"
    for name in stored.references.keys() & new.references.keys():
        yield from (
            f"{name}: {t}" for t in _score(stored.references[name], new.references[name], exact)
        )


def _trial(stored: Trial, new: Trial, exact: bool) -> Iterator[str]:
    if (stored.setting, stored.state) != (new.setting, new.state):
        yield f"was {stored.state} at {stored.setting} and is {new.state} at {new.setting}"
        return
    loss_room = max(TOLERANCE * abs(stored.val_loss or 0), stored.val_error or 0)
    rooms = {
        "train_loss": loss_room,
        "val_loss": loss_room,
        "weight_norm": TOLERANCE * (stored.weight_norm or 0),
        "metric_error": max(TOLERANCE * abs(stored.error), stored.standard_error or 0),
    }
    for key, room in rooms.items():
        was, now = getattr(stored, key), getattr(new, key)
        if was is not None and abs(now - was) > (0 if exact else room):
            yield f"{key} was {was!r} and is {now!r}"


def _score(stored: Score, new: Score, exact: bool) -> Iterator[str]:
    """Compares the confirmed scores.

    On another machine, a near-tie may go to another trial. So there only the test error has to
    match.
    """
    tested = ("test_loss", *["metric_error"] * bool(stored.metric_error))
    for key in (*tested, "train_loss", "gap", "weight_norm") if exact else tested:
        was, now = getattr(stored, key), getattr(new, key)
        inside = was.low is not None and was.low <= now.mean <= was.high
        close = inside or abs(now.mean - was.mean) <= TOLERANCE * abs(was.mean)
        if not (was == now if exact else close):
            yield f"{key} was {was.mean!r} and is {now.mean!r}"
