"""The test of a pair again, with each individual's own odds from a model of covariates and relatives."""

import numpy as np

from popstrata_kernels import pair_fit
from popstrata_kernels.arrays import F64, U32, U64
from popstrata_kernels.bits import list_common, wide
from popstrata_kernels.jit import kernel, subroutine
from popstrata_kernels.pair_counts import UNCALLED
from popstrata_kernels.pair_fit import ANCHOR, CELLS, DF, PARTNER, SCALE, STATISTIC, TEST, Cells


@subroutine
def _write_class(columns: U64, number: int, mask: U64) -> None:
    for word in range(mask.size):
        implied = ~(columns[0, word] | columns[1, word] | columns[UNCALLED, word])
        mask[word] = columns[number - 1, word] if number else implied


@subroutine
def _sort_into_cells(
    anchor: U64, partner: U64, strata: U64, first: int, last: int, masks: U64, members: U32, cells: Cells
) -> None:
    """List the individuals of populations first to last by cell, as the cells' groups."""
    both, second, end = masks[0], masks[1], 0
    cells.start[CELLS * first] = 0
    for cell in range(CELLS * first, CELLS * last):
        _write_class(anchor, cell // 3 % 3, both)
        _write_class(partner, cell % 3, second)
        for word in range(both.size):
            both[word] &= second[word]
        controls = list_common(both, strata[2 * (cell // CELLS)], members[end:])
        cases = list_common(both, strata[2 * (cell // CELLS) + 1], members[end + controls :])
        end += controls + cases
        cells.start[cell + 1], cells.size[cell], cells.cases[cell] = end, controls + cases, cases


@subroutine
def _write_contrast(cells: Cells, first: int, last: int, members: U32, contrast: F64) -> None:
    """The direction in which the interaction pulls, made orthogonal to main effects under the given odds."""
    for cell in range(CELLS * first, CELLS * last):
        cells.weight[cell] = 0.0
        for group in range(cells.start[cell], cells.start[cell + 1]):
            cells.weight[cell] += cells.odds[group] / (1 + cells.odds[group]) ** 2
    pair_fit.find_step(cells, first, last, np.bool_(True))
    for cell in range(CELLS * first, CELLS * last):
        for group in range(cells.start[cell], cells.start[cell + 1]):
            contrast[members[group]] = cells.step[cell]


@kernel
def retest_pairs(anchors: U64, partners: U64, strata: U64, odds: F64, hits: F64, contrasts: F64) -> None:
    """Replace the statistic and scale of each hit, and fill contrasts[hit, individual] if it has rows.

    anchors and partners are [locus, column, word], and odds has one entry an individual.
    """
    n_populations = strata.shape[0] // 2
    cells = pair_fit.empty_cells(n_populations, wide(odds.size))
    masks, members = np.empty((2, strata.shape[1]), np.uint64), np.empty(odds.size + 2, np.uint32)
    for number in range(hits.shape[0]):
        hit = hits[number]
        first, last = pair_fit.populations_of(int(hit[TEST]), n_populations)
        anchor, partner = anchors[int(hit[ANCHOR])], partners[int(hit[PARTNER])]
        _sort_into_cells(anchor, partner, strata, first, last, masks, members, cells)
        for group in range(cells.start[CELLS * last]):
            cells.odds[group] = odds[members[group]]
        without = pair_fit.fit_main_effects(cells, first, last)
        hit[SCALE] = pair_fit.bartlett_factor(cells, first, last, int(hit[DF]))
        if contrasts.shape[0]:
            _write_contrast(cells, first, last, members, contrasts[number])
        hit[STATISTIC] = max(2 * (pair_fit.maximise(cells, first, last, np.bool_(True)) - without), 0.0)
