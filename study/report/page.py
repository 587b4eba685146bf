"""The report's outline: the answer first, and the detail last."""

from study.records import Record
from study.report.blocks import Page, Section
from study.report.sections import answer, setup

OUTLINE = (("The answer", answer.blocks),)


def compose(record: Record) -> Page:
    sections = [Section(title, list(blocks(record))) for title, blocks in OUTLINE]
    return Page(
        record.experiment.question,
        setup.sentence(record),
        [section for section in sections if section.blocks],
    )
