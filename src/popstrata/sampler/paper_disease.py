"""The paper's disease model: each population's set is the exact maximum of eq. 23 in every sweep."""

import math
from typing import NamedTuple

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.code_pool import POOL_BYTES
from popstrata.sampler.parts import Ancestry, DiseaseModel, named_signals
from popstrata.sampler.sets import SetSpace
from popstrata_kernels import observed_risks
from popstrata_kernels.arrays import I8, I32, I64, Array
from popstrata_kernels.ceilings import follow_members, hopeful_anchors, listed, note_scores
from popstrata_kernels.cell_counts import MOST_OF_A_LABEL, Sheet, lay_out
from popstrata_kernels.entropy import UNITS_PER_NAT, tabulate_costs
from popstrata_kernels.screen import LARGEST_SCREENED_SET, WIDEST_SCREENED_WINDOW, gain_ceilings
from popstrata_kernels.search import TABLE, Region, best_sets
from popstrata_kernels.signals import LOCI, SCOPE, SIZE

_SEARCH_COST = 30.0
_SHARE_WORTH_SCREENING = 0.05
_UNSCREENED = np.empty(0)


class _Winner(NamedTuple):
    score: int
    loci: list[int]
    cells: I32 | None  # None for the empty set, and for the set that the population already has


class _Search(NamedTuple):
    """Of one population of one chain, in one sweep."""

    chain: int
    k: int
    floor: int  # under the best score: that of the last winner, as it is now
    held: list[int]  # that winner's loci
    members: list[I64]  # its cases and its controls
    winners: list[_Winner]  # of some chunks, the best among them


