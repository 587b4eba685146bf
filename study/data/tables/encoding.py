"""Reads raw cells as numbers or categories, and encodes those as a standardized matrix.

The logged model holds a copy of this file, so the file must import nothing from `study`.
"""

import contextlib
import json
import math
import re
import unicodedata
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
import pandas as pd

# "None" and "-" are left out on purpose. They stand for a category or a zero just as often.
MISSING = frozenset(
    {"", "?", "NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NULL", "null"}
    | {"#DIV/0!", "#VALUE!", "#REF!", "#NAME?", "#NUM!", "#NULL!", "#SPILL!", "#CALC!", "#ERROR!"}
    | {"#NV", "#WERT!", "#ZAHL!", "#BEZUG!", "#VALEUR!", "#NOMBRE!", "#¡DIV/0!", "#¡VALOR!", "#N/D"}
)
ABSENT = "(missing)"  # the level of the missing cells
OTHER = "(other)"  # the level that pools the rare ones

_THOUSANDS = {
    ".": re.compile(r"[+-]?[1-9](\d{0,2}([, '’]\d{3})+|\d?(,\d\d)+,\d{3})(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}([. '’]\d{3})+(,\d*)?"),
}
_PLAIN = re.compile(r"[+-]?\d{1,300}(\.\d*)?")
_BOOLEANS = {"true": "True", "false": "False"}
_LAYOUT = ("columns", "levels", "missing", "decimal", "gapped")


def tidy(cell: object) -> str:
    """The cell as text, with its whitespace and the Unicode form of its accents normalized."""
    return " ".join(unicodedata.normalize("NFC", str(cell)).split())


def number(cell: object, decimal: str) -> float | None:
    """The value of one cell, or None if it is not a number with this decimal mark."""
    if isinstance(cell, bool | np.bool_ | float):
        return float(cell)
    text = tidy(cell).replace("−", "-")
    if not isinstance(cell, str):
        decimal = "."
    elif _THOUSANDS[decimal].fullmatch(text):
        text = re.sub(rf"[^\d{decimal}+-]", "", text)
    if _misleads_float(text, decimal):
        return None
    try:
        return float(text.replace(decimal, "."))
    except ValueError:
        return None


def _misleads_float(text: str, decimal: str) -> bool:
    """Whether `float` would misread the text.

    It accepts 2024_01 as a number, and it takes a point for the decimal mark in every locale.
    """
    return "_" in text or (decimal == "," and "." in text)


def label(cell: object, decimal: str) -> str:
    """One spelling for a category, however it was stored: 1, 1.0 and "1" are all "1"."""
    text = tidy(cell)
    pointed = text.replace(decimal, ".")
    if not _PLAIN.fullmatch(pointed):
        return _BOOLEANS.get(text.lower(), text.removesuffix(" 00:00:00"))
    whole, _, fraction = pointed.partition(".")
    return repr(float(pointed)) if fraction.strip("0") else str(int(whole))


def is_constant(values: np.ndarray) -> bool:
    """Whether these numbers differ by rounding error at most, as 0.3 and 0.1 + 0.2 do."""
    low, high = float(values.min()), float(values.max())
    size = max(-low, high)
    if size < 1e-12:
        # A rounding error such as 0.1 + 0.2 − 0.3 is a multiple of 2⁻⁶⁰. A tiny measurement is not.
        steps = values * 2.0**60
        return low == high or bool(size >= 2.0**-60 and np.allclose(steps, steps.round(), 0, 1e-6))
    if high - low > 4e-7 * size or (values == values.round()).all():
        return low == high
    # Rounding in float32 spreads the values further than in float64. But so narrow a range has
    # only a few float32 values, so a column with more values than that really varies.
    return high - low < 1e-13 * size or (size < 1e4 and len(np.unique(values)) <= 4)


