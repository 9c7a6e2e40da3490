"""Power curves, and the paper's Figure 5 with valid p-values."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.special import ndtr

from benchmarks.association import power, scores
from benchmarks.association.methods import Outcome
from benchmarks.association.planting import SIZES
from benchmarks.paper.figures import STYLES, save
from popstrata.simulation import best_relabelling
from popstrata_kernels.arrays import I64

BINS = 5
SHOWN = {
    "specific": ["p_any", "p_pop", "gemma", "plink", "plink-within", "plink-within-components"],
    "shared": ["p", "p_any", "gemma", "plink"],
}
# Each test takes the colour, marker and dashes of one of the clustering figures' curves.
LOOKS = {
    "p": "oracle",
    "p_any": "bayes",
    "p_pop": "paper",
    "gemma": "structure",
    "plink": "structure-correlated",
    "plink-within": "pca",
    "plink-within-components": "structure-cases",
}


def _curves(axes: Axes, traits: power.Traits, chosen: I64, kind: str) -> None:
    """Lines are probit fits, and points are the shares found among loci of similar size."""
    sizes, hits = traits.found(chosen, kind)
    grid, bins = np.linspace(*SIZES[kind]), np.array_split(np.argsort(sizes), min(BINS, len(sizes)))
    for name, found in zip(traits.tests, hits.T, strict=True):
        if name in SHOWN[kind]:
            (colour, marker, dashes), (start, slope) = STYLES[LOOKS[name]], power.probit(sizes, found)
            style = {"color": colour, "marker": marker, "markersize": 4, "linewidth": 1.3}
            label = power.TESTS[name].title
            axes.plot(grid, ndtr(start + slope * grid), linestyle=dashes, markevery=[], label=label, **style)
            axes.plot([sizes[b].mean() for b in bins], [found[b].mean() for b in bins], linestyle="", **style)


def power_curves(outcomes: list[Outcome], folder: Path) -> None:
    traits = power.Traits(outcomes)
    if not (groups := traits.groups()):
        return
    figure = Figure(figsize=(10, 6.2), layout="constrained")
    panels = figure.subplots(len(power.KINDS), len(groups), sharey=True, squeeze=False)
    for row, (kind, title) in zip(panels, power.KINDS.items(), strict=True):
        for axes, (source, chosen) in zip(row, groups.items(), strict=True):
            _curves(axes, traits, chosen, kind)
            axes.set(title=source, ylim=(-0.03, 1.03))
        row[0].set_ylabel(f"{title}\nPower")
    lines = {line.get_label(): line for axes in figure.axes for line in axes.get_legend_handles_labels()[0]}
    figure.legend(
        handles=list(lines.values()), loc="outside lower center", ncols=3, frameon=False, handlelength=3
    )
    figure.suptitle(f"Power at a false-positive rate of {power.FALSE_POSITIVE_RATE:g}")
    for axes in panels[-1]:
        axes.set_xlabel("Effect size, as expected z")
    save(figure, folder / "power.png")


def manhattan(outcomes: list[Outcome], folder: Path) -> None:
    (outcome,) = outcomes
    table, causal = outcome["association"], outcome["causal"]
    matched = best_relabelling(outcome["membership"], outcome["individuals"].population)
    titles = {"p": "All individuals"} | {
        f"p_pop{k + 1}": f"Population {matched[k] + 1}" for k in np.argsort(matched)
    }
    figure = Figure(figsize=(8, 6), layout="constrained")
    for axes, (column, title) in zip(figure.subplots(len(titles), sharex=True), titles.items(), strict=True):
        height = -np.log10(table[column].clip(1e-300))
        axes.plot(height.index + 1, height, ".", color="0.45", markersize=3)
        for (k, own), look in zip(
            causal.groupby("population"), ("bayes", "structure-correlated"), strict=True
        ):
            colour, marker, _ = STYLES[look]
            label = f"Causal in population {k + 1}"
            axes.plot(own.row + 1, height[own.row], marker, color=colour, fillstyle="none", ms=8, label=label)
        bound = -np.log10(scores.FAMILY_LEVEL / len(table))
        axes.axhline(bound, color="black", linestyle=":", linewidth=1, label="Bonferroni's bound")
        axes.set(title=title, ylabel="−log₁₀ p")
    axes.set_xlabel("Locus")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    save(figure, folder / "figure5-manhattan.png")


def draw(experiment: str, outcomes: list[Outcome], folder: Path) -> None:
    if figure := {"power": power_curves, "manhattan": manhattan}.get(experiment):
        figure(outcomes, folder)
