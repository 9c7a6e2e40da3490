"""`result.plot`: each figure of the report, on a figure of its own or on the caller's axes."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from popstrata.errors import InputError
from popstrata.reports.colours import palette
from popstrata.reports.facts import Facts, memberships_of
from popstrata.reports.figures import ancestry, association, checks
from popstrata.reports.figures.canvas import Given
from popstrata.reports.genome import Scan
from popstrata_kernels.arrays import F32

if TYPE_CHECKING:
    from popstrata.result import Result

Populations = int | str | Sequence[int | str] | None
_MOST_ROWS = 30


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise InputError(problem)


def _chains_in(result: Result, mode: int) -> str:
    sizes = [len(own["chains"]) for own in result.summary["modes"]]
    word = "starts" if result.summary["settings"]["method"] == "point" else "chains"
    return f"{sizes[mode]} of {sum(sizes)}\n{word}" * (sum(sizes) > 1)


class Plots:
    """Each method returns a matplotlib Figure, which a notebook shows and `savefig` saves.

    `ax` is an Axes to draw on, or several. A figure of several panels draws as many as there are axes.
    """

    def __init__(self, result: Result) -> None:
        self._result, self.facts = result, Facts(result)

    def __repr__(self) -> str:
        figures = (name for name, member in vars(Plots).items() if callable(member) and name[0] != "_")
        return f"<popstrata figures: {', '.join(figures)}>"

    @property
    def colours(self) -> dict[int, str]:
        """Each population's colour, for figures of your own."""
        return dict(enumerate(palette(self.facts.K), start=1))

    @cached_property
    def scan(self) -> Scan:
        """The tests, cut down to what the figures show."""
        _require(self.facts.labelled, "This run has no labels, so it has no tests. Run it with labels.")
        return Scan(self.facts)

    def _arranged(
        self, memberships: F32, groups: Iterable[object] | None, sort: bool
    ) -> ancestry.Arrangement:
        if groups is None:
            return ancestry.Arrangement(memberships, self._result.sample_groups, sort)
        if isinstance(groups, dict | pd.Series):
            ids = self._result.membership["sample"]
            by_id = {str(name): group for name, group in groups.items()}
            numbered = isinstance(groups, pd.Series) and isinstance(groups.index, pd.RangeIndex)
            if not numbered:
                _require(ids.isin(by_id).any(), "No key of groups= is a sample ID. Give a list instead.")
                groups = map(by_id.get, ids)
        names = pd.Series(list(groups), dtype=object).where(pd.notna, "").map(str).tolist()
        count = len(memberships)
        _require(
            len(names) == count, f"groups= has {len(names):,} values. Give one for each of {count:,} samples."
        )
        return ancestry.Arrangement(memberships, names, sort)

    def ancestry(
        self, *, groups: Iterable[object] | None = None, sort: bool = True, ax: Given = None
    ) -> Figure:
        """A bar for each individual, by sampling group.

        `groups` replaces the run's own: one value a sample, or a dict or Series by sample ID. Without `sort`,
        groups and their individuals stay in the input's order.
        """
        memberships = self.facts.memberships
        return ancestry.bars(self._arranged(memberships, groups, sort), memberships, self.facts.admixed, ax)

    def ancestry_by_K(
        self,
        K: Iterable[int] | None = None,
        *,
        groups: Iterable[object] | None = None,
        sort: bool = True,
        ax: Given = None,
    ) -> Figure:
        """A row of bars for each K of a grid, or for those in `K`. The rest is as for `ancestry`."""
        grid = self.facts.grid
        _require(grid, 'This run has one K. Give a grid, such as K="2-6".')
        values = [own for own in grid if own > 1][:_MOST_ROWS] if K is None else sorted(K)
        _require(values and set(values) <= set(grid), f"Give values of K from {', '.join(map(str, grid))}.")
        fits = self._result.by_K
        arrangement = self._arranged(memberships_of(fits[max(values)]), groups, sort)
        names = [(f"K = {own}", _chains_in(fits[own], 0)) for own in values]
        return ancestry.rows_of_bars(
            arrangement, (memberships_of(fits[own]) for own in values), names, max(values), ax
        )

    def ancestry_by_mode(
        self, *, groups: Iterable[object] | None = None, sort: bool = True, ax: Given = None
    ) -> Figure:
        """A row of bars for each mode that the chains found, the best first."""
        modes, arrangement = (
            self._result.modes[:_MOST_ROWS],
            self._arranged(self.facts.memberships, groups, sort),
        )
        names = [(f"Mode {rank + 1}", _chains_in(self._result, rank)) for rank in range(len(modes))]
        return ancestry.rows_of_bars(arrangement, map(memberships_of, modes), names, self.facts.K, ax)

    def choice(self, *, ax: Given = None) -> Figure:
        """The probability of each K, and for a grid also Ln P(D), ΔK and the held-out fit."""
        _require("choice_of_K" in self._result.tables, 'This run was given its K. Give K="auto" or a grid.')
        return checks.choice(self.facts, ax)

    def _tracks(self, population: Populations) -> list[str]:
        tracks = list(self.scan.tracks)
        if population is None:
            return tracks
        names = list(map(str, np.atleast_1d(np.array(population, object))))
        names = [tracks[0] if self.facts.K == 1 and name in ("1", "all") else name for name in names]
        _require(
            names and set(names) <= set(tracks), f"population is {population!r}. Give {', '.join(tracks)}."
        )
        return names

    def manhattan(self, population: Populations = None, *, ax: Given = None) -> Figure:
        """P-values along the genome: `"all"` for `p_any`, a population's number, or a list. Default: each."""
        return association.manhattan(self.facts, self.scan, self._tracks(population), ax)

    def qq(self, population: Populations = None, *, ax: Given = None) -> Figure:
        """P-values against those expected by chance. `population` is as for `manhattan`."""
        _require(self.scan.has_tests, "These results have no p-values. `popstrata.resume` adds them.")
        return association.qq(self.facts, self.scan, self._tracks(population), ax)

    def signal(self, number: int = 1, *, ax: Given = None) -> Figure:
        """A signal's region and odds ratios. Signals count from 1, as in `risks` and in the report."""
        count = len(self.facts.signals)
        _require(count, "This run has no signal.")
        _require(
            isinstance(number, Integral) and 1 <= number <= count,
            f"Give a signal from 1 to {count}, not {number!r}.",
        )
        return association.signal(self.facts, self.scan, number, ax)

    def traces(self, *, ax: Given = None) -> Figure:
        """The log-likelihoods and the populations' shares in each chain, after burn-in."""
        _require(self.facts.method != "point", "The method point has no chains, so it has no traces.")
        return checks.traces(self.facts, ax)

    def quality(self, *, ax: Given = None) -> Figure:
        """Histograms of heterozygosity, and of missing calls if there are any."""
        _require(self.facts.quality, "These results have no survey of quality. `popstrata.resume` adds it.")
        return checks.quality(self.facts, ax)
