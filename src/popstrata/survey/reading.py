"""Reads loci as rows of zygosity, in pieces that bound the memory and let signals through."""

from collections.abc import Callable, Iterator

import numpy as np

from popstrata.chunks import Genotypes, to_mask
from popstrata.gathering import gather
from popstrata_kernels.arrays import I64, U64
from popstrata_kernels.planes import Planes
from popstrata_kernels.zygosity import zygosity

_GENOTYPES_AT_ONCE, _MOST_LOCI_AT_ONCE = 1 << 22, 4096


def everyone(data: Genotypes) -> U64:
    return to_mask(np.ones(data.n_individuals, bool))


def evenly(count: int, most: int) -> I64:
    """At most so many places in range(count), spread over all of it."""
    chosen = min(count, most)
    return np.arange(chosen) * count // max(chosen, 1)


def _span(data: Genotypes) -> int:
    # Planes grow with the number of alleles.
    genotypes = data.n_individuals * max(data.n_alleles // data.n_loci - 1, 1)
    return int(np.clip(_GENOTYPES_AT_ONCE // genotypes, 16, _MOST_LOCI_AT_ONCE))


def pieces(data: Genotypes, loci: I64) -> Iterator[tuple[slice, Planes]]:
    """Runs of the given rising loci, and their planes."""
    span = _span(data)
    for start in range(0, len(loci), span):
        yield slice(start, start + span), gather(data.planes, loci[start : start + span], span)


def each_piece(data: Genotypes, loci: I64, job: Callable[[slice, Planes, U64], None]) -> None:
    """Call job(run of `loci`, planes, rows of zygosity) on threads, in any order."""
    span, mask = _span(data), everyone(data)
    runs = [slice(start, start + span) for start in range(0, len(loci), span)]
    data.each_read(
        len(runs),
        lambda number: gather(data.planes, loci[runs[number]], span),
        lambda number, planes: job(runs[number], planes, zygosity(planes, mask)),
    )
