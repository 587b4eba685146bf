"""The report's outline: the answer first, and the detail last."""

from collections.abc import Iterable, Iterator

from study.records import Record
from study.report.blocks import Block, Fold, Page, Section
from study.report.figures.charts import Chart
from study.report.figures.lettering import legible
from study.report.sections import (
    answer,
    columns,
    curves,
    data,
    method,
    network,
    prior,
    search,
    setup,
    sweep,
    usage,
    weights,
    why,
)
from study.report.terms import explained

OUTLINE = (
    ("The answer", answer.blocks),
    ("Which columns matter", columns.blocks),
    ("The sweep", sweep.blocks),
    ("Why", why.risk),  # of a linear model
    ("Why", network.blocks),
    ("Beside simple references", why.in_context),
    ("Training", curves.blocks),
    ("The search", search.blocks),
    ("The weights", weights.blocks),
    ("Capacity and the gap", weights.capacity),
    ("The penalty as a prior", prior.blocks),
    ("Using the result", usage.blocks),
    ("What was read", data.blocks),
    ("How this was done", method.blocks),
)


def compose(record: Record) -> Page:
    sections = [Section(title, list(_legible(blocks(record)))) for title, blocks in OUTLINE]
    filled = [section for section in sections if section.blocks]
    return explained(Page(record.experiment.question, setup.sentence(record), filled), record.main)


def _legible(blocks: Iterable[Block]) -> Iterator[Block]:
    for block in blocks:
        if isinstance(block, Fold):
            yield Fold(block.title, list(_legible(block.blocks)))
        else:
            yield legible(block) if isinstance(block, Chart) else block
