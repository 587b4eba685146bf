"""Explains each technical term once, right after the part of the page in which it first appears."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from study.records import Comparison
from study.report.blocks import Block, Fold, Page, Paragraph, TableBlock, Terms
from study.report.figures.charts import Chart
from study.report.glossary import Term, glossary

_OPENING_TONES = ("answer", "caution")  # No explanation is put before a paragraph of these tones.


def explained(page: Page, comparison: Comparison) -> Page:
    """The page with its explanations. Terms in the heading are explained after the answer."""
    unexplained, heading = glossary(comparison), f"{page.question} {page.setup}"
    sections = []
    for section in page.sections:
        blocks = list(_with_terms(section.blocks, unexplained, f"{heading} {section.title}"))
        sections.append(replace(section, blocks=blocks))
    return replace(page, sections=sections)


def _with_terms(blocks: Sequence[Block], unexplained: list[Term], text: str) -> Iterator[Block]:
    """The blocks, each followed by the explanations of its new terms.

    Those terms are removed from `unexplained`. `text` is what the page says before the first block.
    """
    for block, following in zip(blocks, [*blocks[1:], None], strict=True):
        if isinstance(block, Fold):  # It may stay closed, so its terms are explained again later.
            yield replace(block, blocks=list(_with_terms(block.blocks, [*unexplained], "")))
            continue
        yield block
        text += f" {_text(block)}"
        if isinstance(following, Paragraph) and following.tone in _OPENING_TONES:
            continue
        if isinstance(block, Paragraph) and block.text.endswith(":") and not block.code:
            continue  # a block of code follows
        found = {t: m.start() for t in unexplained if (m := re.search(t.pattern, text, re.I))}
        if found:
            yield Terms(
                [(term.name, term.meaning) for term in sorted(found, key=found.__getitem__)]
            )
        unexplained[:], text = [term for term in unexplained if term not in found], ""


def _text(block: Block) -> str:
    match block:
        case Paragraph():
            return f"{block.lead} {block.text}"
        case TableBlock():
            cells = (f"{cell.text} {cell.note}" for row in block.cells for cell in row)
            return " ".join([*block.head, *cells, block.caption])
        case Chart():
            return " ".join([*block.texts, block.caption])
    return ""
