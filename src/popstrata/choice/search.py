"""Looks for one more cluster where eigenvalues cannot see it: a small one, or one that few loci mark.

The residual genotypes are taken to be noise plus u vᵀ, where u is 0 or 1 for each individual and v has a spike and
a slab. Approximate message passing (Lesieur, Krzakala and Zdeborová, 2017) climbs the Thouless-Anderson-Palmer
free energy, which approximates the log Bayes factor against noise alone. Each column is one try.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, rel_entr

from popstrata.choice import residuals
from popstrata.choice.matrix import Matrix
from popstrata.choice.spectrum import Spectrum, without
from popstrata_kernels.arrays import F64

_ROUNDS = 14
_SMALLEST, _LARGEST_SHARE, _FIRST_SHARE = 5, 0.15, 0.02
_SPARSE_SHARE = 0.05


class Cluster(NamedTuple):
    members: F64  # [individual] probabilities
    log_bayes_factor: float


class _Noise(NamedTuple):
    unit: float  # the standard deviation of an entry
    worth: float  # of a row, against an independent one
    threshold: float  # the least spike that eigenvalues show


def _noise(matrix: Matrix, found: Spectrum, real: int) -> _Noise:
    own, n_rows = min(real, len(found.values) - 1), matrix.shape[1]
    return _Noise(
        math.sqrt(found.noise[own] / n_rows), found.rows[own] / n_rows, math.sqrt(found.aspect[own])
    )


def _climb(
    matrix: Matrix, axes: F64, noise: _Noise, members: F64, prior: F64 | None, informative: float
) -> Cluster:
    """From members[individual, try]. Without a `prior` like it, the cluster is small and its size is learned."""
    size, n_rows = matrix.shape
    axes = np.linalg.qr(np.column_stack([axes, 1 / matrix.scales]))[0]
    effects, doubt = np.zeros((n_rows, members.shape[1])), np.zeros(members.shape[1])
    slab, best = np.zeros_like(doubt), Cluster(members[:, 0], -math.inf)
    for step in range(_ROUNDS):
        share = members.mean(axis=0).clip(_SMALLEST / size, _LARGEST_SHARE) if prior is None else 0.5
        chances = share if prior is None else prior
        least = noise.threshold / (size * share * (1 - share) * informative)
        slab = np.maximum(slab, least)

        centred = without(axes, members)
        length, loadings = np.sum(centred**2, axis=0), matrix.loadings(centred) / noise.unit
        field = loadings - doubt * effects
        variance = slab / (1 + slab * length)
        log_odds = (field**2 * variance + np.log(variance / slab)) / 2
        if informative < 1:
            log_evidence = np.logaddexp(math.log1p(-informative), math.log(informative) + log_odds)
            in_slab = np.exp(math.log(informative) + log_odds - log_evidence)
        else:
            log_evidence, in_slab = log_odds, np.ones(1)
        effects = in_slab * variance * field
        squares = np.sum(effects**2, axis=0)
        moments = np.sum(in_slab * (variance + (variance * field) ** 2), axis=0)

        doubt = np.sum(members * (1 - members), axis=0)
        gain = np.sum(log_evidence + effects * (loadings - field), axis=0) - doubt * squares / 2
        cost = np.sum(rel_entr(members, chances) + rel_entr(1 - members, 1 - chances), axis=0)
        evidence = noise.worth * gain - cost
        if prior is None:
            evidence[members.sum(axis=0) < _SMALLEST - 0.5] = -math.inf
            slab = moments / n_rows
        if step and evidence.max() > best.log_bayes_factor:
            best = Cluster(members[:, evidence.argmax()], float(evidence.max()))

        pull = without(axes, matrix.scores(effects)) / noise.unit - (moments - squares) * centred
        members = expit(logit(chances) + noise.worth * (pull + squares * (members - centred - 0.5)))
        doubt = np.sum(members * (1 - members), axis=0)
    return best


def small_cluster(matrix: Matrix, found: Spectrum, real: int, beyond: F64) -> Cluster:
    """The best cluster of a few individuals, starting from both ends of the components after the `real` ones."""
    size, tries = matrix.shape[0], found.vectors[:, real : real + 8]
    if not tries.size or size * _LARGEST_SHARE < _SMALLEST:
        return Cluster(np.zeros(size), -math.inf)
    start = np.exp(0.7 * math.sqrt(size) * np.hstack([tries, -tries]).clip(max=4 / math.sqrt(size)))
    start *= max(_FIRST_SHARE, 2 * _SMALLEST / size) / start.mean(axis=0)
    axes = np.hstack([beyond, found.vectors[:, :real]])
    return _climb(matrix, axes, _noise(matrix, found, real), start.clip(max=0.9), None, 1.0)


def sparse_cluster(matrix: Matrix, found: Spectrum, hints: F64) -> Cluster:
    """The best split in two at a few loci. hints[individual, try] have unit variance, and owe nothing to the rows."""
    size, tries = matrix.shape[0], found.vectors[:, : 8 - 2 * hints.shape[1]]
    hinted = expit(np.hstack([hints / 2, 1.2 * hints])).clip(0.03, 0.97)
    prior = np.hstack([hinted, np.full(tries.shape, 0.5)])
    start = np.hstack([hinted, expit(0.7 * math.sqrt(size) * tries)])
    # Rows with more variance than the rest would pass for the informative ones.
    even = matrix.weighted(np.sqrt(size / residuals.by_row(matrix, np.zeros((size, 0)))[0]))
    noise = _Noise(1.0, 1.0, math.sqrt(size / even.shape[1]))
    return _climb(even, np.zeros((size, 0)), noise, start, prior, _SPARSE_SHARE)
