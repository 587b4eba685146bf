"""The report's outline: the answer first, and the detail last."""

from study.records import Record
from study.report.blocks import Page, Section
from study.report.sections import (
    answer,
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

OUTLINE = (
    ("The answer", answer.blocks),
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
    sections = [Section(title, list(blocks(record))) for title, blocks in OUTLINE]
    return Page(
        record.experiment.question,
        setup.sentence(record),
        [section for section in sections if section.blocks],
    )
