"""Whether a study came out as its stored record says."""

from collections.abc import Iterator
from dataclasses import dataclass

from study.records import Comparison, Record, Score, Trial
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
        was, now = (a.against_control and a.against_control.verdict for a in (arm, again))
        if was != now:
            yield f"{name}: the verdict was {was} and is {now}"
    for name in stored.references.keys() & new.references.keys():
        yield from (
            f"{name}: {t}" for t in _score(stored.references[name], new.references[name], exact)
        )


def _trial(stored: Trial, new: Trial, exact: bool) -> Iterator[str]:
    if (stored.setting, stored.state) != (new.setting, new.state):
        yield f"was {stored.state} at {stored.setting} and is {new.state} at {new.setting}"
        return
    loss_room = max(TOLERANCE * abs(stored.val_loss or 0), stored.val_error or 0)
    for key in ("train_loss", "val_loss", "weight_norm"):
        was, now = getattr(stored, key), getattr(new, key)
        if was is not None:
            room = TOLERANCE * was if key == "weight_norm" else loss_room
            if abs(now - was) > (0 if exact else room):
                yield f"{key} was {was!r} and is {now!r}"


def _score(stored: Score, new: Score, exact: bool) -> Iterator[str]:
    """A near-tie may go to another trial elsewhere, so there only the test loss has to hold."""
    for key in ("train_loss", "test_loss", "gap", "weight_norm") if exact else ("test_loss",):
        was, now = getattr(stored, key), getattr(new, key)
        inside = was.low is not None and was.low <= now.mean <= was.high
        close = inside or abs(now.mean - was.mean) <= TOLERANCE * abs(was.mean)
        if not (was == now if exact else close):
            yield f"{key} was {was.mean!r} and is {now.mean!r}"
