"""The admixture model, copy by copy. Arrays of many draws have the draw as their first axis."""

from itertools import pairwise

import numpy as np
from scipy.special import logsumexp
from scipy.stats import beta, invwishart

from popstrata.sampler import covarying
from popstrata.sampler.frequencies import DRIFT_PRIOR
from popstrata_kernels.covarying import LOST
from tests.reference.genotypes import allele_copies, allele_loci, copies_at

_LINK = beta(3, 3)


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


def draw_covarying(rng, count, n_populations, calls):
    """Frequencies [draw, population, allele] and the mean drift. Bisection finds the level of each split."""
    size = n_populations - 1
    scale = covarying.PRIOR_DRIFT * (np.eye(size) + 1)
    covariances = invwishart(size + covarying.SPARE_FREEDOM, scale).rvs(count, rng).reshape(count, size, size)
    roots, parts = np.linalg.cholesky(covariances), []
    scales, used = (
        covarying.SCALE_SHAPE / rng.gamma(covarying.SCALE_SHAPE, size=(covarying.BANDS, count, 1)),
        [],
    )
    for locus in calls:
        pooled = copies_at(locus).sum(axis=1) + 0.5
        tails, rest = np.cumsum(pooled[::-1])[::-1] / pooled.sum(), np.ones((count, n_populations))
        for both, later in pairwise(tails):
            band = int(2 * _LINK.ppf(min(later, both - later)) * covarying.BANDS)
            used.append(scales[min(band, covarying.BANDS - 1)])
            deviation = np.sqrt(used[-1] * later * (both - later) / both**3) / _LINK.pdf(
                _LINK.ppf(later / both)
            )
            values = np.pad(deviation * (roots @ rng.normal(size=(count, size, 1)))[..., 0], ((0, 0), (1, 0)))
            low, high = -values.max(axis=1, keepdims=True), 1 - values.min(axis=1, keepdims=True)
            mean = rng.random((count, 1))
            for _ in range(25):
                level = (low + high) / 2
                shares = np.polyval([6, -15, 10, 0, 0, 0], (values + level).clip(0, 1))
                low, high = np.where(shares.mean(axis=1, keepdims=True) < mean, (level, high), (low, level))
            shares = shares.clip(LOST, 1 - LOST)
            parts.append(rest * (1 - shares))
            rest = rest * shares
        parts.append(rest)
    drift = np.trace(covariances, axis1=1, axis2=2) - covariances.sum(axis=(1, 2)) / n_populations
    return np.stack(parts, axis=2), drift / size * np.mean(used, axis=0)[:, 0]
