"""Manhattan and QQ plots, and each signal's region and odds ratios."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator
from scipy.special import betaincinv

from popstrata.reports.colours import GREY, INK, PALE, beside, colour_of, tint
from popstrata.reports.facts import FINDING, UNNAMED, Facts
from popstrata.reports.figures.canvas import (
    MOST_VECTOR_MARKS,
    SIZE,
    TEXT,
    Given,
    Layout,
    describe,
    dots,
    figure_of,
    inches_across,
    inches_of,
    legible,
    note,
    number,
    spaced,
    styled,
)
from popstrata.reports.genome import LINEAR_UP_TO, Genome, Scan

TALL = 30
MOST_GENOTYPES = 12
_DIAMOND = {"marker": "D", "markeredgewidth": 0.7, "markeredgecolor": INK, "zorder": 4, "clip_on": False}


def _title(facts: Facts, population: str) -> str:
    if population == "all":
        return "In any population" if facts.K > 1 else ""
    return f"Population {population}"


def _height_axis(ax: Axes, scan: Scan, highest: float) -> str:
    """Set the vertical scale, and return its name."""
    if not scan.has_tests:
        ax.set_ylim(0, 1.15)
        return "Inclusion"
    if highest > TALL:
        ax.set_yscale("symlog", linthresh=LINEAR_UP_TO, linscale=0.8)
        ax.yaxis.set_minor_locator(NullLocator())
        ticks = [tick for tick in (0, 5, 10, 30, 100, 300) if tick < 1.6 * highest]
        ax.set_yticks(ticks, list(map(str, ticks)))
    ax.set_ylim(0, highest * (1.6 if highest > TALL else 1.15))
    return "−log₁₀ p"


def _threshold(ax: Axes, facts: Facts) -> float:
    if not facts.tests:
        return 0.0
    height = -float(np.log10(facts.tests["threshold"]))
    ax.axhline(height, color=INK, linewidth=0.6, linestyle=(0, (4, 3)))
    return height


def _highest(scan: Scan) -> float:
    """One scale for all populations, so that they can be compared."""
    return float(max(track.y.max(initial=1) for track in scan.tracks.values()))


def _genome_axis(ax: Axes, genome: Genome, labelled: bool) -> str:
    first, last = genome.starts[0], genome.ends[-1]
    margin = 0.01 * max(last - first, 1)
    ax.set_xlim(first - margin, last + margin)
    if not labelled:
        ax.set_xticks([])
        return ""
    if len(genome.chromosomes) == 1:
        number(ax.xaxis, whole=True, most=8)
        return _positions(ax, genome.chromosomes[0], genome.placed)
    names, style = legible([name.removeprefix("chr") for name in genome.chromosomes], 12)
    centres, widths = (genome.starts + genome.ends) / 2, [inches_of(name, SIZE - 1) + 0.01 for name in names]
    shown = spaced(centres * inches_across(ax) / (last - first), np.array(widths), -np.arange(len(names)))
    ax.set_xticks(centres[shown], [names[i] for i in shown], **styled(style, fontsize=SIZE - 1))
    return "Chromosome"


def _positions(ax: Axes, chromosome: str, placed: bool) -> str:
    """For an axis along one chromosome."""
    where = "" if chromosome in (*UNNAMED, "0") else f" on chromosome {chromosome.removeprefix('chr')[:24]}"
    if not placed:
        return f"Locus{where}, in order"
    unit, size = ("Mb", 1e6) if np.ptp(ax.get_xlim()) > 2e5 else ("kb", 1e3)
    ax.xaxis.set_major_formatter(lambda x, _: f"{x / size:,.10g}")
    return f"Position{where} ({unit})"


def _mark_signals(ax: Axes, facts: Facts, scan: Scan, population: str) -> None:
    """A shared signal is marked once, where there is a panel for any population."""
    for i, (signal, region) in enumerate(zip(facts.signals, scan.genome.regions, strict=True)):
        belongs = population in ("all", signal["population"]) or signal["population"] not in scan.tracks
        if signal["probability"] >= FINDING and belongs:
            y = np.nan_to_num(scan.heights(scan.nearby.loc[region.members], population))
            place = scan.genome.x[region.members[y.argmax()]], y.max()
            dots(ax, [place[0]], [place[1]], colour_of(signal["population"]), 4.5, **_DIAMOND)
            ax.annotate(str(i + 1), place, (4.5, 1), textcoords="offset points", **TEXT)


def manhattan(facts: Facts, scan: Scan, populations: Sequence[str], given: Given) -> Figure:
    panels = Layout(1.7 if len(populations) == 1 else 1.0, down=0.32).panels(len(populations), given)
    for ax, population in zip(panels, populations, strict=False):
        track, colour = scan.tracks[population], colour_of(population)
        odd = np.searchsorted(scan.genome.starts, track.x, "right") % 2 == 1
        threshold, size = _threshold(ax, facts), 4 if track.tested < 200 else 2.6
        high = track.y > (threshold or np.inf)
        for own, shade in ((odd & ~high, colour), (~odd & ~high, beside(colour))):
            dots(ax, track.x[own], track.y[own], shade, size, rasterized=len(odd) > MOST_VECTOR_MARKS)
        dots(ax, track.x[high], track.y[high], colour, size + 0.6, markeredgewidth=0.3, markeredgecolor=INK)
        if not track.tested:
            note(ax, "No tests: it lacks cases or controls")
        y = _height_axis(ax, scan, max(_highest(scan), threshold))
        describe(ax, _title(facts, population), _genome_axis(ax, scan.genome, ax is panels[-1]), y)
        _mark_signals(ax, facts, scan, population)
    return figure_of(panels)


def qq(facts: Facts, scan: Scan, populations: Sequence[str], given: Given) -> Figure:
    count = len(populations)
    columns = count if count <= 4 else 3 if count in (5, 6, 9) else 4
    layout = Layout(1.7, [1] * columns, width=min(0.4 + 2.4 * columns, 7.2), across=0.42, down=0.6)
    panels = layout.panels(count, given)
    for i, (ax, population) in enumerate(zip(panels, populations, strict=False)):
        track = scan.tracks[population]
        (ranks, observed), n = track.quantiles(), track.tested
        expected, end = -np.log10(ranks / (n + 1)), np.log10(facts.tests["loci_tested"] + 2)
        low, high = (-np.log10(betaincinv(ranks, n + 1 - ranks, tail)) for tail in (0.975, 0.025))
        ax.fill_between(expected, low, high, color=tint(PALE, 0.55), linewidth=0)
        ax.plot([0, end], [0, end], color=GREY, linewidth=0.6)
        dots(ax, expected, observed, colour_of(population), 3)
        if not n:
            note(ax, "No tests")
        ax.set_xlim(0, 1.05 * end)
        name = _height_axis(ax, scan, max(_highest(scan), end + 1))
        x, y = f"Expected {name}" * (i + columns >= len(panels)), f"Observed {name}" * (i % columns == 0)
        describe(ax, _title(facts, population), x, y)
    return figure_of(panels)


def _region(ax: Axes, facts: Facts, scan: Scan, signal: int) -> None:
    found, region = facts.signals[signal - 1], scan.genome.regions[signal - 1]
    rows, population = scan.nearby.loc[region.around], found["population"]
    placed, colour = bool((rows.position > 0).all()), colour_of(population)
    x = rows.position.to_numpy() if placed else region.around + 1
    y, inside = scan.heights(rows, population), np.isin(region.around, region.members)
    y[inside] = np.nan_to_num(y[inside])
    possible = np.isin(region.around, region.credible)
    dots(ax, x, y, PALE, 3.2)
    dots(ax, x[possible], y[possible], colour, 4.2, markeredgewidth=0.4, markeredgecolor=INK)
    dots(ax, x[inside], y[inside], colour, 5.5, **_DIAMOND)
    name = _height_axis(ax, scan, max(np.nanmax(y), _threshold(ax, facts)))
    number(ax.xaxis, whole=True)
    along = _positions(ax, found["chromosome"], placed)
    describe(ax, f"Signal {signal}{facts.where(population)}", along, name)


def _genotypes(facts: Facts, signal: int) -> tuple[list[str], dict[str, Any]]:
    return legible([text.replace(",", ", ") for text in facts.risks(signal, MOST_GENOTYPES)[0].genotype], 24)


def _odds_ratios(ax: Axes, facts: Facts, signal: int) -> None:
    rows, colour = facts.risks(signal, MOST_GENOTYPES)[0], colour_of(facts.signals[signal - 1]["population"])
    ratios = rows[["odds_ratio", "odds_ratio_low", "odds_ratio_high"]].to_numpy(float).clip(1e-12, 1e12)
    y = np.arange(len(rows))
    ax.set_xscale("log")
    ax.axvline(1, color=PALE, linewidth=0.8)
    ax.hlines(y, ratios[:, 1], ratios[:, 2], color=colour, linewidth=1.3)
    dots(ax, ratios[:, 0], y, colour, 5)
    low, high = np.nanmin(ratios, initial=0.7) / 1.4, np.nanmax(ratios, initial=1.4) * 1.4
    powers = np.arange(-12, 13) * np.ceil(np.log10(high / low) / 4)
    ticks = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 50] if high / low < 60 else 10.0**powers
    ticks = [tick for tick in ticks if low <= tick <= high]
    ax.set_xticks(ticks, [f"{tick:,g}" for tick in ticks])
    ax.xaxis.set_minor_locator(NullLocator())
    names, style = _genotypes(facts, signal)
    ax.set_yticks(y, names, **styled(style, fontsize=SIZE - 0.5))
    ax.set(xlim=(low, high), ylim=(len(rows) - 0.4, -0.6))
    describe(ax, "Risk by genotype", "Odds ratio, with 95% interval")


def signal(facts: Facts, scan: Scan, which: int, given: Given) -> Figure:
    genotypes = _genotypes(facts, which)[0]
    across = 0.4 + max(map(inches_of, genotypes), default=0)
    panels = Layout(1.7, (3, 2), across=across, right=0.25).panels(2, given)
    _region(panels[0], facts, scan, which)
    for ax in panels[1:]:
        _odds_ratios(ax, facts, which)
    return figure_of(panels)
