"""Lets the loci of a strong signal speak about ancestry together, through who carries them all.

Sampling by disease makes a penetrant combination common in the population where it acts, and correlates its
loci. Taken one by one they look like ancestry of their own, and weak clusters settle on "the carriers". As
a single yes-or-no marker with a free frequency, they point to the real population instead.
"""

import numpy as np

from popstrata.chunks import Genotypes, to_mask
from popstrata.sampler.sets import codes_of
from popstrata_kernels.classes import UNCALLED
from popstrata_kernels.counts import Chunk, index_planes
from popstrata_kernels.planes import MISSING, Planes


def carrier_markers(data: Genotypes, sets: list[list[int]]) -> Chunk:
    """One haploid locus for each set, whose second allele is "has a minor allele at all of them"."""
    rows = []
    for loci in sets:
        doses = codes_of(data, loci).doses
        missing = (doses == UNCALLED).any(axis=0)
        rows += [missing, (doses > 0).all(axis=0) & ~missing]
    starts = 2 * np.arange(len(sets) + 1)
    alleles, ones = np.tile(np.array([MISSING, 1], np.int16), len(sets)), np.ones(len(rows), np.int16)
    return index_planes(
        Planes(to_mask(np.array(rows)), alleles, ones, starts, starts, ones[: len(sets)]), len(sets)
    )
