"""Ancestry bars: for one fit, or in rows for several, with the individuals in one order."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from popstrata.reports.colours import INK, palette
from popstrata.reports.figures.canvas import (
    FONT,
    SIZE,
    TEXT,
    WIDTH,
    Given,
    Layout,
    describe,
    figure_of,
    inches_across,
    inches_of,
    legible,
    spaced,
    styled,
)
from popstrata_kernels.arrays import F32

MOST_BARS = 1300  # one for each pixel
_MOST_DIVIDERS, _MOST_IN_LEGEND, _LEGEND_COLUMNS, _LINE = 100, 56, 14, 0.125


class Arrangement:
    """The order of individuals. Like groups lie together, and so do like individuals within each."""

    def __init__(self, memberships: F32, groups: Sequence[str], sort: bool = True) -> None:
        codes, names = pd.factorize(np.array(groups, object))
        sizes = np.bincount(codes)
        means = np.array([np.bincount(codes, own) for own in memberships.T]).T / sizes[:, None]
        listed = (
            np.lexsort((-means.max(axis=1), means.argmax(axis=1), names == ""))
            if sort
            else np.arange(len(sizes))
        )
        main = memberships.argmax(axis=1)
        within = (-memberships.max(axis=1), main, -means[codes, main]) if sort else ()
        self.order = np.lexsort((*within, np.argsort(listed)[codes]))
        self.names: list[str] = [name or "no group" for name in names[listed]] if any(names) else []
        self.bounds = np.concatenate([[0], np.cumsum(sizes[listed])])
        self.edges = np.linspace(0, len(codes), min(len(codes), MOST_BARS) + 1).round().astype(np.int64)
        if len(sizes) <= MOST_BARS:
            self.edges = np.union1d(self.edges, self.bounds)

    def draw(self, ax: Axes, memberships: F32) -> None:
        """A bar is the mean of its individuals. Each colour lies over the next, so that no seam shows."""
        sums = [np.add.reduceat(own[self.order], self.edges[:-1], dtype=float) for own in memberships.T]
        tops = np.cumsum(sums, axis=0) / np.diff(self.edges)
        x = np.repeat(self.edges, 2)
        shapes = [np.column_stack([x, [0, *np.repeat(top, 2), 0]]) for top in tops[::-1]]
        colours = palette(len(tops))[::-1]
        ax.add_collection(PolyCollection(shapes, facecolors=colours, linewidths=0, antialiased=False), False)
        if len(self.names) <= _MOST_DIVIDERS:
            ax.vlines(self.bounds[1:-1], 0, 1, color=INK, linewidth=0.6)
        ax.set(xlim=(0, x[-1]), ylim=(0, 1), xticks=[])
        ax.spines[:].set(visible=True, color=INK, linewidth=0.6)

    def _upright(self, inches: float) -> bool:
        widths = np.array([inches_of(name) + 0.04 for name in legible(self.names)[0]])
        centres = (self.bounds[:-1] + self.bounds[1:]) / 2 * inches / self.bounds[-1]
        return bool(np.all(np.diff(centres) >= (widths[1:] + widths[:-1]) / 2))

    def room_below(self, inches: float) -> float:
        return 0.28 if self._upright(inches) else 0.15 + max(map(inches_of, legible(self.names)[0]))

    def label(self, ax: Axes) -> None:
        if not self.names:
            describe(ax, x=f"{self.bounds[-1]:,} individuals", y=ax.get_ylabel())
            return
        inches, centres = inches_across(ax), (self.bounds[:-1] + self.bounds[1:]) / 2
        shown = spaced(centres * inches / self.bounds[-1], np.full(len(centres), _LINE), np.diff(self.bounds))
        names, style = legible([self.names[i] for i in shown])
        ax.set_xticks(centres[shown], names, rotation=0 if self._upright(inches) else 90, **style)


def _legend(ax: Axes, K: int) -> None:
    if 1 < K <= _MOST_IN_LEGEND:
        keys = [Patch(color=colour, linewidth=0) for colour in palette(K)]
        names = [f"{'Population ' * (K <= 6 or not k)}{k + 1}" for k in range(K)]
        spacing = {"handlelength": 0.9, "handletextpad": 0.4, "columnspacing": 1.1, "borderpad": 0}
        place = {"loc": "lower left", "bbox_to_anchor": (0, 1.03), "borderaxespad": 0.1}
        font = {"prop": {"family": FONT, "size": SIZE}, "labelcolor": INK}
        ax.legend(keys, names, ncols=min(K, _LEGEND_COLUMNS), frameon=False, **styled(spacing | place | font))


def _layout(arrangement: Arrangement, K: int, height: float, right: float) -> Layout:
    top = 0.12 + 0.17 * -(-K // _LEGEND_COLUMNS) * (K <= _MOST_IN_LEGEND)
    bottom = arrangement.room_below(WIDTH - Layout.left - right)
    return Layout(height, right=right, top=top, bottom=bottom, down=0.07)


def bars(arrangement: Arrangement, memberships: F32, admixed: bool, given: Given) -> Figure:
    K = memberships.shape[1]
    (ax,) = _layout(arrangement, K, 1.5, Layout.right).panels(1, given)
    arrangement.draw(ax, memberships)
    ax.set_yticks([0, 0.5, 1])
    describe(ax, y="Share of ancestry" if admixed else "Probability")
    arrangement.label(ax)
    _legend(ax, K)
    return figure_of([ax])


def rows_of_bars(
    arrangement: Arrangement, fits: Iterable[F32], names: Sequence[tuple[str, str]], K: int, given: Given
) -> Figure:
    """`names` stand to the left and the right of each row. K is the largest."""
    panels = _layout(arrangement, K, 0.62, 0.62).panels(len(names), given)
    for ax, memberships, (left, right) in zip(panels, fits, names, strict=False):
        arrangement.draw(ax, memberships)
        ax.set_yticks([])
        beside = styled(TEXT, transform=ax.transAxes, va="center")
        ax.text(-0.012, 0.5, left, ha="right", **beside)
        ax.text(1.012, 0.5, right, **styled(beside, fontsize=SIZE - 1))
    arrangement.label(panels[-1])
    _legend(panels[0], K)
    return figure_of(panels)
