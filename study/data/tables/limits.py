"""Limits on the size of a table. A table within them can be studied in 24 GB of memory."""

from study.errors import BadInput

FEWEST_ROWS = 10
FEWEST_IN_CLASS = 5

MOST = {
    "MB": 4_000,
    "MB of workbook": 200,
    "rows": 5_000_000,
    "columns": 100_000,
    "cells": 200_000_000,
    "encoded cells": 200_000_000,
    "classes": 1_000,
}


def check(subject: str, count: float, unit: str, advice: str = "Use a part of it.") -> None:
    if count > MOST[unit]:
        raise BadInput(f"{subject} is past the limit of {MOST[unit]:,} {unit}. {advice}")


def check_shape(subject: str, rows: int, columns: int) -> None:
    check(subject, rows, "rows")
    check(subject, columns, "columns")
    check(subject, rows * columns, "cells")
