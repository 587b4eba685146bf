"""The failures that are reported as one message, without a traceback."""

import difflib
import re
from collections.abc import Iterable


class StudyError(Exception):
    """A failure that its message explains. The command line exits with status 1."""


class BadInput(StudyError, ValueError):
    """A setting, file or run that the user has to change. The command line exits with status 2."""


class AmbiguousTable(BadInput):
    """A table that can be read in two ways, between which only a setting can choose."""


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that offers the nearest of the known names, or lists the first few."""
    names = list(known)
    folded = {name.casefold(): name for name in names}
    if close := difflib.get_close_matches(word.casefold(), folded, n=1):
        return f"Did you mean '{folded[close[0]]}'?"
    return f"Choose from: {', '.join(names[:12])}{', …' if len(names) > 12 else ''}."


def redacted(text: str) -> str:
    """The text without the credentials of any URI in it."""
    without_user = re.sub(r"(?<=://)(?!/)\S*@", "", text)
    return re.sub(r"(?i)(?<=[?&])(password|token)=[^&\s]*", r"\1=…", without_user)


def without_credentials(uri: str) -> str:
    """Unlike `redacted`, this also copes with a password that has a space in it."""
    scheme, mark, rest = uri.partition("://")
    return uri if rest.startswith("/") else redacted(scheme + mark + rest.rpartition("@")[2])


def first_line(error: BaseException | str) -> str:
    """The start of a library's message, without credentials."""
    return redacted(str(error).strip()).partition("\n")[0][:300]
