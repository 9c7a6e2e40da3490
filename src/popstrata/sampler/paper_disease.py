"""The paper's disease model: each population's set is the exact maximum of eq. 23 in every sweep."""

import math

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.code_pool import POOL_BYTES
from popstrata.sampler.parts import Ancestry, DiseaseModel
from popstrata.sampler.sets import SetSpace, cells_of, codes_of
from popstrata_kernels.arrays import I8, I64, Array
from popstrata_kernels.cell_counts import MOST_OF_A_LABEL, Sheet, lay_out
from popstrata_kernels.entropy import UNITS_PER_NAT, tabulate_costs
from popstrata_kernels.screen import LARGEST_SCREENED_SET, WIDEST_SCREENED_WINDOW, gain_ceilings
from popstrata_kernels.search import TABLE, Region, best_sets
from popstrata_kernels.signals import LOCI, SCOPE, SIZE

_SEARCH_COST = 100.0
_SHARE_WORTH_SCREENING = 0.1


class PaperDisease(DiseaseModel):
    """Everything here follows from the memberships, so a checkpoint needs none of it.

    One individual who joins or leaves a population changes any set's gain by less than ln N + 1. So each
    anchor locus keeps a ceiling on its sets' scores, and only those that could now win are searched again.
    """

    def __init__(
        self, data: Genotypes, ancestry: Ancestry, labels: I8, space: SetSpace, expected_sizes: list[float]
    ) -> None:
        super().__init__(ancestry)
        self._data, self._space, self._is_case, self._is_control = (
            data,
            space,
            labels == CASE,
            labels == CONTROL,
        )
        self._label_masks = to_mask(np.array([self._is_case, self._is_control]))
        self._labelled = to_mask(self._is_case | self._is_control)
        self._cases, self._controls = np.flatnonzero(self._is_case), np.flatnonzero(self._is_control)
        # Each individual's column in a cell's table of P(own label).
        self._outcomes = np.select([self._is_case, self._is_control], [0, 1], 2)
        self._costs = tabulate_costs(self._is_case, self._is_control)
        log_priors = np.array([space.log_prior(size, 0) for size in expected_sizes])
        self._log_priors: I64 = np.rint((log_priors - log_priors[:, :1]) * UNITS_PER_NAT).astype(np.int64)
        self._largest_change = math.ceil((math.log(len(labels)) + 1.01) * UNITS_PER_NAT)

        groups = ancestry.log_sizes.shape
        self._searched = ~ancestry.masks & self._labelled
        self._ceilings = np.full((*groups, data.n_loci), 2**61)
        self._scores, self._gains = np.zeros(groups, np.int64), np.zeros(groups)
        self._signals = np.full((*groups, LOCI + space.max_size), -1, np.int32)
        self._signals[..., SIZE] = 0
        self._cells = np.zeros(ancestry.weights.shape, np.int32)
        self._winners: dict[tuple[int, int], list[tuple[int, list[int]]]] = {}
        self._members: dict[tuple[int, int], list[I64]] = {}  # the cases and the controls, during a sweep
        self._kept_forms: dict[int, tuple[Region, Sheet | None]] = {}
        self._spare_bytes = POOL_BYTES
        self.by_population = [
            self._searched,
            self._ceilings,
            self._scores,
            self._gains,
            self._signals,
            self._cells,
        ]
        self._unsearched = True
        self._screens = space.max_size <= LARGEST_SCREENED_SET and space.window <= WIDEST_SCREENED_WINDOW

    def begin(self) -> float:
        labelled = self.ancestry.masks & self._labelled
        moves = np.bitwise_count(labelled ^ self._searched).sum(axis=2, dtype=np.int64) + self._unsearched
        self._searched[:], self._unsearched = labelled, False
        self._winners = {(chain, k): [(0, [])] for chain, k in np.argwhere(moves).tolist()}
        for group in self._winners:
            inside = self.ancestry.populations[group[0]] == group[1]
            self._members[group] = [own[inside[own]] for own in (self._cases, self._controls)]
            self._ceilings[group] += moves[group] * self._largest_change
            # Until the update, a score is a floor under the best one: that of the last winner, as it is now.
            self._scores[group] = max(
                0, self._gain_now(*group) + self._log_priors[group[1], self._signals[group][SIZE]]
            )
        return _SEARCH_COST * len(self._winners) * bool(self._space.max_size)

    def _forms_of(self, block: Block) -> tuple[Region, Sheet | None]:
        if block.number in self._kept_forms:
            return self._kept_forms[block.number]
        region, sheet = self._space.region(block, self._data.n_individuals), None
        size = region.rows.nbytes + region.classes.bits.nbytes
        if self._screens:
            sheet = lay_out(region.classes, block.stop - block.start, self._space.window)
            size += sheet.words.nbytes
        forms = region, sheet if sheet and sheet.screened.mean() > _SHARE_WORTH_SCREENING else None
        if size <= self._spare_bytes:
            self._kept_forms[block.number], self._spare_bytes = forms, self._spare_bytes - size
        return forms

    def _screen(self, sheet: Sheet, chain: int, k: int, ceilings: I64) -> None:
        cases, controls = self._members[chain, k]
        if max(len(cases), len(controls)) <= MOST_OF_A_LABEL:
            score = self._scores[chain, k]
            floors = (score - self._log_priors[k, 1:]) / UNITS_PER_NAT
            excess = gain_ceilings(sheet, cases, controls, self._space.window, floors)
            np.minimum(ceilings, score + excess * UNITS_PER_NAT, out=ceilings, casting="unsafe")

    def visit(self, block: Block) -> None:
        forms = None
        for (chain, k), winners in self._winners.items():
            ceilings = self._ceilings[chain, k, block.start : block.stop]
            anchors = (ceilings >= self._scores[chain, k]).nonzero()[0]
            if not anchors.size:
                continue
            region, sheet = forms = forms or self._forms_of(block)
            if sheet and anchors.size > _SHARE_WORTH_SCREENING * ceilings.size:
                self._screen(sheet, chain, k, ceilings)
                anchors = (ceilings >= self._scores[chain, k]).nonzero()[0]
                if not anchors.size:
                    continue
            cases, controls = self._searched[chain, k] & self._label_masks
            gains, sets = best_sets(region, self._costs, cases, controls, anchors, self._space.max_size, 1)
            scores = gains[:, TABLE] + self._log_priors[k, 1:]
            ceilings[anchors] = scores.max(axis=1)
            anchor, last = divmod(int(scores.argmax()), self._space.max_size)
            winners.append(
                (int(scores[anchor, last]), (block.start + sets[anchor, TABLE, last, : last + 1]).tolist())
            )

    def update(self, sweep: int) -> None:
        for (chain, k), winners in self._winners.items():
            # Among equals: the first anchor, then the smallest set.
            score, loci = min(winners, key=lambda winner: (-winner[0], winner[1][:1]))
            self._scores[chain, k] = score
            self._gains[chain, k] = (score - self._log_priors[k, len(loci)]) / UNITS_PER_NAT
            signal = self._signals[chain, k]
            if signal[LOCI : LOCI + signal[SIZE]].tolist() != loci:
                signal[SIZE], signal[LOCI:] = len(loci), loci + [-1] * (self._space.max_size - len(loci))
                cells, members = cells_of(codes_of(self._data, loci))
                self._cells[chain, k] = np.where(cells < len(members), cells + 1, 0) if loci else 0
            self._set_label_chances(chain, k)

    def _table(self, chain: int, k: int) -> tuple[I64, I64]:
        """The cases and controls in each cell of the population's set. Cell 0 has those with no genotype."""
        cells = self._cells[chain, k]
        n_cells = int(cells.max()) + 1
        cases, controls = (np.bincount(cells[own], minlength=n_cells) for own in self._members[chain, k])
        return cases, controls

    def _gain_now(self, chain: int, k: int) -> int:
        cases, controls = self._table(chain, k)
        cases[0], controls[0] = cases[1:].sum(), controls[1:].sum()
        n_log_n = self._costs.n_log_n
        costs = n_log_n[cases + controls] - n_log_n[cases] - n_log_n[controls]
        return int(costs[0] - costs[1:].sum())

    def _set_label_chances(self, chain: int, k: int) -> None:
        """Eq. 20, with one imaginary member in each cell so that no risk is 0 or 1."""
        cases, controls = self._table(chain, k)
        n_cases, n_controls = map(len, self._members[chain, k])
        overall = (n_cases + 0.5) / (n_cases + n_controls + 1)
        risks = (cases + overall) / (cases + controls + 1)
        risks[0] = overall
        chances = np.ones((len(risks), 3), np.float32)
        chances[:, 0], chances[:, 1] = risks, 1 - risks
        chances.take(3 * self._cells[chain, k] + self._outcomes, out=self.label_chances[chain, k])

    def relabel(self, chain: int, order: I64) -> None:
        super().relabel(chain, order)
        self.label_chances[chain] = self.label_chances[chain, order]

    def observe(self) -> dict[str, Array]:
        self._signals[..., SCOPE] = np.arange(self._signals.shape[1])
        present = self._signals[..., SIZE] > 0
        return {
            "signals": present.sum(axis=1),
            "signal_rows": self._signals[present],
            "signal_gains": self._gains[present],
        }
