"""Panels, text and marks in one style. Layouts are in inches, since a layout engine would draw twice."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.ft2font import FT2Font
from matplotlib.ticker import FuncFormatter, MaxNLocator

from popstrata.reports.colours import GREY, INK
from popstrata_kernels.arrays import Array

WIDTH, DOTS_AN_INCH = 7.2, 200  # two columns of a journal
FONT, SIZE = "DejaVu Sans", 8.0
TEXT: dict[str, Any] = {
    "fontfamily": FONT,
    "fontsize": SIZE,
    "color": INK,
    "parse_math": False,
    "usetex": False,
}
MOST_VECTOR_MARKS = 2500
Given = Axes | Sequence[Axes] | Array | None


def styled(style: dict[str, Any], **changes: Any) -> dict[str, Any]:
    return style | changes


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", dpi=130)
        return file.getvalue()


@dataclass(frozen=True)
class Layout:
    height: float  # of one panel
    columns: Sequence[float] = (1,)  # their relative widths
    width: float = WIDTH
    left: float = 0.6
    right: float = 0.15
    top: float = 0.3
    bottom: float = 0.48
    across: float = 0.65
    down: float = 0.7

    def panels(self, count: int, given: Given = None) -> list[Axes]:
        """Panels of a new figure, or as many of them as the caller has axes for."""
        panels = self._new(count) if given is None else list(np.array(given, object).flat)[:count]
        for ax in panels:
            ax.spines[["top", "right"]].set_visible(False)
            ax.spines[["left", "bottom"]].set(visible=True, color=GREY, linewidth=0.6)
            ax.grid(False)
            marks: dict[str, Any] = {"color": GREY, "length": 2.5, "width": 0.6, "pad": 2}
            ax.tick_params(labelsize=SIZE - 0.5, labelcolor=INK, labelfontfamily=FONT, **marks)
            for axis in (ax.xaxis, ax.yaxis):
                number(axis)
        return panels

    def _new(self, count: int) -> list[Axes]:
        rows = -(-count // len(self.columns))
        tall = self.top + rows * (self.height + self.down) - self.down + self.bottom
        figure = Picture((self.width, tall), DOTS_AN_INCH, facecolor="white")
        figure.set_layout_engine("none")
        room = self.width - self.left - self.right - self.across * (len(self.columns) - 1)
        widths = np.array(self.columns) * room / sum(self.columns)
        panels = []
        for row, column in (divmod(i, len(widths)) for i in range(count)):
            x = self.left + widths[:column].sum() + column * self.across
            y = tall - self.top - self.height - row * (self.height + self.down)
            box = x / self.width, y / tall, widths[column] / self.width, self.height / tall
            panels.append(figure.add_axes(box, facecolor="none"))
        return panels


def figure_of(panels: Sequence[Axes]) -> Figure:
    figure = panels[0].figure.figure  # the second is for axes in a subfigure
    assert isinstance(figure, Figure)
    return figure


def inches_across(ax: Axes) -> float:
    return float(ax.bbox.width / ax.figure.dpi)


def inches_of(text: str, size: float = SIZE) -> float:
    """Roughly, and on the high side."""
    return (
        sum(1.0 if ord(letter) > 0x2E7F else 0.72 if letter.isupper() else 0.62 for letter in text)
        * size
        / 72
    )


def number(axis: Axis, whole: bool = False, most: int = 4) -> None:
    """Plain numbers, with no offset to overlook and no mathtext to parse."""
    axis.set_major_locator(MaxNLocator(most, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=2 - whole))
    axis.set_major_formatter(FuncFormatter(lambda x, _: f"{round(x, 9) + 0:,.10g}".replace("-", "−")))


@cache
def _letters(path: str) -> frozenset[int]:
    with contextlib.suppress(OSError, RuntimeError):
        return frozenset(FT2Font(path).get_charmap())
    return frozenset()


@cache
def _font_with(letter: str) -> str | None:
    fonts = sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != FONT, font.fname))
    for font in fonts:
        plain = font.style == "normal" and font.weight in (400, "normal") and "Last Resort" not in font.name
        if plain and ord(letter) in _letters(font.fname):
            return font.name
    return None


def legible(texts: Sequence[str], most: int = 28) -> tuple[list[str], dict[str, Any]]:
    """Users' text, cut in the middle if long, and the style that shows it as it is.

    A character that no installed font has is written as its code point, so that names still differ.
    """
    fonts, shown = {FONT: None}, []
    for text in texts:
        letters = []
        for letter in " ".join(text.split()):
            font = FONT if " " <= letter <= "~" else _font_with(letter) if letter.isprintable() else None
            fonts |= {font or FONT: None}
            letters.append(letter if font else f"[{ord(letter):X}]")
        text = "".join(letters)
        shown.append(text if len(text) <= most else f"{text[: most // 2]}…{text[1 - most // 2 :]}")
    return shown, TEXT | {"fontfamily": list(fonts)}


def describe(ax: Axes, title: str = "", x: str = "", y: str = "") -> None:
    (title, x, y), style = legible([title, x, y], 90)
    if title:
        ax.set_title(title, loc="left", y=1, pad=5, **styled(style, fontsize=SIZE + 0.5))
    ax.set_xlabel(x, labelpad=3, **style)
    ax.set_ylabel(y, labelpad=3, **style)


def note(ax: Axes, text: str) -> None:
    ax.text(0.5, 0.3, text, transform=ax.transAxes, ha="center", va="center", **styled(TEXT, color=GREY))


def dots(ax: Axes, x: Any, y: Any, colour: str, size: float = 2.6, **style: Any) -> None:
    """A line without segments, because its markers are stamped far faster than a scatter's."""
    plain: dict[str, Any] = {"marker": "o", "markeredgewidth": 0, "rasterized": len(x) > MOST_VECTOR_MARKS}
    ax.plot(x, y, linestyle="none", color=colour, markersize=size, **plain | style)


def spaced(centres: Array, widths: Array, priority: Array) -> list[int]:
    """The labels that fit without touching, the most important first."""
    kept: list[int] = []
    for i in np.argsort(-priority, kind="stable")[:500].tolist():
        if np.all(np.abs(centres[kept] - centres[i]) >= (widths[kept] + widths[i]) / 2):
            kept.append(i)
    return sorted(kept)
