"""Finds values that could reveal something about a single person in a report or a store."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from study.data.tables.encoding import is_constant

RARE_ROWS = 2  # a value is never stored or reported if at most this many rows hold it
# A column identifies people if it has many levels, and most of its rows are in small levels.
_MANY_LEVELS = 13  # one more than a column of months has
_SMALL_LEVEL_ROWS = 6
_CELLS_SAMPLED = 100

_CONTACT = re.compile(
    r"""(?x)
    .*[^\s@]@[^\s@]+\.[A-Za-z]{2,}.*                    # an e-mail address
    | \+\d(?:[ ().-]{0,2}\d){7,14}                      # +49 30 1234567
    | (?:1[ .-])?\(?\d{3}\)?[ .-]?\d{3}[ .-]\d{4}(?:\s*x\d+)?  # (555) 123-4567
    | \(?0[1-9](?:[ ()./-]{0,2}\d){7,11}                # 030 1234567
    | \d{3}-\d\d-\d{4}                                  # a social security number
    | \d{4}(?:[ -]\d{4}){3}                             # a card number
    | [A-Z]{2}\d\d(?:[ ]?[A-Z\d]{4}){3,7}[ A-Z\d]{0,4}  # an IBAN
    | \d{1,3}(?:\.\d{1,3}){3}                           # an IP address
    | (?i:[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12})     # a UUID
    | \d+\w?,?(?:[ ][\w.']+){1,3}[ ]
        (?:St|Street|Rd|Road|Ave|Avenue|Lane|Blvd|Boulevard)\b.*  # a street address
    """
)
_DIALLED = re.compile(r"(\+|0)\d{8,}")
NUMBER_NAME = re.compile(
    r"(?i)(.*[\W_])?((tele|cell|mobile|home|work).?)?(phone|mobile|tel|fax|ssn|passport|msisdn)"
    r".?(n[or]\.?|num|number|\d)?|(.*[\W_])?(account|card|contact|security).?(n[or]\.?|num|number)"
)
_SHORTEST_NUMBER = 10**6  # seven digits


def are_contacts(texts: Sequence[str]) -> bool:
    """Whether these are mostly e-mail addresses, phone numbers or the like."""
    sample = texts[:_CELLS_SAMPLED]
    return len(sample) > RARE_ROWS and 2 * sum(map(_is_contact, sample)) > len(sample)


def are_personal_numbers(name: str, column: pd.Series, whole: np.ndarray) -> bool:
    """Whether a column's whole numbers are phone or account numbers, by its name or their form."""
    if whole.max() < _SHORTEST_NUMBER:
        return False
    cells = column.head(_CELLS_SAMPLED).tolist()
    texts = [cell for cell in cells if isinstance(cell, str) and cell]
    dialled = sum(bool(_DIALLED.fullmatch(text)) for text in texts)
    return bool(NUMBER_NAME.fullmatch(name)) or 2 * dialled > len(texts)


def identifies_people(labels: pd.Categorical) -> bool:
    rows = labels.value_counts()
    in_small_levels = rows[rows <= _SMALL_LEVEL_ROWS].sum()
    if len(rows) >= _MANY_LEVELS and 2 * in_small_levels > rows.sum():
        return True
    return any(map(_is_contact, rows.index[rows > RARE_ROWS]))


def rare_levels(labels: pd.Categorical) -> list[str]:
    rows = labels.value_counts()
    return list(rows.index[rows.between(1, RARE_ROWS)])


def reveals_a_number(values: np.ndarray) -> bool:
    """Whether the mean and standard deviation reveal a number that only a row or two hold.

    They do if no other row has a value, or if all other rows have one value, such as zero.
    A column of zeros and ones has no number to reveal.
    """
    present = values[~np.isnan(values)]
    if len(present) <= RARE_ROWS:
        return True
    # A value that all but two rows hold is the median of any five rows.
    first = sorted(present[: 2 * RARE_ROWS + 1].tolist())
    usual = first[len(first) // 2]
    distances = np.abs(present - usual)
    nearest = np.argpartition(distances, len(present) - RARE_ROWS - 1)[:-RARE_ROWS]
    is_revealing = is_constant(present[nearest]) and not is_constant(present)
    return is_revealing and not np.isin(present, (0, 1)).all()


def _is_contact(text: str) -> bool:
    return len(text) < 200 and bool(_CONTACT.fullmatch(text))
