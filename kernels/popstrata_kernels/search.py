"""The exhaustive search over sets of nearby loci (eq. 23).

A set's gain is n·H of the individuals called at all its loci, less the sum of n·H over its cells. So it
cannot gain from who is missing. The search is depth first. For the current prefix of a set it keeps, for
every cell, a vector of tallies with one lane for each class of the loci that may follow, and that scores
all the prefix's extensions at once. Only individuals with a minor allele at two loci of the prefix are
ever visited: all other cells follow by subtraction.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.arrays import I64, U32, U64, Array, Bool
from popstrata_kernels.bits import count_common, index, list_common, opaque
from popstrata_kernels.classes import Classes
from popstrata_kernels.entropy import Costs, cost
from popstrata_kernels.jit import allocating, inlined, kernel

TABLE, CARRIERS = 0, 1
"""How a set divides individuals: by every genotype, or by having a minor allele at all its loci."""
NO_SET = -(2**62)

_LANES = 32


class Region(NamedTuple):
    """Loci ready to be searched."""

    classes: Classes
    rows: U32  # [column // 32, individual], with two spare rows
    reach: I64  # [locus] one past the last locus that may come next in a set


class _Work(NamedTuple):
    """Depth d holds the cells of the first d loci. Cell 0 has no minor allele. Lane 0 is column origin[d]."""

    tallies: Array  # [depth, cell, lane]
    sizes: I64  # [depth, cell] each cell's own tally
    masks: U64  # [depth, cell, word]
    carrier: Bool  # [depth, cell]
    n_cells: I64  # [depth]
    origin: I64  # [depth]
    dropped: U64  # [depth, word] members with a missing call in the prefix
    any_dropped: Bool  # [depth]
    alone: Array  # [ring slot, class, lane] tallies of one locus's classes
    alone_locus: I64  # [ring slot]
    spare: Array  # [2, lane]
    lane_costs: I64  # [lane]
    members: U32
    prefix: I64  # [depth]


@inlined
def _tally(
    region: Region, costs: Costs, work: _Work, mask: U64, column: int, origin: int, width: int, out: Array
) -> None:
    """Tally the individuals of `mask` who are in `column`, over `width` columns from `origin`."""
    count = list_common(mask, region.classes.bits[index(column)], work.members)
    lane = 0
    while lane < width:
        row, shift = index((origin + lane) >> 5), np.uint64((origin + lane) & 31)
        sums, i = simd.zeros(out, _LANES), 0
        while i < count:
            n = work.members[index(i)]
            pair = np.uint64(region.rows[row, n]) | np.uint64(region.rows[row + index(1), n]) << np.uint64(32)
            sums = simd.add_where(sums, pair >> shift, costs.increment[n])
            i = opaque(i + 1)
        simd.store(out, lane, sums)
        lane = opaque(lane + _LANES)


@inlined
def _copy(target: Array, source: Array, offset: int, width: int) -> None:
    lane = 0
    while lane < width:
        simd.store(target, lane, simd.load(simd.zeros(target, _LANES), source, offset + lane))
        lane = opaque(lane + _LANES)


@inlined
def _subtract(target: Array, source: Array, width: int) -> None:
    zero, lane = simd.zeros(target, _LANES), 0
    while lane < width:
        simd.store(target, lane, simd.load(zero, target, lane) - simd.load(zero, source, lane))
        lane = opaque(lane + _LANES)


@inlined
def _width(region: Region, locus: int, steps: int) -> int:
    """The columns after `locus` that `steps` more loci can reach."""
    last = locus
    for _ in range(steps):
        last = region.reach[index(last)] - 1
    return int(region.classes.start[index(last + 1)] - region.classes.start[index(locus + 1)])


@inlined
def _descend(region: Region, costs: Costs, work: _Work, depth: int, locus: int, everyone: U64) -> None:
    """Split the cells at `depth` by `locus`, into the cells at depth + 1."""
    classes, max_size = region.classes, work.prefix.size
    first, origin = classes.start[index(locus)], classes.start[index(locus + 1)]
    n_columns = origin - first
    n_classes = n_columns - classes.has_missing[index(locus)]
    width = _width(region, locus, max_size - depth - 1)
    here, below = index(depth), index(depth + 1)
    parent, child = work.tallies[here], work.tallies[below]
    place, n_parents = first - work.origin[here], work.n_cells[here]
    need_masks = depth + 2 < max_size

    slot = index(locus) % index(work.alone_locus.size)
    if work.alone_locus[slot] != locus:
        work.alone_locus[slot] = locus
        full_width = _width(region, locus, max_size - 1)
        for j in range(1, n_columns):
            _tally(region, costs, work, everyone, first + j, origin, full_width, work.alone[slot, j])

    # Child u is what remains of parent u once its minor classes are taken out.
    for u in range(n_parents):
        _copy(child[u], parent[u], place + n_columns, width)
        work.sizes[below, u], work.carrier[below, u] = parent[u, index(place)], False
    n_cells = n_parents
    for j in range(1, n_columns):
        rest = work.spare[0]
        _copy(rest, work.alone[slot, j], 0, width)
        if work.any_dropped[here]:
            _tally(region, costs, work, work.dropped[here], first + j, origin, width, work.spare[1])
            _subtract(rest, work.spare[1], width)
        for u in range(n_parents - 1, -1, -1):
            size = parent[index(u), index(place + j)]
            if size == 0:
                continue
            cell = index(n_cells)
            if u:
                _tally(region, costs, work, work.masks[here, index(u)], first + j, origin, width, child[cell])
                _subtract(rest, child[cell], width)
            else:
                _copy(child[cell], rest, 0, width)
            _subtract(child[index(u)], child[cell], width)
            if j < n_classes:
                work.sizes[below, cell], work.carrier[below, cell] = size, work.carrier[here, index(u)]
                n_cells += 1
                for word in range(everyone.size if need_masks else 0):
                    work.masks[below, cell, word] = (
                        work.masks[here, index(u), word] & classes.bits[index(first + j), word]
                    )
    work.n_cells[below], work.origin[below] = n_cells, origin
    work.any_dropped[below] = work.any_dropped[here] or n_classes < n_columns
    if need_masks:
        for u in range(n_parents):
            for word in range(everyone.size):
                work.masks[below, u, word] = work.masks[here, u, word] & classes.bits[index(first), word]
        for word in range(everyone.size):
            missing = (
                classes.bits[index(origin - 1), word] & everyone[word]
                if n_classes < n_columns
                else np.uint64(0)
            )
            work.dropped[below, word] = work.dropped[here, word] | missing


@inlined
def _offer(work: _Work, depth: int, locus: int, gain: Any, gains: I64, sets: Array) -> None:
    if gain > gains[index(depth)]:
        gains[index(depth)] = gain
        for i in range(depth):
            sets[index(depth), i] = work.prefix[i]
        sets[index(depth), index(depth)] = locus


@inlined
def _sum_lane_costs(costs: Costs, work: _Work, here: Any, width: int) -> Any:
    """Make lane_costs the running total of all cells' costs over lanes, and return the tally of all cells."""
    tallies, lane_costs, table = work.tallies[here], work.lane_costs, costs.by_tally
    everyone, lane = 0, 0
    while lane < width:
        simd.store(lane_costs, lane, simd.zeros(lane_costs, _LANES))
        lane = opaque(lane + _LANES)
    for cell in range(work.n_cells[here]):
        size = work.sizes[here, cell]
        everyone += size
        if size >= table.size:
            for lane in range(width):
                lane_costs[lane] += cost(costs, tallies[cell, lane])
        elif table[index(size)]:  # all parts of a pure cell are pure
            lane = 0
            while lane < width:
                for i in range(8):
                    # Lanes past the width hold leftovers, which could point anywhere.
                    tally = min(index(tallies[cell, index(lane + i)]), index(size))
                    lane_costs[index(lane + i)] += table[tally]
                lane = opaque(lane + 8)
    running, lane = 0, 0
    while lane <= width:
        for i in range(8):
            running, lane_costs[index(lane + i)] = running + lane_costs[index(lane + i)], running
        lane = opaque(lane + 8)
    return everyone


