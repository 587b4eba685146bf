"""The parts of a page. Every string in them is plain text, which each renderer escapes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from study.report.figures.charts import Chart


@dataclass(frozen=True)
class Paragraph:
    """Some sentences. A bold `lead` may come before them, and a `code` to type after them."""

    text: str
    lead: str = ""
    code: str = ""
    tone: str = ""  # "answer" and "caution" are highlighted, and "small" is in small print.


@dataclass(frozen=True)
class Cell:
    text: str
    note: str = ""  # shown in small print below the text
    verdict: str = ""  # colours the text
    colour: str = ""  # the arm's colour in the figures, shown as a dot
    bar: float | None = None  # a share from 0 to 1, drawn as a bar beside the text


@dataclass(frozen=True)
class TableBlock:
    head: Sequence[str]
    rows: Sequence[Sequence[str | Cell]]
    caption: str = ""
    words: int = 1  # how many columns, from the left, hold words and not numbers

    @property
    def cells(self) -> list[list[Cell]]:
        return [[Cell(c) if isinstance(c, str) else c for c in row] for row in self.rows]


@dataclass(frozen=True)
class Code:
    text: str
    language: str = "python"


@dataclass(frozen=True)
class Terms:
    """Explanations of words. Each entry is a term and the rest of its sentence."""

    entries: Sequence[tuple[str, str]]


@dataclass(frozen=True)
class Fold:
    """Detail that stays closed until the reader asks for it."""

    title: str
    blocks: Sequence["Block"]


Block = Paragraph | TableBlock | Code | Chart | Terms | Fold


@dataclass(frozen=True)
class Section:
    title: str
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Page:
    question: str
    setup: str
    sections: Sequence[Section]

    @property
    def charts(self) -> list[Chart]:
        return [chart for section in self.sections for chart in _charts(section.blocks)]


def _charts(blocks: Iterable[Block]) -> Iterator[Chart]:
    for block in blocks:
        if isinstance(block, Chart):
            yield block
        elif isinstance(block, Fold):
            yield from _charts(block.blocks)
