"""Slow, obvious decodings for the tests of readers and the store."""

from pathlib import Path

import numpy as np
import pytest

from popstrata.formats import ReadOptions
from popstrata.importing import write_store
from popstrata.store import Store
from popstrata_kernels.planes import ABSENT, MISSING

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not in ../shared/data")


def unpack(loci, planes, n):
    """genotypes[locus][individual] as a sorted tuple of allele names, with "." for a missing copy."""
    genotypes = []
    for locus in range(len(loci)):
        names = loci.alleles[loci.allele_start[locus] : loci.allele_start[locus + 1]]
        row = []
        for i in range(n):
            copies = []
            for plane in range(planes.plane_start[locus], planes.plane_start[locus + 1]):
                if int(planes.bits[plane, i // 64]) >> (i % 64) & 1:
                    copies += [planes.allele[plane]] * planes.copies[plane]
            copies += [0] * (planes.ploidy[locus] - len(copies))
            row.append(tuple(sorted("." if c == MISSING else names[c] for c in copies if c != ABSENT)))
        genotypes.append(row)
    return genotypes


def named(codes):
    """The same from codes[individual, locus, copy], negative where missing."""
    by_locus = np.swapaxes(codes, 0, 1).tolist()
    return [[tuple(sorted("." if c < 0 else str(c) for c in call)) for call in row] for row in by_locus]


class Imported:
    """Everything in the store that some input gives."""

    def __init__(self, inputs, folder, block_bytes=1 << 20, **options):
        write_store(inputs, folder / "store.h5", ReadOptions(**options), block_bytes=block_bytes)
        with Store(folder / "store.h5") as store:
            self.samples, self.digests, self.description = store.samples, store.digests, store.description
            self.loci, self.planes = store.read_loci(0, store.n_loci), store.read_planes(0, store.n_loci)
            self.input_index = store.input_index
        self.shape = (len(self.samples), len(self.loci))

    @property
    def genotypes(self):
        return unpack(self.loci, self.planes, len(self.samples))
