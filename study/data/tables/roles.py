"""Decides whether each column is a numeric feature, a categorical feature, or is ignored."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from study.data.tables import naming, privacy
from study.data.tables.encoding import OTHER, Cells, is_constant, tidy
from study.data.tables.reading import UNNAMED
from study.errors import BadInput, suggestion
from study.records.description import Role

MOST_LEVELS, _MOST_PLACES = 100, 1_000
_LARGEST = 1e150  # the square of a larger value could overflow float64
FEW_WORDS = 10
NESTED = "lists, records or bytes, not single values"
_FEWEST_INDIVIDUALS = 5
_CELLS_SAMPLED = 200
_DATES = "dates; data.time orders the rows by them"

DATE = re.compile(r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](\d\d?|[A-Za-z]{3})[-/.]\d{2,4})([ T].*)?")
_AMOUNT = r"[-+−(<>≤≥~=$€£¥₹\s]*[.,]?\d[\d.,'\s]*(e[-+]?\d+)?[)%$€£¥₹\s]*"
_WITH_SIGNS = re.compile(_AMOUNT)
_WITH_UNIT = re.compile(rf"([A-Z]{{3}} )?{_AMOUNT}([^\W\d]|[°/²³ ]){{0,8}}")


@dataclass(frozen=True)
class Reading:
    """How one column was read. `values` is None unless the column is a feature."""

    role: Role
    detail: str = ""
    values: np.ndarray | pd.Categorical | None = None
    note: str = ""  # tells the user of a choice that was made for them


class Names:
    """Finds the column that a setting names. Letter case counts only if two names differ by it."""

    def __init__(self, names: Iterable[str], source: str) -> None:
        self.names = list(names)
        self.source = source
        self._exact = set(self.names)
        counts = Counter(name.casefold() for name in self.names)
        self._folded = {n.casefold(): n for n in self.names if counts[n.casefold()] == 1}

    def get(self, word: str) -> str | None:
        word = tidy(word)
        return word if word in self._exact else self._folded.get(word.casefold())

    def find(self, word: str, setting: str, advice: str = "") -> str:
        if (name := self.get(word)) is None:
            hint = suggestion(word, self.names)
            raise BadInput(
                f"{setting}: there is no column '{word}' in {self.source}. {hint}{advice}"
            )
        return name


def read_feature(
    name: str, column: pd.Series, used: np.ndarray, cells: Cells, role: Role | None
) -> Reading:
    """The column's role and its values in the `used` rows. `role` is what the user declared."""
    if role is None and name.startswith(UNNAMED):
        return Reading("ignored", "row names or numbers: it has no name")
    if role is None and column.dtype.kind == "M":
        return Reading("ignored", _DATES)
    if role == "categorical" or (role is None and is_labelled(column)):
        return _read_categories(name, cells.labels(column[used]), declared=role is not None)
    values, strays = cells.numbers(column if used.all() else column[used])
    if strays and role is None and (naming.is_code(name) or not are_stray(values, strays)):
        return _read_categories(name, cells.labels(column[used]), declared=False)
    if strays and role is None and (naming.is_label(name) or privacy.are_contacts(strays)):
        return _identifier()
    advice = (
        "If the column holds categories, add it to data.categorical. "
        "To leave it out, add it to data.drop."
    )
    if role == "numeric":
        advice = "Or take the column out of data.numeric."
    check_numbers(f"Column '{name}'", values, strays, advice)
    present = values[~np.isnan(values)]
    if not len(present):
        return Reading("ignored", "empty")
    if role is None and (present == np.round(present)).all():
        if naming.ID.fullmatch(name) or privacy.are_personal_numbers(name, column, present):
            return _identifier()
        # Dropped rows would leave gaps in a count of 1, 2, 3, …, so the whole column is checked.
        if _are_row_numbers(name, values if used.all() else cells.numbers(column)[0]):
            return Reading("ignored", "row numbers; data.numeric makes it a feature")
        if naming.INDIVIDUAL.fullmatch(name) and len(np.unique(present)) >= _FEWEST_INDIVIDUALS:
            return _identifier()
        if _are_codes(name, column) and len(np.unique(present)) > 2:
            note = f"'{name}' holds codes, not quantities. data.numeric reads it as numbers."
            reading = _read_categories(name, cells.labels(column[used]), declared=False)
            # Some programs pad quantities with zeros too. Such a column has too many different
            # values to be categorical, so it is read as numbers below.
            if reading.values is not None or naming.is_code(name):
                return replace(reading, note=note)
    return _read_numbers(name, values, present)


