"""Whether an individual of a known population has one ancestor from another (Pritchard et al. 2000).

With a migrant g generations back, one of its two copies at a locus is foreign with probability 2^(1 - g), and
the other never is. With g = 0 the individual is the migrant.
"""

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I32, I64
from popstrata_kernels.bits import index
from popstrata_kernels.copies import RAREST
from popstrata_kernels.jit import kernel
from popstrata_kernels.product import on_grid

_LOCI_IN_A_PRODUCT = 16


@kernel
def add_migrant_log_odds(calls: I32, frequencies: F32, homes: I64, totals: F64) -> None:
    """Add to totals[chain, population, generation, individual], against having no such ancestor.

    calls are those of `unpack_calls`, haploid or diploid, and frequencies are [chain, population, allele].
    """
    n_loci, width, n_individuals = calls.shape
    n_chains, n_populations, n_alleles = frequencies.shape
    own, products = np.ones((n_populations, n_alleles + 1)), np.ones(totals.shape[1:])
    at_home, ratios = np.empty((width, n_individuals)), np.ones((2, n_individuals))
    for chain in range(n_chains):
        for k in range(n_populations):
            for allele in range(n_alleles):
                own[k, allele] = max(frequencies[chain, k, allele], RAREST)
        for locus in range(n_loci):
            for copy in range(width):
                for n in range(n_individuals):
                    at_home[copy, n] = 1 / own[index(homes[n]), index(calls[locus, copy, n])]
            for k in range(n_populations):
                for copy in range(width):
                    for n in range(n_individuals):
                        ratios[copy, n] = own[k, index(calls[locus, copy, n])] * at_home[copy, n]
                for n in range(n_individuals):
                    products[k, 0, n] *= ratios[0, n] * ratios[1, n]
                for generation in range(1, totals.shape[2]):
                    share = 0.5**generation
                    for n in range(n_individuals):
                        products[k, generation, n] *= (1 - 2 * share) + share * (ratios[0, n] + ratios[1, n])
            if (locus + 1) % _LOCI_IN_A_PRODUCT == 0 or locus + 1 == n_loci:
                flat, sums = products.reshape(products.size), totals[chain].reshape(products.size)
                for i in range(flat.size):
                    sums[i] += on_grid(maths.log(flat[i]))
                    flat[i] = 1
