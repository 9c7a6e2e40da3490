"""The paper's Figures 2, 3 and 4, drawn from whatever has been run."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from benchmarks.paper import scores
from benchmarks.paper.experiments import CLUSTERERS
from benchmarks.paper.methods import METHODS
from popstrata.files import written_whole

BORDER_ACCURACY = 0.8
# Okabe and Ito's colours, with markers and dashes that also tell the curves apart in grey.
STYLES = {
    "oracle": ("#000000", ".", ":"),
    "bayes": ("#0072B2", "o", "-"),
    "paper": ("#56B4E9", "s", "-"),
    "structure": ("#E69F00", "^", "--"),
    "structure-correlated": ("#D55E00", "v", "--"),
    "structure-cases": ("#CC79A7", "D", "--"),
    "pca": ("#009E73", "x", "-."),
}


def save(figure: Figure, path: Path) -> None:
    """Write a figure in the style that all of them share."""
    for axes in figure.axes:
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    path.parent.mkdir(parents=True, exist_ok=True)
    with written_whole(path) as partial:
        figure.savefig(partial, format="png", dpi=110)


def _style(method: str) -> dict[str, object]:
    style = dict(zip(("color", "marker", "linestyle"), STYLES[method], strict=True))
    return {**style, "label": METHODS[method].title, "markersize": 4, "linewidth": 1.3, "capsize": 2}


def _curves(table: pd.DataFrame, method: str) -> Iterator[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
    """For each number of individuals: the numbers of loci, mean accuracies and standard errors."""
    for individuals, sample in table[method].dropna().groupby("individuals"):
        points = [(loci, *scores.mean(values)) for loci, values in sample.groupby("loci")]
        yield individuals, *np.transpose(points)


def _accuracy_curves(axes: Axes, table: pd.DataFrame, wanted: int) -> None:
    for method in table:
        for individuals, loci, accuracy, error in _curves(table, method):
            if individuals == wanted:
                axes.errorbar(loci, accuracy, error, **_style(method))
    axes.set(title=f"{wanted:,} individuals", ylabel="Clustering accuracy", ylim=(0.48, 1.01))


def _borders(axes: Axes, table: pd.DataFrame) -> None:
    """Bars reach to where the curve would cross if it were one standard error higher or lower."""
    for method in table:
        points = []
        for individuals, loci, accuracy, error in _curves(table, method):
            shifted = (accuracy + sign * np.nan_to_num(error) for sign in (0, 1, -1))
            middle, left, right = (scores.border(loci, curve, BORDER_ACCURACY) for curve in shifted)
            points.append((middle, individuals, middle - left, np.fmin(right, loci[-1]) - middle))
        if points:
            loci, individuals, *reach = np.transpose(points)
            style = _style(method)
            if np.isnan(loci).all():
                style["label"] += " (not reached)"
            axes.errorbar(loci, individuals, xerr=reach, **style)
    title = f"Where accuracy first reaches {BORDER_ACCURACY:.0%}"
    axes.set(
        title=title, ylabel="Individuals", ylim=(0, 1.1 * table.index.get_level_values("individuals").max())
    )


def draw(records: list[scores.Record], folder: Path) -> None:
    if not records:
        return
    table = scores.accuracies(records, CLUSTERERS)
    loci = table.index.unique("loci")
    panels = {
        "figure2-accuracy-600": lambda axes: _accuracy_curves(axes, table, 600),
        "figure3-accuracy-1000": lambda axes: _accuracy_curves(axes, table, 1000),
        "figure4-border": lambda axes: _borders(axes, table),
    }
    for name, panel in panels.items():
        figure = Figure(figsize=(7.5, 3.8), layout="constrained")
        axes = figure.subplots()
        axes.set(xscale="log", xlabel="Loci", xlim=(loci.min() / 1.3, loci.max() * 1.3))
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.minorticks_off()
        panel(axes)
        if axes.containers:
            figure.legend(loc="outside right center", frameon=False, fontsize=8, handlelength=3)
        save(figure, folder / f"{name}.png")
