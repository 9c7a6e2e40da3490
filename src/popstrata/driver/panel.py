"""Shows some of a store's loci as if they were all."""

import numpy as np

from popstrata.driver.stream import PlaneSource
from popstrata.gathering import gather, ranges
from popstrata.genotypes import offsets
from popstrata_kernels.arrays import I64
from popstrata_kernels.planes import Planes

_BYTES_AT_ONCE = 1 << 21


class Selection:
    """A PlaneSource of the given rising loci. Several threads may read from it at once.

    Chromosomes keep their numbers, so one with no chosen locus is empty.
    """

    def __init__(self, source: PlaneSource, loci: I64) -> None:
        self._source, self.loci, self.n_loci = source, loci, len(loci)
        counts = np.diff(source.allele_start)[loci]
        self.alleles = ranges(source.allele_start[loci], counts)
        """[allele slot] its slot in the source"""
        self.allele_start = offsets(counts)
        self.plane_start = offsets(np.diff(source.plane_start)[loci])
        self.chromosome_start: I64 = np.searchsorted(loci, source.chromosome_start).astype(np.int64)
        total_bytes = int(source.plane_start[-1]) * (8 * source.read_planes(0, 0).bits.shape[1] + 32)
        self._span = max(1, _BYTES_AT_ONCE * source.n_loci // max(total_bytes, source.n_loci))

    def read_planes(self, start: int, stop: int) -> Planes:
        loci = self.loci[start:stop]
        unbroken = len(loci) > 0 and loci[-1] - loci[0] < len(loci)
        return gather(self._source.read_planes, loci, len(loci) if unbroken else self._span)
