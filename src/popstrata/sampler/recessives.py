"""Recessive and null alleles, and polyploid calls of unknown dosage: each chain draws the true genotypes."""

import numpy as np

from popstrata.chunks import Block, Genotypes
from popstrata.sampler.parts import over_chunks
from popstrata_kernels.arrays import F32, F64, I16
from popstrata_kernels.calls import unpack_calls
from popstrata_kernels.completion import complete_calls
from popstrata_kernels.counts import Chunk, index_planes
from popstrata_kernels.frequencies import Visit
from popstrata_kernels.random import COMPLETION_SITES, open_stream


class Recessives:
    """It has no state: genotypes are drawn afresh in each sweep."""

    def __init__(self, data: Genotypes, hidden: I16) -> None:
        """hidden[locus] is the recessive allele's number at its locus, or NONE or DOSAGE_ONLY."""
        self._hidden, self._n_individuals = np.ascontiguousarray(hidden, np.int16), data.n_individuals
        self._by_chunk: list[tuple[float, ...]] = [()] * data.n_chunks

    def complete(self, block: Block, visit: Visit, memberships: F32, frequencies: F32) -> list[Chunk]:
        """Each chain's genotypes, with the copies' origins summed out.

        memberships is [chain, population, individual], and frequencies is [chain, population, allele].
        """
        calls, hidden = unpack_calls(block.chunk, self._n_individuals), self._hidden[block.start : block.stop]
        chunks, log_likelihoods = [], []
        for key, *own in zip(visit.keys, memberships, frequencies, strict=True):
            stream = open_stream(key, visit.sweep, COMPLETION_SITES + visit.chunk)
            planes, value = complete_calls(
                stream, block.planes, calls, hidden, *map(np.ascontiguousarray, own)
            )
            chunks.append(index_planes(planes, len(hidden)))
            log_likelihoods.append(value)
        self._by_chunk[block.number] = tuple(log_likelihoods)
        return chunks

    @property
    def log_likelihood(self) -> F64:
        """[chain] of all loci as STRUCTURE reports it, at what each chunk was last completed with."""
        return over_chunks(np.array(self._by_chunk))
