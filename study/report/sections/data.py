"""What was read from a table."""

from collections import Counter
from collections.abc import Iterator

from study.records import Record
from study.records.description import Description
from study.report.blocks import Block, Fold, Paragraph, TableBlock
from study.report.wording import count, listing

MOST_COLUMNS = 30  # of each role


def blocks(record: Record) -> Iterator[Block]:
    description = record.description
    if description is None:
        return
    yield Paragraph(" ".join(_sentences(description)))
    yield from map(Paragraph, description.notes)
    if description.columns:
        yield Fold("Each column's role", [_columns(description)])


def _sentences(description: Description) -> Iterator[str]:
    task = f"The task is {description.task}, with the target “{description.target}”"
    if classes := description.classes:
        task += f" and {len(classes)} classes: {listing(classes)}"
    yield f"{task}."
    reasons = [f"{rows:,} ({reason})" for reason, rows in description.rows_dropped.items() if rows]
    yield f"Rows used: {description.rows_used:,}. Rows dropped: {listing(reasons) or 'none'}."
    roles = Counter(column.role for column in description.columns if column.role != "target")
    if roles:
        yield f"Other columns: {listing(f'{amount:,} {role}' for role, amount in roles.items())}."


def _columns(description: Description) -> TableBlock:
    """If a role has too many columns to list, those with a detail to report come first."""
    rows = []
    for role in ("target", "group", "time", "ignored", "categorical", "numeric"):
        columns = [column for column in description.columns if column.role == role]
        if len(columns) > MOST_COLUMNS:
            columns.sort(key=lambda column: not column.detail)
        rows += [[column.name, role, column.detail] for column in columns[:MOST_COLUMNS]]
        if rest := len(columns[MOST_COLUMNS:]):
            rows.append([f"and {count(rest, 'more column')}", role, ""])
    return TableBlock(["Column", "Role", "Detail"], rows, words=3)
