"""Draws lines, areas, dots and text with matplotlib's Agg renderer.

matplotlib's Figure and Axes are not used, because building them takes most of a small plot's time.
Positions are in inches from the lower left corner. Line widths and sizes are in points.
"""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

import matplotlib
import numpy as np
from matplotlib.backend_bases import GraphicsContextBase
from matplotlib.backends.backend_agg import RendererAgg
from matplotlib.colors import to_rgba
from matplotlib.font_manager import FontProperties
from matplotlib.markers import MarkerStyle
from matplotlib.path import Path
from matplotlib.transforms import Affine2D, Bbox
from numpy.typing import ArrayLike
from PIL import Image

from study.report.figures.charts import INK
from study.report.figures.lettering import font_file

POINTS_PER_INCH = 72
_LINE_SPACING = 1.2  # times the font size
_MIDDLE = 0.33  # how far the middle of a line of text lies above its baseline, in font sizes
_DEFAULTS: dict[Any, Any] = {
    key: value
    for key, value in matplotlib.rcParamsDefault.items()
    if key.startswith(("text.", "font.", "path.", "agg."))
}


def default_settings() -> AbstractContextManager[None]:
    """Draw inside this context, so that the user's matplotlib settings do not affect a picture."""
    return matplotlib.rc_context(_DEFAULTS)


@dataclass(frozen=True)
class Pen:
    width: float
    dashes: tuple[float, float] | None = None  # the lengths of a dash and of the gap after it


@dataclass(frozen=True)
class Marker:
    shape: str  # one of matplotlib's marker codes
    size: float
    opacity: float = 1
    edge: float = 1  # the width of the outline
    edge_colour: str = ""  # by default, the dot's own colour
    fill: str = ""  # by default, the dot's own colour


@dataclass(frozen=True)
class Font:
    size: float
    colour: str = INK
    bold: bool = False


@lru_cache(maxsize=64)
def _properties(font: Font) -> FontProperties:
    return FontProperties(fname=font_file(font.bold), size=font.size)


@lru_cache(maxsize=4096)
def text_width(text: str, font: Font, dpi: int) -> float:
    """The width of the text's longest line."""
    renderer, properties = RendererAgg(1, 1, dpi), _properties(font)
    sizes = (renderer.get_text_width_height_descent(s, properties, False) for s in text.split("\n"))
    return float(max(width for width, _, _ in sizes)) / dpi


@lru_cache(maxsize=1024)
def _lettered(line: str, font: Font, dpi: int) -> np.ndarray:
    """One line of text as RGBA pixels, with the middle of the text at half their height.

    Lettering is slow, and most labels appear in several panels, so the pixels are cached.
    """
    size = font.size * dpi / POINTS_PER_INCH
    width, height = int(text_width(line, font, dpi) * dpi) + 3, 2 * round(0.75 * size)
    renderer = RendererAgg(width, height, dpi)
    (context := renderer.new_gc()).set_foreground(font.colour)
    renderer.draw_text(context, 1, round(height / 2 + _MIDDLE * size), line, _properties(font), 0)
    return np.asarray(renderer.buffer_rgba())[::-1].copy()  # the renderer takes the last row first


@cache
def _outline(shape: str) -> tuple[Path, bool]:
    """A marker's path at size 1, and whether it is filled."""
    style = MarkerStyle(shape)
    return style.get_path().transformed(style.get_transform()), style.is_filled()


class Canvas:
    def __init__(self, width: float, height: float, dpi: int) -> None:
        self.dpi, self._size = dpi, (round(width * dpi), round(height * dpi))
        self._renderer = RendererAgg(*self._size, dpi)
        self._to_pixels = Affine2D().scale(dpi)
        self._clip: Bbox | None = None
        self.pixels = np.asarray(self._renderer.buffer_rgba())  # [row, column, RGBA], not a copy
        self.pixels.fill(255)

    @contextmanager
    def clipped(self, left: float, bottom: float, width: float, height: float) -> Iterator[None]:
        self._clip = Bbox.from_bounds(*(self.dpi * np.array([left, bottom, width, height])))
        try:
            yield
        finally:
            self._clip = None

    def _context(self, colour: Any, width: float) -> GraphicsContextBase:
        context = self._renderer.new_gc()
        context.set_foreground(colour)
        context.set_linewidth(width)
        context.set_clip_rectangle(self._clip)
        return context

    def line(self, x: ArrayLike, y: ArrayLike, colour: str, pen: Pen) -> None:
        """A point that is NaN leaves a gap."""
        context = self._context(colour, pen.width)
        if pen.dashes:
            context.set_dashes(0, pen.dashes)
        self._renderer.draw_path(context, Path(np.column_stack([x, y])), self._to_pixels)

    def area(self, x: ArrayLike, y: ArrayLike, colour: Any, opacity: float = 1) -> None:
        """Fills the polygon with these corners."""
        path, fill = Path(np.column_stack([x, y])), to_rgba(colour, opacity)
        self._renderer.draw_path(self._context(colour, 0), path, self._to_pixels, fill)

    def dots(self, x: ArrayLike, y: ArrayLike, colour: Any, marker: Marker) -> None:
        outline, is_filled = _outline(marker.shape)
        self._renderer.draw_markers(
            self._context(marker.edge_colour or colour, marker.edge),
            outline,
            Affine2D().scale(marker.size * self.dpi / POINTS_PER_INCH),
            Path(np.column_stack([x, y])),
            self._to_pixels,
            to_rgba(marker.fill or colour, marker.opacity) if is_filled else None,
        )

    def text(self, x: float, y: float, text: str, font: Font, align: float = 0.5) -> None:
        """Writes text whose middle is at the height `y`.

        `align` is the share of the text that lies left of `x`, so 0 aligns it left and 1 right.
        """
        lines = text.split("\n")
        for at, line in enumerate(lines):
            rise = ((len(lines) - 1) / 2 - at) * _LINE_SPACING * font.size / POINTS_PER_INCH
            self._stamp(_lettered(line, font, self.dpi), x, y + rise, align)

    def vertical_text(self, x: float, y: float, text: str, font: Font) -> None:
        """Writes one line that reads upwards, centred on the point."""
        self._stamp(np.rot90(_lettered(text, font, self.dpi), -1).copy(), x, y, 0.5)

    def _stamp(self, pixels: np.ndarray, x: float, y: float, align: float) -> None:
        height, width, _ = pixels.shape
        left, bottom = round(x * self.dpi - align * width), round(y * self.dpi - height / 2)
        self._renderer.draw_image(self._renderer.new_gc(), left, bottom, pixels)

    def image(self) -> Image.Image:
        return Image.frombytes("RGB", self._size, self._renderer.buffer_rgba(), "raw", "RGBX")
