"""A stored study cannot go on if today's rules read its table differently. This says so."""

from collections.abc import Iterator
from contextlib import contextmanager

from study.errors import AmbiguousTable, BadInput
from study.records.description import Description

_CHANGES_SHOWN = 5
_CANNOT_GO_ON = (
    "This version of regstudy reads the table differently from the version that stored the study, "
    "so it cannot resume or reproduce it. Use that version, or start a new study with study run."
)


def check_same_reading(stored: Description | None, now: Description | None) -> None:
    if stored and now and (changes := now.changes_since(stored)):
        raise BadInput(f"{_CANNOT_GO_ON} What is new: {' '.join(changes[:_CHANGES_SHOWN])}")


@contextmanager
def refusals_explained() -> Iterator[None]:
    """Rewords the refusal of an ambiguous table for a stored study.

    The usual remedy is to add a setting, but a stored study's settings cannot change.
    """
    try:
        yield
    except AmbiguousTable as error:
        raise BadInput(
            "The table was accepted when the study began, and is not now. If it is the same table: "
            f"{_CANNOT_GO_ON} A new study would say: {error}"
        ) from None
