"""The genotypes that could lie behind a call, by enumeration."""

from collections import Counter
from itertools import product

import numpy as np

from popstrata_kernels.completion import NONE


def genotypes_behind(call, recessive, chances):
    """The probability of each sorted genotype, given the called copies and each allele's chance."""
    if recessive == NONE:
        return {tuple(sorted(call)): 1.0}
    weights = Counter()
    for copies in product(range(len(chances)), repeat=len(call)):
        if set(copies) in (set(call), {*call, recessive}):
            weights[tuple(sorted(copies))] += np.prod(chances[list(copies)])
    return {genotype: weight / weights.total() for genotype, weight in weights.items()}


def reported_log_likelihood(call, drawn, recessive, chances, ploidy):
    if ploidy == len(call) == 2 and recessive >= 0 and call[0] == call[1] != recessive:
        return np.log(chances[call[0]] * (chances[call[0]] + chances[recessive]))
    return np.log(chances[list(drawn)]).sum()