class Cells:
    """Reads raw columns, given the user's missing-value codes and decimal mark."""

    def __init__(self, missing: Sequence[str] = (), decimal: str = ".") -> None:
        self.decimal = decimal
        self.blanks = MISSING | {*missing} | {label(code, decimal) for code in missing}
        codes = (number(label(code, decimal), ".") for code in missing)
        self.codes = [code for code in codes if code is not None]

    def numbers(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        """The float64 values, with NaN for missing cells, and the cells that are not numbers."""
        strays: list[str] = []
        if column.dtype.kind in "biuf":
            values = column.to_numpy(dtype=np.float64, na_value=np.nan)
        else:
            cells = column.to_numpy(dtype=object, copy=True)
            cells[pd.isna(cells)] = ""
            values, strays = self._parse(cells.tolist())
        return self.without_codes(values), strays

    def blank(self, column: pd.Series) -> np.ndarray:
        """Which cells are missing, whether the column holds numbers or text."""
        values, strays = self.numbers(column)
        return np.asarray(self.labels(column).isna() if strays else np.isnan(values))

    def without_codes(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isin(values, self.codes), np.nan, values) if self.codes else values

    def labels(self, column: pd.Series) -> pd.Categorical:
        """The column as a Categorical with sorted levels, and with NaN for missing cells."""
        codes, levels = self.coded(column)
        return pd.Categorical.from_codes(codes, pd.Index(levels, dtype="str"))

    def coded(self, column: pd.Series) -> tuple[np.ndarray, list[str]]:
        """Each cell's index among the levels, or -1 if it is missing, and the sorted levels."""
        codes, cells = pd.factorize(column)
        spelled = [label(cell, self.decimal) for cell in cells.tolist()]
        places = {text: at for at, text in enumerate(sorted(set(spelled) - self.blanks))}
        # A missing cell has the code -1, which picks the appended entry.
        return np.array([*(places.get(text, -1) for text in spelled), -1])[codes], list(places)

    def _parse(self, cells: list[Any]) -> tuple[np.ndarray, list[str]]:
        # Most columns hold only plain numbers and blanks, which convert ten times faster at once.
        with contextlib.suppress(TypeError, ValueError):
            texts = ["nan" if cell in self.blanks else cell for cell in cells]
            if not _misleads_float("".join(texts), self.decimal):
                if self.decimal == ",":
                    texts = [text.replace(",", ".") for text in texts]
                return np.array(texts, dtype=np.float64), []
        known = {
            cell: math.nan if tidy(cell) in self.blanks else number(cell, self.decimal)
            for cell in set(cells)
        }
        strays = [str(cell).strip() for cell in cells if known[cell] is None]
        return np.array([known[cell] for cell in cells], dtype=np.float64), strays


class Encoder:
    """encoded = (value − mean) / scale, where a category's value is a 0/1 indicator.

    If a column had missing cells in training, they get the level ABSENT in a categorical column,
    and an indicator in a numeric column. An unseen category gets the level OTHER, if training had
    that level. Any other unknown value is replaced by the mean, and so is encoded as 0. A column
    that was constant in training is always encoded as 0, because the model learned nothing from it.
    """

    mean: np.ndarray
    scale: np.ndarray
    constant: np.ndarray

    def __init__(
        self,
        columns: Sequence[str],
        levels: Mapping[str, list[str]],
        missing: Sequence[str],
        decimal: str,
        gapped: Sequence[str],
    ) -> None:
        self.columns = list(columns)
        self.levels = dict(levels)
        self.missing = list(missing)
        self.decimal = decimal
        self.gapped = list(gapped)  # the numeric columns that have an indicator for missing
        self._cells = Cells(missing, decimal)
        self._numeric = np.array([name not in levels for name in columns], dtype=bool)
        self._gapped = pd.Index(self.columns).isin(self.gapped)
        widths = [len(self._indicated(name)) if name in levels else 1 for name in columns]
        self._starts = np.cumsum([0, *(widths + self._gapped)])

    @classmethod
    def fit_transform(
        cls,
        features: pd.DataFrame,
        missing: Sequence[str] = (),
        decimal: str = ".",
        indicators: bool = True,
    ) -> tuple[Self, np.ndarray]:
        """Learns the levels, means and population standard deviations from these rows alone.

        Returns the encoder, and these rows encoded.
        """
        cells = Cells(missing, decimal)
        columns = [str(name) for name in features.columns.tolist()]
        numeric, levels = _hold_numbers(features), {}
        for at in np.flatnonzero(~numeric):
            codes, labels = cells.coded(features.iloc[:, at])
            # Of two levels, the second gets the indicator. ABSENT comes first, so that a column of
            # "yes" and blanks gets an indicator for "yes".
            has_gaps = indicators and (codes < 0).any()
            levels[columns[at]] = list(dict.fromkeys([ABSENT] * int(has_gaps) + labels))
        gaps = features.isna().to_numpy().any(axis=0) & numeric & indicators
        encoder = cls(columns, levels, missing, decimal, [columns[at] for at in gaps.nonzero()[0]])
        values = encoder._values(features)
        absent = np.isnan(values)
        highest, lowest = np.fmax.reduce(values, axis=0), np.fmin.reduce(values, axis=0)
        encoder.constant = ~(highest > lowest)
        is_narrow = highest - lowest < np.maximum(1e-6 * np.abs(highest), 1e-11)
        for at in np.flatnonzero(is_narrow & ~encoder.constant):
            encoder.constant[at] = is_constant(values[~absent[:, at], at])
        values[absent] = 0
        mean = values.sum(axis=0) / np.maximum(len(values) - absent.sum(axis=0), 1)
        encoder.mean = np.where(encoder.constant, np.nan_to_num(highest), mean)
        values -= encoder.mean
        values[absent] = 0
        deviation = np.sqrt(np.einsum("ij,ij->j", values, values) / len(values))
        encoder.scale = np.where(deviation > 0, deviation, 1.0)
        values /= encoder.scale
        values[:, encoder.constant] = 0
        return encoder, values

    def transform(self, rows: pd.DataFrame) -> np.ndarray:
        """A float64 matrix [row, encoded column]. Raises ValueError for an unreadable cell."""
        values = self._values(self.select(rows))
        values -= self.mean
        values /= self.scale
        values[np.isnan(values) | self.constant] = 0
        return values

    @property
    def names(self) -> list[str]:
        """The names of the encoded columns. An indicator is named `column=level`."""
        names: list[str] = []
        for name, has_gaps in zip(self.columns, self._gapped, strict=True):
            if name in self.levels:
                names += [f"{name}={level}" for level in self._indicated(name)]
            else:
                names += [name, f"{name}={ABSENT}"] if has_gaps else [name]
        return names

    @property
    def sources(self) -> list[str]:
        """For each encoded column, the name of the table's column that it comes from."""
        return list(np.repeat(np.array(self.columns, dtype=object), np.diff(self._starts)))

    def to_json(self) -> str:
        layout = {key: getattr(self, key) for key in _LAYOUT}
        fitted = {key: getattr(self, key).tolist() for key in ("mean", "scale", "constant")}
        return json.dumps(layout | fitted)

    @classmethod
    def from_json(cls, text: str) -> Self:
        state = json.loads(text)
        encoder = cls(*(state[key] for key in _LAYOUT))
        encoder.mean, encoder.scale = np.array(state["mean"]), np.array(state["scale"])
        encoder.constant = np.array(state["constant"], dtype=bool)
        return encoder

    def _indicated(self, name: str) -> list[str]:
        """The levels that get an indicator. Two levels need only one."""
        levels = self.levels[name]
        return levels[1:] if len(levels) == 2 else levels

    def select(self, rows: pd.DataFrame) -> pd.DataFrame:
        """Picks the feature columns from these rows, in the order that they had in training."""
        given = rows.columns.tolist()
        if given == self.columns:
            return rows
        exact = {tidy(name): at for at, name in enumerate(given)}
        loose = {tidy(name).casefold(): at for at, name in enumerate(given)}
        for name in exact.keys() & self.columns:
            loose.pop(name.casefold(), None)  # so that `x` never stands in for a feature `X`
        found = [exact.get(name, loose.get(name.casefold(), -1)) for name in self.columns]
        if -1 in found:
            raise ValueError(f"The rows have no column '{self.columns[found.index(-1)]}'.")
        return rows.iloc[:, found]

    def _values(self, rows: pd.DataFrame) -> np.ndarray:
        """The encoded columns before standardizing, with NaN where the value is unknown."""
        values = np.empty((len(rows), self._starts[-1]))
        ready = self._numeric & _hold_numbers(rows)
        block = rows if ready.all() else rows.iloc[:, np.flatnonzero(ready)]
        values[:, self._starts[:-1][ready]] = self._cells.without_codes(
            block.to_numpy(dtype=np.float64, na_value=np.nan)
        )
        for at in np.flatnonzero(~ready):
            read = self._numbers if self._numeric[at] else self._indicators
            start, stop = self._starts[at : at + 2]
            values[:, start:stop] = read(self.columns[at], rows.iloc[:, at])
        gapped = self._starts[:-1][self._gapped]
        values[:, gapped + 1] = np.isnan(values[:, gapped])
        if (infinite := np.isinf(values).any(axis=0)).any():
            raise ValueError(f"Column '{self.sources[infinite.argmax()]}' has an infinite value.")
        return values

    def _numbers(self, name: str, column: pd.Series) -> np.ndarray:
        values, strays = self._cells.numbers(column)
        if strays:
            raise ValueError(f"Column '{name}' takes numbers, and '{strays[0]}' is not one.")
        return values[:, None]

    def _indicators(self, name: str, column: pd.Series) -> np.ndarray:
        levels = self.levels[name]
        known = {level: code for code, level in enumerate(levels)}
        for digit, word in (("0", "False"), ("1", "True")):
            # A client of the served model may send booleans as 0 and 1, or the other way round.
            code = known.get(digit, known.get(word, -1))
            known = {digit: code, word: code} | known
        places, labels = self._cells.coded(column)
        unseen, absent = known.get(OTHER, -1), known.get(ABSENT, -1)
        codes = np.array([*(known.get(t, unseen) for t in labels), absent])[places]
        indicators, is_known = np.zeros((len(codes), len(levels))), codes >= 0
        indicators[is_known, codes[is_known]] = 1
        indicators[~is_known] = np.nan
        return indicators[:, len(levels) - len(self._indicated(name)) :]


def _hold_numbers(frame: pd.DataFrame) -> np.ndarray:
    return np.array([dtype.kind in "biuf" for dtype in frame.dtypes.tolist()], dtype=bool)
