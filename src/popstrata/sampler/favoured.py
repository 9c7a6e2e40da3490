"""Extra prior weight for combinations of minor alleles that the sample holds in excess."""

from typing import NamedTuple

import numpy as np

from popstrata.chunks import Block, Genotypes, to_mask
from popstrata.sampler.sets import SetSpace
from popstrata_kernels.arrays import F64, I32, Bool
from popstrata_kernels.excess import LARGEST_EXCESS_SET, carrier_excess
from popstrata_kernels.signals import LOCI, PENETRANT, SIZE

_OCCAM_NATS = 1.5  # the price of not knowing how large the excess would be
_LARGEST_SHARE = 0.25  # of its size's prior weight that one set can be given
_LEAST_BOOST, _MOST_OF_A_SIZE = 20.0, 16


class Favoured(NamedTuple):
    signals: I32  # [set, field]
    boosts: F64  # [set] added to a prior weight of 1


def favoured_sets(data: Genotypes, space: SetSpace, labelled: Bool) -> Favoured:
    """The boosts of a size add up to less than its prior weight.

    So where linkage or structure puts an excess everywhere, no set gets much, and the prior is as it was.
    """
    max_size, everyone = min(space.max_size, LARGEST_EXCESS_SET), to_mask(labelled)
    signals, boosts = np.full((0, LOCI + space.max_size), -1, np.int32), np.zeros(0)
    if max_size < 2:
        return Favoured(signals, boosts)
    ratios, sets = (
        np.empty((data.n_loci, max_size - 1)),
        np.empty((data.n_loci, max_size - 1, max_size), np.int32),
    )

    def visit(block: Block, _: int) -> None:
        classes, reach = space.classes(block, data.n_individuals)
        own = slice(block.start, block.stop)
        ratios[own], sets[own] = carrier_excess(classes, reach, everyone, block.stop - block.start, max_size)
        sets[own] += block.start

    data.each_chunk(visit, cost=100)
    for size in range(2, max_size + 1):
        factors = np.exp(
            np.minimum(ratios[:, size - 2] - _OCCAM_NATS, np.log(_LARGEST_SHARE * space.counts[size]))
        )
        factors /= 1 + factors.sum() / space.counts[size]
        best = np.argsort(-factors, kind="stable")[:_MOST_OF_A_SIZE]
        best = best[factors[best] >= _LEAST_BOOST]
        rows = np.full((len(best), signals.shape[1]), -1, np.int32)
        rows[:, SIZE:LOCI], rows[:, LOCI : LOCI + size] = (size, 0, PENETRANT), sets[best, size - 2, :size]
        signals, boosts = np.vstack([signals, rows]), np.append(boosts, factors[best])
    return Favoured(signals, boosts)
