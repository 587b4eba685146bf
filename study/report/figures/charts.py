"""Figures as plain data, which sections compose and `drawing` turns into pictures."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from study.records import Comparison
from study.regularizers import CONTROL

# A value of None leaves a gap in a line.
Values = Sequence[float | None]

INK, GREY, PALE = "#1f2933", "#7b8794", "#c3cad2"
TRAINING, HELD_OUT, ALARM = "#2b8cbe", "#d95f02", "#c62828"
# The control has the first colour. These colours differ under the common kinds of colour blindness.
PALETTE = (
    *("#52606d", "#0072b2", "#d55e00", "#009e73", "#cc79a7"),
    *("#e69f00", "#6a3d9a", "#56b4e9", "#8c6d31"),
)


def colour(comparison: Comparison, arm: str) -> str:
    return PALETTE[list(dict.fromkeys((CONTROL, *comparison.arms))).index(arm) % len(PALETTE)]


@dataclass(frozen=True)
class Line:
    x: Values
    y: Values
    colour: str
    label: str = ""
    band: tuple[Values, Values] | None = None
    # A "dotted" line is solid, with a dot at each point.
    style: Literal["solid", "dotted", "thin", "steps"] = "solid"


@dataclass(frozen=True)
class Dots:
    x: Values
    y: Values
    colour: str
    label: str = ""
    style: Literal["dot", "faint", "cross", "hollow", "star", "arrow"] = "dot"
    spread: tuple[Values, Values] | None = None  # an interval along x


@dataclass(frozen=True)
class Shaded:
    """Dots coloured by a third value, with a colour bar."""

    x: Values
    y: Values
    shades: Sequence[float]
    label: str = ""


@dataclass(frozen=True)
class Rule:
    """A line across the panel, at a value of `axis`."""

    axis: Literal["x", "y"]
    at: float
    label: str = ""
    colour: str = GREY


@dataclass(frozen=True)
class Histogram:
    edges: Sequence[float]
    heights: Sequence[float]
    label: str = ""
    colour: str = PALE


Mark = Line | Dots | Shaded | Rule | Histogram


@dataclass(frozen=True)
class Scale:
    """An axis. A log scale becomes linear for negative values and for narrow ranges."""

    label: str = ""
    log: bool = False
    names: Sequence[str] = ()  # An axis without numbers has these at 0, 1, 2 and so on.
    floor: float = 0  # on a log scale, smaller values run off the end


@dataclass(frozen=True)
class Panel:
    title: str
    x: Scale
    y: Scale
    marks: Sequence[Mark]


@dataclass(frozen=True)
class Chart:
    name: str  # of its file, without the extension
    caption: str
    panels: Sequence[Panel]
    columns: int = 2
    height: float = 1.9  # of one panel, in inches
    share_y: bool = False
    width: float = 7.6  # of the whole, in inches

    @property
    def file(self) -> str:
        return f"{self.name}.png"

    @property
    def texts(self) -> list[str]:
        """All that is written in the picture, except numbers."""
        return [
            text
            for panel in self.panels
            for part in (
                [panel.title, panel.x.label, panel.y.label, *panel.x.names, *panel.y.names],
                [mark.label for mark in panel.marks],
            )
            for text in part
        ]


def for_phone(chart: Chart) -> Chart:
    """The same chart with one panel below the other, so that its text is legible on a phone."""
    panels, lines = [], 1
    for panel in chart.panels:
        names = [textwrap.fill(name, 22) for name in panel.y.names]
        lines = max([lines, *(name.count("\n") + 1 for name in names)])
        panels.append(replace(panel, y=replace(panel.y, names=names)))
    height = chart.height * max(1, 0.7 * lines)
    return replace(chart, panels=panels, columns=1, height=height, width=3.6)
