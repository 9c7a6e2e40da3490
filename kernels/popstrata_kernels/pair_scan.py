"""Tests every anchor against every later partner: count, screen, and fit the few that pass."""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import pair_algebra, pair_fit, pair_screen, simd
from popstrata_kernels.arrays import F32, F64, I64, U32
from popstrata_kernels.bits import index, lowest_bit, opaque, wide
from popstrata_kernels.entropy import UNITS_PER_NAT, Costs, cost
from popstrata_kernels.jit import inlined, kernel, subroutine
from popstrata_kernels.pair_counts import (
    COLUMNS,
    LANES,
    PANEL,
    STRATUM_COUNTS,
    Anchors,
    Partners,
    read_odds,
    read_table,
    tally_population,
)
from popstrata_kernels.pair_fit import ANCHOR, CELLS, DF, PARTNER, SCALE, STATISTIC, TEST, Cells

SCORE_MARGIN = 1.25
"""The overall test is fitted where its score statistic is within this factor of the critical value."""


class Tests(NamedTuple):
    sizes: F32  # [stratum]
    critical: F64  # [degrees of freedom] the least statistic that is a hit
    costs: Costs


class _Work(NamedTuple):
    counts: U32
    dirty: I64
    ceilings: F32  # [test, partner]
    lost: F32  # [test, partner] degrees of freedom that the test may lack
    tables: F32  # [2, lane] through which one lane is read
    cells: Cells


@inlined
def _tables(
    anchors: Anchors,
    anchor: int,
    partners: Partners,
    panel: int,
    tests: Tests,
    work: _Work,
    k: int,
    lane: int,
) -> tuple[Any, Any]:
    """Population k's cases and controls."""
    return (
        read_table(
            anchors, anchor, partners, panel, work.counts, 2 * k + 1, lane, tests.sizes[index(2 * k + 1)]
        ),
        read_table(anchors, anchor, partners, panel, work.counts, 2 * k, lane, tests.sizes[index(2 * k)]),
    )


@inlined
def _limit(tests: Tests, lost: Any) -> Any:
    """Critical values are concave in the degrees of freedom, so this line runs below them."""
    return tests.critical[4] - lost * ((tests.critical[4] - tests.critical[1]) * (1 / 3))


@subroutine
def _set_ceilings(
    anchors: Anchors, anchor: int, partners: Partners, panel: int, tests: Tests, work: _Work
) -> None:
    n_populations, zero = tests.sizes.size // 2, simd.zeros(work.ceilings, LANES)
    for k in range(n_populations):
        tally_population(anchors, anchor, partners, panel, k, work.counts, work.dirty)
        lane = 0
        while lane < PANEL:
            cases, controls = _tables(anchors, anchor, partners, panel, tests, work, k, lane)
            ceiling = pair_screen.ceiling(
                cases, controls, read_odds(anchors, anchor, partners, panel, k, lane)
            )
            lost = pair_screen.freedom_lost(cases, controls, zero + 1.0)
            simd.store(work.ceilings, PANEL * k + lane, ceiling)
            simd.store(work.lost, PANEL * k + lane, lost)
            overall = PANEL * n_populations + lane
            if k:
                ceiling = ceiling + simd.load(zero, work.ceilings, overall)
                lost = simd.minimum(lost, simd.load(zero, work.lost, overall))
            simd.store(work.ceilings, overall, ceiling)
            simd.store(work.lost, overall, lost)
            lane += LANES


