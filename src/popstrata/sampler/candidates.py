"""Scans that find promising signals for the default method to propose."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.genotypes import CASE, CONTROL
from popstrata.sampler.sets import SetSpace
from popstrata_kernels import signals
from popstrata_kernels.arrays import F64, I8, I32, Array, Bool
from popstrata_kernels.entropy import UNITS_PER_NAT, tabulate_costs
from popstrata_kernels.search import CARRIERS, NO_SET, TABLE, best_sets

LARGEST_SCANNED_SET = 3
"""Larger sets are reached by adding loci to these."""
PER_SCAN = 48
_SHORTLIST, _PER_LIST, _TIMES_A_LOCUS = 256, 16, 3
_MOST_EXCESS, _TEMPERING = 6.0, 0.7


class Found(NamedTuple):
    signals: I32  # [candidate, field]
    weights: F64  # [candidate], 0 in unused rows


def _likeliest_kind(pattern: int, size: int) -> int:
    wanted = signals.CARRIER if pattern == CARRIERS else signals.GENERAL if size > 1 else signals.ADDITIVE
    return int(np.argmax(signals.KIND_WEIGHT[min(size, 2) - 1] * (wanted == signals.KIND_PATTERN)))


def scan(data: Genotypes, space: SetSpace, labels: I8, groups: list[Bool]) -> list[Found]:
    """Search every group of individuals in one pass over the chunks."""
    costs = tabulate_costs(labels == CASE, labels == CONTROL)
    masks = [(to_mask(group & (labels == CASE)), to_mask(group & (labels == CONTROL))) for group in groups]
    max_size = min(space.max_size, LARGEST_SCANNED_SET)
    shortlists: list[dict[int, tuple[Array, Array]]] = [{} for _ in groups]

    def visit(block: Block, _: int) -> None:
        region, anchors = space.region(block, data.n_individuals), np.arange(block.stop - block.start)
        for shortlist, (cases, controls) in zip(shortlists, masks, strict=True):
            gains, sets = best_sets(region, costs, cases, controls, anchors, max_size, 2)
            shortlist[block.number] = _best(
                gains, sets + block.start, 2 * _SHORTLIST * len(anchors) // data.n_loci + _PER_LIST
            )

    data.each_chunk(visit, cost=200 * len(groups))
    results = []
    for shortlist in shortlists:
        gains, sets = (
            np.concatenate(part) for part in zip(*(shortlist[i] for i in sorted(shortlist)), strict=True)
        )
        results.append(_choose(*_best(gains, sets, _SHORTLIST), signals.LOCI + space.max_size))
    return results


def _best(gains: Array, sets: Array, count: int) -> tuple[Array, Array]:
    """The best anchors of each pattern and size."""
    order = np.argsort(-gains, axis=0, kind="stable")[:count]
    return np.take_along_axis(gains, order, axis=0), np.take_along_axis(sets, order[..., None], axis=0)


def _choose(gains: Array, sets: Array, n_fields: int) -> Found:
    """Weigh sets by how far they stand out in their own list, which needs no model of the noise."""
    rows, weights = [], []
    for pattern in (TABLE, CARRIERS):
        for size in range(1, gains.shape[2] + 1):
            uses: Counter[int] = Counter()
            kept: list[float] = []
            for gain, loci in zip(
                gains[:, pattern, size - 1].tolist(), sets[:, pattern, size - 1, :size].tolist(), strict=True
            ):
                # One strong locus would otherwise fill the list with its neighbours.
                if (
                    gain > NO_SET
                    and len(kept) < _PER_LIST
                    and all(uses[locus] < _TIMES_A_LOCUS for locus in loci)
                ):
                    uses.update(loci)
                    kept.append(gain / UNITS_PER_NAT)
                    rows.append(
                        [
                            size,
                            0,
                            _likeliest_kind(pattern, size),
                            *loci,
                            *[-1] * (n_fields - signals.LOCI - size),
                        ]
                    )
            weights += [np.exp(_TEMPERING * min(gain - kept[-1], _MOST_EXCESS)) for gain in kept]
    order = np.argsort(-np.array(weights), kind="stable")[:PER_SCAN]
    padded = np.resize(order, PER_SCAN)
    return Found(
        np.array(rows, np.int32)[padded], np.array(weights)[padded] * (np.arange(PER_SCAN) < len(order))
    )
