"""Whole calls, for the models in which an individual's copies at a locus are not independent."""

import numpy as np

from popstrata_kernels.arrays import I32
from popstrata_kernels.bits import index, list_common
from popstrata_kernels.counts import Chunk
from popstrata_kernels.jit import kernel


@kernel
def unpack_calls(chunk: Chunk, n_individuals: int) -> I32:
    """[locus, copy, individual]: allele slots, or the spare slot for a copy that is missing or absent."""
    n_loci, spare, width = chunk.allele_start.size - 1, chunk.locus.size, 1
    for allele in range(spare):
        width = max(width, chunk.implied[allele])
    calls = np.full((n_loci, width, n_individuals), spare, np.int32)
    for allele in range(spare):
        calls[chunk.locus[allele], : chunk.implied[allele]] = allele
    members, filled = np.empty(64 * chunk.bits.shape[1] + 2, np.uint32), np.zeros(n_individuals, np.uint8)
    for plane in range(chunk.slot.size):
        if chunk.major[plane] == spare:
            continue
        if plane and chunk.major[plane] != chunk.major[plane - 1]:
            filled[:] = 0
        own = calls[chunk.locus[chunk.major[plane]]]
        for i in range(list_common(chunk.bits[plane], chunk.bits[plane], members)):
            for _ in range(chunk.copies[plane]):
                own[index(filled[members[i]]), members[i]] = chunk.slot[plane]
                filled[members[i]] += 1
    return calls
