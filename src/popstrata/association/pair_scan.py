"""The scan of all pairs of loci by their counts, one square tile of pairs at a time."""

import math
from collections.abc import Callable

import numpy as np

from popstrata.association.pair_hits import HIT, Shortlist, critical_values, from_fields
from popstrata.chunks import to_mask
from popstrata.genotypes import CASE, CONTROL
from popstrata_kernels.arrays import F32, F64, I8, I64, U64
from popstrata_kernels.bits import by_individual
from popstrata_kernels.classes import classify
from popstrata_kernels.entropy import tabulate_costs
from popstrata_kernels.pair_counts import (
    COLUMNS,
    LANES,
    PANEL,
    UNCALLED,
    Partners,
    column_totals,
    list_anchors,
    pool_classes,
)
from popstrata_kernels.pair_fit import ANCHOR, FIELDS
from popstrata_kernels.pair_retest import retest_pairs
from popstrata_kernels.pair_scan import Tests, scan_pairs
from popstrata_kernels.planes import Planes

_GENOTYPES_A_SIDE, _SIDES_WANTED, _LONGEST_SIDE = 2**26, 12, 4096
_MOST_ANCHORS, _TESTS_AT_ONCE, _GENOTYPES_AT_ONCE = 128, 2**19, 2**21
_HITS_AT_ONCE, _CACHE_LINE = 4096, 64
_SMOOTHING = 0.05  # keeps odds finite, and any value leaves the screen valid


class Strata:
    """The cases and controls of each population that has both."""

    def __init__(self, labels: I8, population: I64) -> None:
        cases, controls = labels == CASE, labels == CONTROL
        self.n_individuals = len(labels)
        self.populations: I64 = np.intersect1d(population[cases], population[controls])
        members = population == self.populations[:, None]
        chosen = np.stack([members & controls, members & cases], axis=1).reshape(-1, len(labels))
        self.masks: U64 = to_mask(chosen)
        self.sizes: I64 = chosen.sum(axis=1)
        self.n_tests = len(self.populations) + (len(self.populations) > 1)
        self._everyone = np.bitwise_or.reduce(self.masks)

    def columns(self, planes: Planes) -> U64:
        """[locus, column, word], of those who are tested."""
        return pool_classes(classify(planes, self.n_individuals), planes.ploidy, self._everyone)

    def odds(self, totals: F32) -> tuple[F32, F32]:
        """The odds of a case [locus, population, class], and their ratios to the population's own."""
        sizes = self.sizes.astype(np.float32)[:, None]
        implied = sizes - totals[..., :1] - totals[..., 1:2] - totals[..., 2:]
        counts = np.concatenate([implied, totals[..., :UNCALLED]], axis=2) + _SMOOTHING
        odds = np.divide(counts[:, 1::2], counts[:, ::2], dtype=np.float32)
        return odds, odds * (sizes[::2] / sizes[1::2])