@subroutine
def _pass_score(
    anchors: Anchors, anchor: int, partners: Partners, panel: int, tests: Tests, work: _Work, lane: int
) -> Any:
    """The lanes whose overall score statistic comes near the critical value."""
    ridge = 1e-4
    for size in tests.sizes:
        ridge += 3e-7 * size  # above the rounding of float32
    system = pair_algebra.no_system(simd.zeros(work.ceilings, LANES))
    for k in range(tests.sizes.size // 2):
        cases, controls = _tables(anchors, anchor, partners, panel, tests, work, k, lane)
        odds = read_odds(anchors, anchor, partners, panel, k, lane)
        system = pair_screen.add_to_score(system, cases, controls, odds, ridge)
    limit = _limit(tests, 4.0 - pair_algebra.rank(system, ridge, 20 * ridge))
    return simd.not_below(pair_algebra.score(system, ridge) * SCORE_MARGIN + 0.1, limit)


@subroutine
def _fill_cells(
    anchors: Anchors,
    anchor: int,
    partners: Partners,
    panel: int,
    tests: Tests,
    work: _Work,
    k: int,
    place: int,
) -> None:
    cases, controls = _tables(anchors, anchor, partners, panel, tests, work, k, place - place % LANES)
    cells, tables = work.cells, work.tables
    for i in range(3):
        for j in range(3):
            simd.store(tables, 0, cases[i][j])
            simd.store(tables, LANES, controls[i][j])
            cell = CELLS * k + 3 * i + j
            cells.cases[cell] = tables[0, place % LANES]
            cells.size[cell] = cells.members[cell] = tables[0, place % LANES] + tables[1, place % LANES]


@subroutine
def _is_hit(cells: Cells, first: int, last: int, tests: Tests, ceiling: float, hit: F64) -> bool:
    df = pair_fit.degrees_of_freedom(cells, first, last)
    if ceiling < tests.critical[df] or not df:
        return False
    without = pair_fit.fit_main_effects(cells, first, last)
    hit[DF], hit[SCALE] = df, pair_fit.bartlett_factor(cells, first, last, df)
    if last - first > 1:
        best = pair_fit.maximise(cells, first, last, np.bool_(True))
    else:
        # With its interaction, one population's model is the set search's table of free risks.
        best = 0.0
        for cell in range(CELLS * first, CELLS * last):
            tally = int(cells.cases[cell]) * (tests.costs.stride - 1) + int(cells.size[cell])
            best -= cost(tests.costs, tally) / UNITS_PER_NAT
    hit[STATISTIC] = max(2 * (best - without), 0.0)
    return bool(hit[STATISTIC] >= tests.critical[df] * hit[SCALE])


@subroutine
def _scan(anchors: Anchors, partners: Partners, lead: int, tests: Tests, work: _Work, hits: F64) -> int:
    n_populations, zero, n_hits = tests.sizes.size // 2, simd.zeros(work.ceilings, LANES), 0
    for panel in range(partners.rows.shape[0]):
        end = min(partners.n_loci - PANEL * panel, PANEL)
        for anchor in range(min(anchors.totals.shape[0], PANEL * panel + end - 1 - lead)):
            _set_ceilings(anchors, anchor, partners, panel, tests, work)
            begin = max(lead + anchor + 1 - PANEL * panel, 0)
            for test in range(n_populations + (n_populations > 1)):
                first, last = pair_fit.populations_of(test, n_populations)
                for lane in range(begin - begin % LANES, end, LANES):
                    at = PANEL * test + lane
                    limit = _limit(tests, simd.load(zero, work.lost, at))
                    passed = simd.not_below(simd.load(zero, work.ceilings, at), limit)
                    if passed and test == n_populations:
                        passed &= _pass_score(anchors, anchor, partners, panel, tests, work, lane)
                    while passed:
                        place = opaque(lane + lowest_bit(passed))
                        passed &= passed - np.uint64(1)
                        if not begin <= place < end:
                            continue
                        for k in range(first, last):
                            _fill_cells(anchors, anchor, partners, panel, tests, work, k, place)
                        hit = hits[n_hits]
                        hit[TEST], hit[ANCHOR], hit[PARTNER] = test, anchor, PANEL * panel + place
                        n_hits += _is_hit(work.cells, first, last, tests, work.ceilings[test, place], hit)
    return n_hits


@kernel
def scan_pairs(anchors: Anchors, partners: Partners, lead: int, tests: Tests, hits: F64) -> int:
    """Write hits[hit, field], which has room for every test, and return their number.

    Anchor a is the same locus as partner a + `lead`, and is tested against the partners after that.
    """
    n_strata = tests.sizes.size
    work = _Work(
        np.zeros(n_strata * STRATUM_COUNTS, np.uint32),
        np.zeros(n_strata * COLUMNS * COLUMNS, np.int64),
        np.zeros((n_strata // 2 + 1, PANEL), np.float32),
        np.zeros((n_strata // 2 + 1, PANEL), np.float32),
        np.zeros((2, LANES), np.float32),
        pair_fit.empty_cells(n_strata // 2, wide(0)),
    )
    return _scan(anchors, partners, lead, tests, work, hits)
