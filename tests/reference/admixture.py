"""The admixture model, copy by copy. Arrays of many draws have the draw as their first axis."""

import numpy as np
from scipy.special import logsumexp

from popstrata.sampler.frequencies import DRIFT_PRIOR
from tests.reference.genotypes import allele_copies, allele_loci


def informative_copies(calls):
    """[allele, individual], without the loci that have one allele."""
    loci = allele_loci(calls)
    return allele_copies(calls) * (np.bincount(loci, minlength=1)[loci] > 1)[:, None]


def own_frequencies(proportions, frequencies):
    """[..., allele, individual] from [..., population, individual] and [..., population, allele]."""
    return frequencies.swapaxes(-1, -2) @ proportions


def log_likelihoods(calls, proportions, frequencies):
    logs = np.log(own_frequencies(proportions, frequencies).clip(1e-300))
    return np.sum(informative_copies(calls) * logs, axis=-2)


def origin_chances(proportions, frequencies):
    """[population, allele, individual]"""
    return proportions[:, None] * frequencies[..., None] / own_frequencies(proportions, frequencies)


def migrant_log_odds(calls, frequencies, homes, generations):
    """[population, generation, individual], by summing over which copy is the foreign one."""
    result = np.zeros((len(frequencies), generations + 1, len(homes)))
    starts = np.searchsorted(allele_loci(calls), np.arange(len(calls)))
    for locus, start in zip(calls, starts, strict=True):
        for n, home in enumerate(homes):
            alleles = [start + allele for allele in locus[:, n] if allele >= 0]
            for k in range(len(frequencies)):
                ratios = frequencies[k, alleles] / frequencies[home, alleles]
                result[k, 0, n] += np.log(ratios).sum()
                for generation in range(1, generations + 1):
                    each = 0.5**generation
                    result[k, generation, n] += np.log(1 - each * len(ratios) + each * ratios.sum())
    return result


def dirichlets(rng, shapes, axis):
    """Tiny shapes do not underflow."""
    logs = np.log(rng.gamma(shapes + 1)) + np.log(rng.random(shapes.shape)) / shapes.clip(1e-200)
    return np.exp(logs - logsumexp(logs, axis=axis, keepdims=True))


def draw_frequencies(rng, count, n_populations, loci, pseudocount, drifted=False):
    """[draw, population, allele], independent or under the default prior."""
    share = rng.beta(DRIFT_PRIOR.share_a, DRIFT_PRIOR.share_b, (count, 1, 1))
    concentration = rng.lognormal(
        DRIFT_PRIOR.log_concentration_mean, DRIFT_PRIOR.log_concentration_sd, share.shape
    )
    parts = []
    for size in np.bincount(loci):
        own = rng.dirichlet([pseudocount] * size, (count, n_populations))
        if drifted:
            ancestral = own[:, :1].repeat(n_populations, axis=1)
            apart = dirichlets(rng, concentration * ancestral, axis=2)
            own = np.where(rng.random(share.shape) < share, apart, ancestral)
        parts.append(own)
    return np.concatenate(parts, axis=2)