class PairScan:
    """Tiles depend on the data alone, and may be scanned in any order and on any thread.

    With `odds`, one an individual, the pairs that pass on their counts are tested again given those.
    """

    def __init__(
        self,
        read: Callable[[int, int], Planes],
        n_loci: int,
        strata: Strata,
        max_p: float,
        room: int,
        odds: F64 | None = None,
    ) -> None:
        self._read, self.n_loci, self._strata, self._room, self._odds = read, n_loci, strata, room, odds
        side = min(_GENOTYPES_A_SIDE // strata.n_individuals, n_loci // _SIDES_WANTED, _LONGEST_SIDE)
        self.side = PANEL * max(1, -(-side // PANEL))
        self.n_tiles = math.comb(-(-n_loci // self.side) + 1, 2)
        most = _TESTS_AT_ONCE // (self.side * strata.n_tests), _GENOTYPES_AT_ONCE // strata.n_individuals
        self._batch = max(1, min(_MOST_ANCHORS, *most))
        is_case = np.repeat(np.arange(len(strata.sizes)) % 2 == 1, strata.sizes)
        self._tests = Tests(
            strata.sizes.astype(np.float32), critical_values(max_p), tabulate_costs(is_case, ~is_case)
        )

    def spans(self, tile: int) -> tuple[range, range]:
        """A tile's first and second loci."""
        later = (math.isqrt(8 * tile + 1) - 1) // 2
        first, second = (self.side * number for number in (tile - math.comb(later + 1, 2), later))
        return range(first, min(first + self.side, self.n_loci)), range(
            second, min(second + self.side, self.n_loci)
        )

    def n_pairs(self, tile: int) -> int:
        firsts, seconds = self.spans(tile)
        return math.comb(len(firsts), 2) if firsts == seconds else len(firsts) * len(seconds)

    def thread_bytes(self, planes_a_locus: float) -> int:
        """The most that scanning one tile holds."""
        n, n_tests = self._strata.n_individuals + 64, self._strata.n_tests
        bits = self.side * (n // 8) * (3 * COLUMNS + 3 * planes_a_locus + 2)
        at_once = self._batch * self.side * n_tests + _HITS_AT_ONCE
        hits = at_once * 8 * FIELDS + (at_once + 4 * self._room) * HIT.itemsize
        return int(bits + hits + 8 * (self._batch + 3) * n + 128 * self.side * n_tests)

    def _partners(self, columns: U64) -> Partners:
        (n_loci, _, n_words), totals = columns.shape, column_totals(columns, self._strata.masks)
        n_panels, n_rows = -(-n_loci // PANEL), 64 * n_words + 1
        # The last panel is filled up with copies of the last locus.
        loci = np.minimum(np.arange(n_panels * PANEL), n_loci - 1).reshape(n_panels, PANEL)
        used = totals[loci].any(axis=(1, 2))
        shape = (n_panels, n_rows, COLUMNS if used[:, UNCALLED].any() else UNCALLED, LANES)
        # Aligned, so that no load straddles two lines of the cache.
        room = np.zeros(math.prod(shape) + _CACHE_LINE // 4, np.uint32)
        rows = room[-room.ctypes.data % _CACHE_LINE // 4 :][: math.prod(shape)].reshape(shape)
        for panel, column in np.argwhere(used):
            planes = COLUMNS * loci[panel].reshape(-1, LANES).T.ravel() + column
            rows[panel, :-1, column] = by_individual(columns.reshape(-1, n_words), planes, 0).T
        totals, odds = (
            part[loci].transpose(0, 2, 3, 1).copy() for part in (totals, self._strata.odds(totals)[0])
        )
        return Partners(rows, totals, odds, used.astype(np.int64), n_loci)

    def scan(self, tile: int) -> Shortlist:
        (firsts, seconds), strata = self.spans(tile), self._strata
        later = strata.columns(self._read(seconds.start, seconds.stop))
        columns = later if firsts == seconds else strata.columns(self._read(firsts.start, firsts.stop))
        partners = self._partners(later)
        totals, shortlist = column_totals(columns, strata.masks), Shortlist(self._room)
        ratios, row_length = strata.odds(totals)[1], partners.rows[0, 0].size
        batch_room = self._batch * len(seconds) * strata.n_tests
        found, count = np.empty((batch_room + _HITS_AT_ONCE, FIELDS)), 0
        for start in range(0, len(firsts), self._batch):
            some = slice(start, start + self._batch)
            anchors = list_anchors(columns[some], strata.masks, totals[some], ratios[some], row_length)
            new = scan_pairs(anchors, partners, firsts[start] - seconds.start, self._tests, found[count:])
            found[count : count + new, ANCHOR] += start
            count += new
            if count >= _HITS_AT_ONCE or some.stop >= len(firsts):
                if self._odds is not None:
                    retest_pairs(columns, later, strata.masks, self._odds, found[:count], np.empty((0, 0)))
                shortlist.add(from_fields(found[:count], firsts.start, seconds.start))
                count = 0
        return shortlist