class PaperDisease(DiseaseModel):
    """Everything here follows from the memberships, so a checkpoint needs none of it.

    One individual who joins or leaves a population changes any set's gain by less than ln N + 1. So each
    anchor locus keeps a ceiling on its sets' scores. Where many could now win, the screen lowers their
    ceilings, and only those that still could are searched again.
    """

    def __init__(
        self, data: Genotypes, ancestry: Ancestry, labels: I8, space: SetSpace, expected_sizes: list[float]
    ) -> None:
        super().__init__(ancestry)
        self._data, self._space, having = data, space, [labels == CASE, labels == CONTROL]
        self._label_masks = to_mask(np.array(having))
        outcomes = np.select(having, [observed_risks.CASE, observed_risks.CONTROL], observed_risks.NEITHER)
        self._outcomes, self._costs = outcomes.astype(np.int16), tabulate_costs(*having)
        log_priors = np.array([space.log_prior(size, 0) for size in expected_sizes])
        self._log_priors: I64 = np.rint((log_priors - log_priors[:, :1]) * UNITS_PER_NAT).astype(np.int64)
        self._largest_change = math.ceil((math.log(len(labels)) + 1.01) * UNITS_PER_NAT)

        groups = ancestry.log_sizes.shape
        self._searched = np.zeros((*groups, *self._label_masks.shape), np.uint64)
        self._ceilings, self._gains = np.full((*groups, data.n_loci), 2**61), np.zeros(groups)
        self._signals = np.full((*groups, LOCI + space.max_size), -1, np.int32)
        self._signals[..., SIZE], self._signals[..., SCOPE] = 0, np.arange(groups[1])
        self._cells = np.zeros(ancestry.weights.shape, np.int32)
        self.by_population = [self._searched, self._ceilings, self._gains, self._signals, self._cells]
        self._searches: list[_Search] = []
        self._unsearched = True
        self._screens = space.max_size <= LARGEST_SCREENED_SET and space.window <= WIDEST_SCREENED_WINDOW
        self._kept_forms: dict[int, tuple[Region, Sheet | None]] = {}
        self._spare_bytes = POOL_BYTES

    def _tabulate(self, chain: int, k: int) -> int:
        """Set the label chances from the population's set, and return its gain."""
        cells, populations = self._cells[chain, k], self.ancestry.populations[chain]
        return observed_risks.tabulate(
            cells, self._outcomes, populations, k, self._costs.n_log_n, self.label_chances[chain, k]
        )

    def begin(self) -> float:
        self._searches = []
        for chain, masks in enumerate(self.ancestry.masks):
            for k in range(len(masks)):
                searched, ceilings = self._searched[chain, k], self._ceilings[chain, k]
                moved = follow_members(masks[k], self._label_masks, searched, self._largest_change, ceilings)
                if moved or self._unsearched:
                    signal = self._signals[chain, k].tolist()
                    floor = max(0, self._tabulate(chain, k) + int(self._log_priors[k, signal[SIZE]]))
                    held, members = (
                        signal[LOCI : LOCI + signal[SIZE]],
                        [listed(searched[0]), listed(searched[1])],
                    )
                    self._searches.append(_Search(chain, k, floor, held, members, [_Winner(0, [], None)]))
        self._unsearched = False
        return _SEARCH_COST * len(self._searches) * bool(self._space.max_size)

    def _forms_of(self, block: Block) -> tuple[Region, Sheet | None]:
        if block.number in self._kept_forms:
            return self._kept_forms[block.number]
        region, sheet = self._space.region(block, self._data.n_individuals), None
        size = region.rows.nbytes + 2 * region.classes.bits.nbytes  # these are a view of a larger array
        if self._screens:
            sheet = lay_out(region.classes, block.stop - block.start, self._space.window)
            size += sheet.words.nbytes
        forms = region, sheet if sheet and sheet.screened.mean() > _SHARE_WORTH_SCREENING else None
        if size <= self._spare_bytes:
            self._kept_forms[block.number], self._spare_bytes = forms, self._spare_bytes - size
        return forms

    def visit(self, block: Block) -> None:
        forms = None
        for search in self._searches:
            ceilings = self._ceilings[search.chain, search.k, block.start : block.stop]
            anchors = hopeful_anchors(ceilings, search.floor, _UNSCREENED)
            if not anchors.size:
                continue
            region, sheet = forms = forms or self._forms_of(block)
            fits = max(map(len, search.members)) <= MOST_OF_A_LABEL
            if sheet and fits and anchors.size > _SHARE_WORTH_SCREENING * ceilings.size:
                priors = self._log_priors[search.k, 1:].tolist()
                floors = np.array([(search.floor - prior) / UNITS_PER_NAT for prior in priors])
                excess = gain_ceilings(
                    sheet, search.members[0], search.members[1], self._space.window, floors
                )
                anchors = hopeful_anchors(ceilings, search.floor, excess)
            if anchors.size:
                self._search(search, region, block.start, anchors, ceilings)

    def _search(self, search: _Search, region: Region, start: int, anchors: I64, ceilings: I64) -> None:
        """Note the best of these anchors' sets."""
        masks = self._searched[search.chain, search.k]
        gains, sets = best_sets(region, self._costs, masks[0], masks[1], anchors, self._space.max_size, 1)
        score, anchor, size = note_scores(gains, self._log_priors[search.k], anchors, ceilings)
        if score >= max(search.floor, search.winners[-1].score):
            places = sets[anchor, TABLE, size - 1, :size]
            loci, cells = [start + place for place in places.tolist()], None
            if loci != search.held:
                cells = observed_risks.number_cells(region.classes, places, self._data.n_individuals)
            search.winners.append(_Winner(score, loci, cells))

    def update(self, sweep: int) -> None:
        for chain, k, _, held, _, winners in self._searches:
            # Among equals: the first anchor, then the smallest set.
            score, loci, cells = min(winners, key=lambda winner: (-winner.score, winner.loci[:1]))
            self._gains[chain, k] = (score - self._log_priors[k, len(loci)]) / UNITS_PER_NAT
            if loci != held:
                signal = self._signals[chain, k]
                signal[SIZE], signal[LOCI:] = len(loci), loci + [-1] * (self._space.max_size - len(loci))
                self._cells[chain, k] = 0 if cells is None else cells
                self._tabulate(chain, k)

    def relabel(self, chain: int, order: I64) -> None:
        super().relabel(chain, order)
        self.label_chances[chain] = self.label_chances[chain, order]
        self._signals[chain, :, SCOPE] = np.arange(len(order))

    def observe(self) -> dict[str, Array]:
        return named_signals(self._signals, self._gains)
