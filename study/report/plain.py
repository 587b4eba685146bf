"""The answer as short lines of plain text, for a terminal."""

import re
import textwrap
from collections.abc import Iterator

from study.records import Record
from study.report.findings.cautions import cautions
from study.report.findings.verdict import sentences

WIDEST = 96
_UNBROKEN_EQUALS = "\N{NO-BREAK SPACE}=\N{NO-BREAK SPACE}"
_SENTENCE_END = re.compile(r"(?<=\.) (?=[A-Z])")


def verdict_lines(record: Record, width: int = WIDEST) -> Iterator[str]:
    """Each sentence begins a line, and an empty line stands between paragraphs."""
    first, *further = sentences(record)
    yield from _lines(first, width)
    for paragraph in further:
        yield from ("", *_lines(paragraph, width))
    for caution in cautions(record):
        yield from ("", *_lines(f"Caution: {caution.lead} {caution.text}", width))
        if caution.code:  # It stays on one line, so that it can be copied.
            yield f"  {caution.code}"


def _lines(paragraph: str, width: int) -> Iterator[str]:
    """A line never breaks inside a flag, a path, or a setting such as λ = 3."""
    wrapper = textwrap.TextWrapper(
        min(width, WIDEST), subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    for sentence in _SENTENCE_END.split(" ".join(paragraph.split())):
        lines = wrapper.wrap(sentence.replace(" = ", _UNBROKEN_EQUALS))
        yield from (line.replace(_UNBROKEN_EQUALS, " = ") for line in lines)
