"""The tests of all loci, read a block at a time and cut down to what a figure can show."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from popstrata.reports.facts import Facts
from popstrata_kernels.arrays import F64, I64, Array

_MOST_CHROMOSOMES = 200  # more are scaffolds, whose lengths would mean nothing side by side
_GAP = 0.004  # between chromosomes, as a share of the genome
_FLANK, _WIDEST_REGION = 60, 5000  # loci
_CELLS_ACROSS, _CELLS_A_UNIT, _STEPS_A_UNIT = 640, 12, 500
_BEST_KEPT, _LONG = 2000, 100_000_000
LINEAR_UP_TO = 10  # a tall axis of −log10 p is logarithmic from here


def _natural(name: str) -> tuple[int, int]:
    """Numbered chromosomes come first, and the others as they appear."""
    number = re.fullmatch(r"(?:chr)?([0-9]{1,9})", name, re.IGNORECASE)
    return (0, int(number[1])) if number else (1, 0)


def _names_in(loci: str) -> set[str]:
    """A name may itself hold commas."""
    parts = loci.split(",")
    return {",".join(parts[start:stop]) for stop in range(len(parts) + 1) for start in range(stop)}


@dataclass(frozen=True)
class Region:
    """Rows of the table of tests."""

    around: I64
    members: I64
    credible: I64


class Genome:
    """Where each locus lies along one axis, and which loci surround each signal."""

    def __init__(self, facts: Facts) -> None:
        members = [_names_in(signal["loci"]) for signal in facts.signals]
        credible = [{row["locus"] for row in facts.credible(i + 1)} for i in range(len(members))]
        codes, positions, rows_of = self._read(facts, set().union(*members, *credible))
        order = np.lexsort((positions, codes))
        self.placed = bool(np.mean(positions > 0) > 0.5) and len(self.chromosomes) <= _MOST_CHROMOSOMES
        self.x = np.empty(len(order))
        self.x[order] = self._distances(codes[order], positions[order])
        bounds = np.searchsorted(codes[order], np.arange(len(self.chromosomes) + 1))
        self.starts, self.ends = self.x[order[bounds[:-1]]], self.x[order[bounds[1:] - 1]]
        self.is_long = self.placed and bool(self.ends[-1] - self.starts[0] > _LONG)

        def rows(names: set[str], signal: dict[str, Any]) -> I64:
            """Of loci that share a name, the one nearest to the signal."""
            here = self.chromosomes.index(signal["chromosome"] or "NA")
            nearest = [
                min(own, key=lambda row: abs(positions[row] - signal["position"]))
                for name in names
                if (own := [row for row in rows_of.get(name, []) if codes[row] == here])
            ]
            return np.array(sorted(nearest), np.int64)

        self.regions = []
        for signal, own, possible in zip(facts.signals, members, credible, strict=True):
            marked = rows(own, signal), rows(possible, signal)
            ranks, code = np.flatnonzero(np.isin(order, np.concatenate(marked))), codes[marked[0][0]]
            start, stop = max(ranks[0] - _FLANK, bounds[code]), min(ranks[-1] + _FLANK + 1, bounds[code + 1])
            around = np.union1d(order[start : min(stop, start + _WIDEST_REGION)], order[ranks])
            self.regions.append(Region(around, *marked))

    def _read(self, facts: Facts, wanted: set[str]) -> tuple[Array, I64, dict[str, list[int]]]:
        narrowest = "locus_quality" if "locus_quality" in facts.result.tables else "association"
        seen: dict[str, int] = {}
        rows_of: dict[str, list[int]] = {}
        codes, positions = [], []
        for block in facts.result.blocks(narrowest, "chromosome|position" + "|locus" * bool(wanted)):
            own, names = pd.factorize(block.chromosome)
            codes.append(np.array([seen.setdefault(name, len(seen)) for name in names], np.int32)[own])
            positions.append(block.position.to_numpy(np.int64))
            for row, name in block.locus[block.locus.isin(wanted)].items() if wanted else ():
                rows_of.setdefault(name, []).append(row)  # type: ignore[arg-type]
        self.chromosomes = sorted(seen, key=_natural)
        ranks = np.argsort([seen[name] for name in self.chromosomes]).astype(np.int32)
        return ranks[np.concatenate(codes)], np.concatenate(positions), rows_of

    def _distances(self, codes: Array, positions: I64) -> F64:
        """From loci in order. Those without a position are evenly spaced."""
        steps, crossing = np.ones(len(codes)), np.diff(codes) != 0
        if self.placed:
            known = ~crossing & (positions[:-1] > 0)
            steps[1:] = np.diff(positions)
            steps[1:][~known] = max(steps[1:][known].mean(), 1) if known.any() else 1
            steps[0] = positions[0]
        if len(self.chromosomes) <= _MOST_CHROMOSOMES:
            steps[1:][crossing] += steps[1:].sum() * min(_GAP, 0.1 / len(self.chromosomes))
        return np.cumsum(steps, out=steps)


class Track:
    """One column of tests: the highest point in each small cell of the plot, and a fine histogram."""

    def __init__(self, genome: Genome, cells_a_unit: float) -> None:
        self._genome, self._cells_a_unit = genome, cells_a_unit
        self.x, self.y, self._counts = np.zeros(0), np.zeros(0), np.zeros(0, np.int64)

    def add(self, x: F64, y: F64) -> None:
        x, y = x[~np.isnan(y)], y[~np.isnan(y)]
        counts = np.bincount(np.rint(y * _STEPS_A_UNIT).astype(np.int64), minlength=len(self._counts))
        counts[: len(self._counts)] += self._counts
        self._counts, x, y = counts, np.concatenate([self.x, x]), np.concatenate([self.y, y])
        first, last = self._genome.starts[0], self._genome.ends[-1]
        across = ((x - first) * (_CELLS_ACROSS - 1) / max(last - first, 1)).astype(np.int64)
        cells = (y * self._cells_a_unit).astype(np.int64) * _CELLS_ACROSS + across
        highest = np.full(cells.max(initial=0) + 1, -1, np.float32)
        np.maximum.at(highest, cells, y.astype(np.float32))
        kept = np.flatnonzero(y.astype(np.float32) == highest[cells])
        kept = kept[np.unique(cells[kept], return_index=True)[1]]
        self.x, self.y = x[kept], y[kept]

    @property
    def tested(self) -> int:
        return int(self._counts.sum())

    def quantiles(self) -> tuple[I64, F64]:
        """Ranks from the top, of which none of the first hundred is skipped, and the values there."""
        if not self.tested:
            return np.zeros(0, np.int64), np.zeros(0)
        ranks = np.unique(np.geomspace(1, self.tested, 1600).round().astype(np.int64))
        ranks = ranks[np.unique(np.log10(ranks).round(2) + ranks.clip(max=100), return_index=True)[1]]
        steps = len(self._counts) - 1 - np.searchsorted(np.cumsum(self._counts[::-1]), ranks)
        return ranks, steps / _STEPS_A_UNIT


class Scan:
    """Tracks are named `all` and by population. Folders of version 1 have only inclusion probabilities."""

    def __init__(self, facts: Facts) -> None:
        self.genome, self.has_tests = Genome(facts), bool(facts.tests)
        numbers = [str(k + 1) for k in range(facts.K)]
        if self.has_tests:
            self._columns = {"all": "p_any"} | {k: f"p_pop{k}" for k in numbers if facts.K > 1}
        else:
            self._columns = {k: f"pip_pop{k}" for k in numbers}
        self.tracks = {
            name: Track(self.genome, _CELLS_A_UNIT if self.has_tests else 100) for name in self._columns
        }
        near = np.concatenate([np.zeros(0, np.int64), *(region.around for region in self.genome.regions)])
        nearby = []
        best: list[pd.DataFrame] = []
        described = ["locus", "chromosome", "position", "effect_allele", "frequency", "beta", "se", "p_het"]
        for block in facts.result.blocks("association", "|".join([*described, *self._columns.values()])):
            for name, track in self.tracks.items():
                track.add(self.genome.x[block.index], self.heights(block, name))
            nearby.append(block[block.index.isin(near)])
            if self.has_tests:
                best = [
                    pd.concat([*best, block.nsmallest(_BEST_KEPT, "p_any")]).nsmallest(_BEST_KEPT, "p_any")
                ]
        self.nearby = pd.concat(nearby)
        self.best = best[0].dropna(subset="p_any") if best else pd.DataFrame()

    def heights(self, rows: pd.DataFrame, population: str) -> F64:
        """Where there is no such track, the highest of those that there are."""
        if population not in self._columns:
            highest: F64 = np.fmax.reduce([self.heights(rows, name) for name in self._columns])
            return highest
        values: F64 = rows[self._columns[population]].to_numpy(float, copy=True)
        return np.abs(np.log10(values.clip(1e-300))) if self.has_tests else values