def read_months(name: str, column: pd.Series, cells: Cells) -> Reading:
    """Months such as 01.2024 are text, like 2024-01. They keep their spelling for the model."""
    note = f"'{name}' holds months and years. data.numeric reads it as numbers."
    return replace(_read_categories(name, cells.labels(column), declared=False), note=note)


def _read_numbers(name: str, values: np.ndarray, present: np.ndarray) -> Reading:
    missing = len(values) - len(present)
    if not is_constant(present):
        return Reading("numeric", _detail([], missing), values)
    note = f"'{name}' is constant up to rounding." if np.ptp(present) else ""
    level = np.where(np.isnan(values), np.nan, present[0])
    return Reading("numeric", _detail(["constant"], missing), level, note)


def _are_codes(name: str, column: pd.Series) -> bool:
    """Whether whole numbers are postal or similar codes.

    The column's name can show that, and so can leading zeros, as in 02134.
    """
    if naming.is_code(name):
        return True
    texts = [cell for cell in column.iloc[:_CELLS_SAMPLED].tolist() if isinstance(cell, str)]
    digits = [text for text in texts if text.isdecimal()]
    is_padded = any(text[0] == "0" for text in digits) and len(set(map(len, digits))) == 1
    return is_padded and len(digits[0]) > 3 and not naming.is_time(name)


def is_nested(column: pd.Series) -> bool:
    """Whether its cells hold lists, records or bytes."""
    if column.dtype.kind not in "OSV" or isinstance(column.dtype, pd.StringDtype):
        return False
    kinds = set(map(type, column.to_numpy(dtype=object)))
    return any(issubclass(kind, bytes) or not issubclass(kind, Hashable) for kind in kinds)


def is_labelled(column: pd.Series) -> bool:
    """Whether the column's type already says that it holds categories."""
    kind = pd.api.types.infer_dtype(column)
    if kind in ("mixed", "mixed-integer"):
        return all(isinstance(cell, bool) or cell == "" for cell in column.dropna())
    return kind in ("boolean", "categorical")


def are_stray(values: np.ndarray, words: Sequence[str]) -> bool:
    """Whether the column is numeric with some stray `words` in it, rather than a column of text.

    `values` holds the cells that are numbers, and `words` holds the cells that are not.
    """
    numbers = values[~np.isnan(values)]
    counts = Counter(words)
    pattern = _WITH_UNIT if len(counts) > FEW_WORDS else _WITH_SIGNS
    amounts = [w for w in counts if len(w) < 40 and pattern.fullmatch(w) and not DATE.fullmatch(w)]
    others = len(counts) - len(amounts)
    with_digits = sum(bool(re.search(r"\d", word)) for word in counts) - len(amounts)
    if with_digits > 2 * FEW_WORDS and (numbers == np.round(numbers)).all():
        return False  # codes such as ticket numbers, some of which have letters
    numeric_cells = len(numbers) + sum(counts[word] for word in amounts)
    distinct = len(np.unique(numbers)) + len(amounts)
    return 2 * numeric_cells >= len(numbers) + len(words) or distinct > max(others, 1)


def check_numbers(subject: str, values: np.ndarray, strays: Sequence[str], advice: str) -> None:
    """Refuses a numeric column that holds words (`strays`), or values that are too large."""
    if strays:
        words = list(dict.fromkeys(strays))
        is_marked = re.fullmatch(r"[-+\d\s]*[.,][\d.,\s]+", words[0])
        remedy = "Write each cell as a number, or list those that mean missing in data.missing"
        if len(words) <= FEW_WORDS and max(map(len, words)) <= 40:
            remedy = (
                f"If that means missing, say so (--set {naming.setting('data.missing', words)})"
            )
        raise BadInput(
            f"{subject} should hold numbers, but has '{words[0][:40]}' ({len(strays)} such "
            f"cell(s)).{' Check data.decimal.' * bool(is_marked)} {remedy}. {advice}".rstrip()
        )
    if (huge := np.abs(values) > _LARGEST).any():
        value = values[huge.argmax()]
        codes = naming.setting("data.missing", map(str, np.unique(values[huge])[:FEW_WORDS]))
        raise BadInput(
            f"{subject} has {'an infinite' if np.isinf(value) else 'too large a'} value, {value}. "
            f"Correct it, or treat it as missing (--set {codes})."
        )