@inlined
def _score(
    region: Region, costs: Costs, work: _Work, depth: int, begin: int, end: int, gains: I64, sets: Array
) -> None:
    """Score the prefix at `depth` extended by each locus from begin to end, and keep the best."""
    classes, here = region.classes, index(depth)
    tallies, origin, n_cells = work.tallies[here], work.origin[here], work.n_cells[here]
    everyone = _sum_lane_costs(costs, work, here, classes.start[index(end)] - origin)
    everyone_cost = cost(costs, everyone)
    best_gain, best_locus = NO_SET, 0
    for locus in range(begin, end):
        first, stop = classes.start[index(locus)] - origin, classes.start[index(locus + 1)] - origin
        called, called_cost = everyone, everyone_cost
        if classes.has_missing[index(locus)]:
            stop -= 1
            cell = 0
            while cell < n_cells:
                called -= tallies[index(cell), index(stop)]
                cell = opaque(cell + 1)
            called_cost = cost(costs, called)
        gain = called_cost - work.lane_costs[index(stop)] + work.lane_costs[index(first)]
        best_locus += (locus - best_locus) * (gain > best_gain)
        best_gain = max(gain, best_gain)
        if gains.shape[0] > CARRIERS:
            carriers, cell = 0, 0
            while cell < n_cells:
                # A cell's lanes for one locus add up to its size, so its carriers are what the others leave.
                missing = tallies[index(cell), index(stop)] * classes.has_missing[index(locus)]
                minor = work.sizes[here, index(cell)] - tallies[index(cell), index(first)] - missing
                carriers += minor * work.carrier[here, index(cell)]
                cell = opaque(cell + 1)
            gain = called_cost - cost(costs, carriers) - cost(costs, called - carriers)
            _offer(work, depth, locus, gain, gains[CARRIERS], sets[CARRIERS])
    _offer(work, depth, best_locus, best_gain, gains[TABLE], sets[TABLE])


