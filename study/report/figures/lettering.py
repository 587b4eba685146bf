"""Keeps letters that the figures' font lacks from showing as boxes.

The font is the one that matplotlib brings, so that a figure is the same on every machine. In the
picture a number stands for such a name, and the caption, which the browser draws, spells it out.
"""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

from study.report.figures.charts import Chart, Panel, Scale


def font_file(bold: bool) -> str:
    name = "DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf"
    return str(Path(matplotlib.get_data_path(), "fonts", "ttf", name))


@cache
def _drawable() -> frozenset[str]:
    plain, bold = (FT2Font(font_file(bold)).get_charmap() for bold in (False, True))
    return frozenset(map(chr, plain.keys() & bold.keys()))


def legible(chart: Chart) -> Chart:
    """The chart with a number in place of each name that the font cannot show."""
    if not (lacking := set("".join(chart.texts)) - _drawable()):
        return chart
    letter = f"[{re.escape(''.join(sorted(lacking)))}]"
    # A name runs from the first word with such a letter to the last one.
    name, numbers = re.compile(rf"\S*{letter}(.*{letter})?\S*", re.DOTALL), dict[str, str]()

    def text(original: str) -> str:
        return name.sub(lambda m: numbers.setdefault(m[0], f"[{len(numbers) + 1}]"), original)

    def legend(original: str) -> str:
        return original if text(original) == original else f"{text(original)} (see caption)"

    def scale(own: Scale) -> Scale:
        return replace(own, label=text(own.label), names=tuple(map(text, own.names)))

    panels = [
        Panel(
            text(p.title),
            scale(p.x),
            scale(p.y),
            [replace(m, label=legend(m.label)) for m in p.marks],
        )
        for p in chart.panels
    ]
    key = ", ".join(f"{number} is {original}" for original, number in numbers.items())
    caption = f"The figure's font cannot show some names: {key}. {chart.caption}"
    return replace(chart, panels=panels, caption=caption)