def _read_categories(name: str, labels: pd.Categorical, declared: bool) -> Reading:
    levels = labels.categories.tolist()
    present = int((labels.codes >= 0).sum())
    if not levels or not _varies(labels):
        return Reading("ignored", "constant" if levels else "empty")
    if not declared:
        if naming.ID.fullmatch(name) or naming.PERSONS_NAME.fullmatch(name):
            return _identifier()
        # `subject` may hold school subjects, but S01, S02, … are people.
        are_numbered = len(levels) >= _FEWEST_INDIVIDUALS and all(t[-1].isdigit() for t in levels)
        if are_numbered and naming.INDIVIDUAL.fullmatch(name):
            return _identifier()
        if all(map(DATE.fullmatch, levels)):
            return Reading("ignored", _DATES)
        is_place = naming.is_place_code(name)
        if len(levels) > min(_MOST_PLACES if is_place else MOST_LEVELS, max(present / 2, 2)):
            return Reading(
                "ignored",
                f"names or free text: {len(levels):,} different values; "
                "data.categorical makes it a feature",
            )
        if not is_place and privacy.identifies_people(labels):
            return _identifier()
    facts = [f"{len(levels):,} levels" if len(levels) > 1 else "one level"]
    if len({level.casefold() for level in levels}) < len(levels):
        facts.append("some differing only in letter case")
    return Reading("categorical", _detail(facts, len(labels) - present), labels)


def without_rare_values(reading: Reading, fitted: np.ndarray) -> Reading:
    """Hides the values that only one or two rows hold, so that they never reach the store.

    Rare levels are pooled, and a numeric column is ignored if its mean would reveal such a value.
    `fitted` marks the rows that the logged model is fitted on.
    """
    values = reading.values
    if isinstance(values, np.ndarray) and privacy.reveals_a_number(values[fitted]):
        return Reading("ignored", "its mean would reveal the values of a row or two")
    if isinstance(values, pd.Categorical) and (rare := privacy.rare_levels(values[fitted])):
        common, remedy = values.remove_categories(rare), "data.categorical keeps them"
        is_rare = common.isna() & ~values.isna()
        if not _varies(common[fitted & ~is_rare]):
            return Reading("ignored", f"constant but for levels of a row or two; {remedy}")
        pooled = common.set_categories(sorted({*common.categories, OTHER}))
        pooled[is_rare] = OTHER
        detail = f"{len(rare)} level(s) of a row or two pooled as {OTHER} ({remedy})"
        return replace(reading, detail=f"{reading.detail}; {detail}", values=pooled)
    return reading


def _varies(labels: pd.Categorical) -> bool:
    """Whether the column has at least two levels.

    Blank cells count as a level unless they are rare. A checkbox is often saved as "yes" or blank.
    """
    levels = len(np.unique(labels.codes[labels.codes >= 0]))
    return bool(levels + ((labels.codes < 0).sum() > privacy.RARE_ROWS) > 1)


def _are_row_numbers(name: str, values: np.ndarray) -> bool:
    """Whether the column just numbers the rows.

    It does if it counts 1, 2, 3, …, or if it has distinct numbers under a name such as `row`. A
    column of years does not.
    """
    values = values[~np.isnan(values)]
    if values[0] in (0, 1) and len(values) > 2 and (np.diff(values) == 1).all():
        return True
    return bool(naming.SERIAL.fullmatch(name)) and len(np.unique(values)) == len(values)


def _identifier() -> Reading:
    return Reading("ignored", "names or identifiers; see data.group and data.categorical")


def _detail(facts: list[str], missing: int) -> str:
    return ", ".join(facts + [f"{missing:,} missing"] * bool(missing))