@allocating
def _allocate(region: Region, costs: Costs, max_size: int, everyone: U64) -> _Work:
    start, n_words = region.classes.start, everyone.size
    most_columns, width, span = 1, 1, 1
    for locus in range(region.reach.size):
        most_columns = max(most_columns, start[locus + 1] - start[locus])
        width = max(width, _width(region, locus, max_size - 1))
        span = max(span, region.reach[locus] - locus)
    lanes = (most_columns + width) // _LANES * _LANES + 2 * _LANES
    # Each locus of the prefix can add at most one cell for each member.
    n_cells, n_members = 1, count_common(everyone, everyone)
    for _ in range(max_size - 1):
        n_cells = min(n_cells * most_columns, n_cells + n_members)
    ring, tally = span * max(max_size - 2, 0) + 1, costs.increment.dtype
    return _Work(
        np.zeros((max_size, n_cells + 1, lanes), tally),
        np.zeros((max_size, n_cells + 1), np.int64),
        np.empty((max_size, n_cells + 1, n_words), np.uint64),
        np.ones((max_size, n_cells + 1), np.bool_),
        np.ones(max_size, np.int64),
        np.zeros(max_size, np.int64),
        np.zeros((max_size, n_words), np.uint64),
        np.zeros(max_size, np.bool_),
        np.zeros((ring, most_columns, lanes), tally),
        np.full(ring, -1, np.int64),
        np.zeros((2, lanes), tally),
        np.zeros(lanes, np.int64),
        np.empty(64 * n_words + 2, np.uint32),
        np.zeros(max_size, np.int64),
    )


@inlined
def _search(
    region: Region,
    costs: Costs,
    work: _Work,
    everyone: U64,
    totals: Array,
    anchors: I64,
    gains: I64,
    sets: Array,
) -> None:
    start, max_size = region.classes.start, work.prefix.size
    for i in range(anchors.size):
        anchor = anchors[i]
        work.origin[0] = start[anchor]
        width = start[anchor + 1] - start[anchor] + _width(region, anchor, max_size - 1)
        _copy(work.tallies[0, 0], totals, start[anchor], width)
        depth, begin, end = 0, anchor, anchor + 1
        while True:
            _score(region, costs, work, depth, begin, end, gains[i], sets[i])
            # Go down if there is room, else along, else up.
            locus = begin if depth + 1 < max_size else end
            while depth > 0 and locus >= region.reach[index(work.prefix[index(depth - 1)])]:
                depth -= 1
                locus = work.prefix[index(depth)] + 1
            if depth == 0 and locus > anchor:
                break
            work.prefix[index(depth)] = locus
            _descend(region, costs, work, depth, locus, everyone)
            depth, begin, end = depth + 1, locus + 1, region.reach[index(locus)]


@kernel
def best_sets(
    region: Region, costs: Costs, cases: U64, controls: U64, anchors: I64, max_size: int, n_patterns: int
) -> tuple[I64, Array]:
    """For each anchor, pattern and size, the best of the sets that begin at that anchor.

    cases and controls are the masks of one population. Returns gains[anchor, pattern, size - 1], NO_SET
    where there is none, and sets[anchor, pattern, size - 1, place]. Among equals the first set wins.
    """
    bits, everyone = region.classes.bits, cases.copy()
    for word in range(everyone.size):
        everyone[word] |= controls[word]
    work = _allocate(region, costs, max_size, everyone)
    totals, start = np.full(bits.shape[0] + _LANES, -1, costs.increment.dtype), region.classes.start
    for anchor in anchors:
        for column in range(start[anchor], start[anchor + 1] + _width(region, anchor, max_size - 1)):
            if totals[column] < 0:
                own = bits[column]
                totals[column] = count_common(own, cases) * costs.stride + count_common(own, controls)
    work.sizes[0, 0] = count_common(cases, cases) * costs.stride + count_common(controls, controls)
    for word in range(everyone.size):
        work.masks[0, 0, word] = everyone[word]
    gains = np.full((anchors.size, n_patterns, max_size), NO_SET, np.int64)
    sets = np.full((anchors.size, n_patterns, max_size, max_size), -1, np.int32)
    _search(region, costs, work, everyone, totals, anchors, gains, sets)
    return gains, sets
