"""Looks for one more cluster where eigenvalues cannot see it: a small one, or one that few loci mark.

The genotypes that are left are taken to be noise plus u vᵀ, where u is 0 or 1 for each individual and v is
each row's difference in the cluster. Each column of an array is one try.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit, logsumexp, rel_entr

from popstrata.choice.matrix import Matrix
from popstrata.choice.spectrum import Spectrum, without
from popstrata.relatedness import leading_eigenvectors
from popstrata_kernels.arrays import F64

_ROUNDS, _FADED = 20, 0.01
SMALLEST, _LARGEST_SHARE, _FIRST_SHARE = 5, 0.15, 0.02
# Rare alleles are shared more unevenly than normal noise would be, and the more so after drift.
_TRUST, _DISTRUST = 0.8, 6.0
_BATCHES, _INFORMATIVE, _MOST_FROM_A_ROW = 6, 0.05, 4.0


class Cluster(NamedTuple):
    members: F64  # [individual] probabilities
    log_bayes_factor: float


def _starts(matrix: Matrix, found: Spectrum, real: int, axes: F64, remote: F64) -> F64:
    """Both ends of the next components, of everyone and of the remote, who may be two groups and not one."""
    size, tries = matrix.shape[0], found.vectors[:, real : real + 8]
    if remote.sum() >= 2 * SMALLEST:

        def excess(vectors: F64) -> F64:
            own = without(axes, vectors * remote)
            return remote * without(axes, matrix.scores(matrix.loadings(own)) - found.noise[real] * own)

        block = np.random.default_rng(5).standard_normal((size, 8)) * remote
        tries = np.hstack([leading_eigenvectors(excess, block, 4)[1][:, :3], tries[:, :5]])
    starts = np.exp(0.7 * (math.sqrt(size) * np.hstack([tries, -tries])).clip(max=4))
    result: F64 = (starts * max(_FIRST_SHARE, 2 * SMALLEST / size) / starts.mean(axis=0)).clip(max=0.9)
    return result


def small_cluster(matrix: Matrix, found: Spectrum, real: int, beyond: F64) -> Cluster:
    """The best cluster of a few individuals, apart from `beyond` and the first `real` components.

    Approximate message passing climbs the Thouless-Anderson-Palmer free energy, which is near the log
    Bayes factor against noise. v is normal. The remote, who lie far out on the axes, have their own prior.
    """
    size, n_rows = matrix.shape
    best = Cluster(np.zeros(size), -math.inf)
    if real >= len(found.values) or size * _LARGEST_SHARE < SMALLEST:
        return best
    axes = np.hstack([beyond, found.vectors[:, :real]])
    drift = axes**2 @ np.sum(matrix.loadings(axes) ** 2, axis=0) / found.noise[real]
    leverage = np.sum(axes**2, axis=1, keepdims=True)
    remote = (leverage > 2 * leverage.mean()).astype(float)
    axes = np.linalg.qr(np.column_stack([axes, 1 / matrix.scales]))[0]
    members = _starts(matrix, found, real, axes, remote)
    unit, worth = math.sqrt(found.noise[real] / n_rows), found.rows[real] / n_rows
    effects, spread = np.zeros((n_rows, members.shape[1])), np.zeros(members.shape[1])
    for step in range(_ROUNDS):
        share = members.mean(axis=0).clip(SMALLEST / size, _LARGEST_SHARE)
        within = ((remote * members).sum(axis=0) / members.sum(axis=0)).clip(0.05, 0.95) * remote.any()
        by_group = np.where(remote, within / max(remote.sum(), 1), (1 - within) / (size - remote.sum()))
        chances = (size * share * by_group).clip(max=0.5)
        spread = np.maximum(spread, math.sqrt(found.aspect[real]) / (size * share * (1 - share)))

        centred, doubt = without(axes, members), np.sum(members * (1 - members), axis=0)
        loadings = matrix.loadings(centred) / unit
        variance = spread / (1 + spread * np.sum(centred**2, axis=0))
        effects = variance * (loadings - doubt * effects)
        squares = np.einsum("rt,rt->t", effects, effects)
        gain = np.einsum("rt,rt->t", effects, loadings) - squares * (1 / variance + doubt) / 2
        cost = np.sum(rel_entr(members, chances) + rel_entr(1 - members, 1 - chances), axis=0)
        trust = _TRUST / (1 + _DISTRUST * (drift @ members) / members.sum(axis=0))
        evidence = trust * worth * (gain + n_rows / 2 * np.log(variance / spread)) - cost
        evidence[members.sum(axis=0) < SMALLEST - 0.5] = -math.inf
        if step and evidence.max() > best.log_bayes_factor:
            best = Cluster(members[:, evidence.argmax()], float(evidence.max()))
        if np.max(1 - variance / spread) < _FADED:
            break

        pull = without(axes, matrix.scores(effects)) / unit - n_rows * variance * centred
        members = expit(logit(chances) + worth * (pull + squares * (members - centred - 0.5))).clip(1e-12)
        spread = variance + squares / n_rows
    return best


def sparse_split(matrix: Matrix, found: Spectrum, variances: F64, hints: F64) -> float:
    """The log Bayes factor for two clusters that few rows mark, given hints[individual, try] as log odds.

    Each batch of rows is scored against the memberships that the earlier batches gave, so under noise the
    factor's expectation is at most 1. variances[row] are relative.
    """
    size, n_rows = matrix.shape
    units = np.sqrt(variances / variances.mean() * found.noise[0] / n_rows)[:, None]
    spread = 4 * 0.8 * math.sqrt(size / n_rows) / (size * _INFORMATIVE)
    log_odds, evidence = hints, np.zeros(hints.shape[1])
    for batch in range(_BATCHES):
        rows, centred = slice(batch, None, _BATCHES), expit(log_odds) - expit(log_odds).mean(axis=0)
        loadings, effects = (matrix.loadings(centred) / units)[rows], np.zeros((n_rows, len(evidence)))
        variance = spread / (1 + spread * np.sum(centred**2, axis=0))
        for_it = math.log(_INFORMATIVE) + (loadings**2 * variance + np.log(variance / spread)) / 2
        either = np.logaddexp(for_it, math.log1p(-_INFORMATIVE))
        evidence += either.clip(max=_MOST_FROM_A_ROW).sum(axis=0)
        effects[rows] = np.exp(for_it - either) * variance * loadings
        log_odds = log_odds + matrix.scores(effects / units)
    return float(logsumexp(evidence) - math.log(len(evidence)))
