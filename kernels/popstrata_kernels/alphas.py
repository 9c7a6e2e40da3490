"""The Dirichlet prior of ancestry proportions.

α is updated with the proportions integrated out, given how many copies each individual has from each
population. Given the proportions themselves it could hardly move, because their tiniest values pin it down.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F32, F64, I64, U64, Array
from popstrata_kernels.bits import index, wide
from popstrata_kernels.jit import allocating, kernel, reduction, subroutine
from popstrata_kernels.random import (
    ALPHA_SITE,
    LOCATION_SITE,
    PROPORTION_SITE,
    accept,
    log_gammas,
    normal,
    open_stream,
    uniform,
)

NEGLIGIBLE = np.float32(1e-30)
"""A smaller proportion is 0."""
_SMALLEST_ALPHA, _ROUNDS = 1e-250, 2


class AlphaPrior(NamedTuple):
    """Independent gammas, times a power of their sum, within bounds."""

    shapes: F64  # [chain, population]
    rates: F64  # [chain]
    power: float
    largest: float
    largest_sum: float
    tied: bool  # whether all populations have one α
    floor: float  # see _lift


@reduction
def _log_rising(alpha: float, counts: F64) -> float:
    """The sum of ln Γ(α + count) - ln Γ(α)."""
    total = 0.0
    for i in range(counts.size):
        total += maths.log_gamma(alpha + counts[i])
    return float(total - counts.size * maths.log_gamma(alpha))


@subroutine
def _lift(alpha: float, depth: float) -> float:
    """What a share with no copies adds to ln L, if like STRUCTURE we count the tiniest as a floor.

    With `depth` the logarithm of how far that floor is below one copy, the slope in α grows by
    exp(-depth · α) / α on average. Its integral is minus the exponential integral E₁.
    """
    x = alpha * depth
    if x > 8:
        return -math.exp(-x) / (x + 0.9)
    result, term = np.euler_gamma + math.log(x), 1.0
    for i in range(1, 40):
        term *= -x / i
        result += term / i
    return result


@subroutine
def _log_likelihood(alpha: float, counts: F64, depth: float) -> float:
    unseen = 0
    for i in range(counts.size if depth else 0):
        unseen += counts[i] == 0
    return _log_rising(alpha, counts) + (unseen * _lift(alpha, depth) if unseen else 0.0)


@subroutine
def _log_prior(prior: AlphaPrior, chain: int, alphas: F64) -> float:
    total, result = 0.0, 0.0
    for k in range(alphas.size):
        if not _SMALLEST_ALPHA < alphas[k] < prior.largest:
            return -np.inf
        total += alphas[k]
        if k == 0 or not prior.tied:
            result += prior.shapes[chain, k] * math.log(alphas[k]) - prior.rates[chain] * alphas[k]
    return result + prior.power * math.log(total) if total < prior.largest_sum else -np.inf


@subroutine
def _step(stream: U64, narrowest: float, widest: float) -> float:
    """A factor for a random walk on a logarithm, whose best step is only known to lie in a range."""
    return math.exp(min(narrowest * (widest / narrowest) ** uniform(stream) * normal(stream), 500.0))


@allocating
def _update_group(stream: U64, prior: AlphaPrior, chain: int, counts: F64, alphas: F64) -> None:
    """counts[population or total, individual]. Each α moves alone, and then all together."""
    n_populations = alphas.size
    terms, new_terms, trial = np.empty(n_populations + 1), np.empty(n_populations + 1), alphas.copy()
    depth = -math.log(prior.floor * (counts[-1].sum() + 1) / (counts.shape[1] + 1)) if prior.floor else 0.0
    for k in range(n_populations):
        terms[k] = _log_likelihood(alphas[k], counts[k], depth)
    terms[-1] = -_log_rising(alphas.sum(), counts[-1])
    for _ in range(_ROUNDS):
        for moved in range(n_populations if prior.tied else 0, n_populations + 1):
            widest = 2 / min(prior.shapes[chain, moved % n_populations], 1.0)
            factor = _step(stream, 2 / math.sqrt(counts.shape[1] + 1), widest)
            for k in range(n_populations):
                trial[k] = alphas[k] * (factor if (moved == k) | (moved == n_populations) else 1.0)
            log_ratio = _log_prior(prior, chain, trial) - _log_prior(prior, chain, alphas)
            if log_ratio == -np.inf:
                continue
            for k in range(n_populations):
                new_terms[k] = (
                    terms[k] if trial[k] == alphas[k] else _log_likelihood(trial[k], counts[k], depth)
                )
            new_terms[-1] = -_log_rising(trial.sum(), counts[-1])
            if accept(stream, log_ratio + new_terms.sum() - terms.sum()):
                terms, new_terms = new_terms, terms
                for k in range(n_populations):
                    alphas[k] = trial[k]


@kernel
def update_alphas(
    first: int,
    last: int,
    keys: U64,
    sweep: int,
    prior: AlphaPrior,
    counts: F32,
    members: I64,
    group_start: I64,
    alphas: F64,
) -> None:
    """Update alphas[chain, group, population], given counts[chain, population, individual] of its members."""
    n_populations = counts.shape[1]
    for chain in range(first, last):
        stream = open_stream(keys[chain], sweep, wide(ALPHA_SITE))
        for group in range(group_start.size - 1):
            own = members[group_start[group] : group_start[group + 1]]
            gathered = np.zeros((n_populations + 1, own.size))
            for k in range(n_populations):
                for i in range(own.size):
                    gathered[k, i] = counts[chain, k, index(own[i])]
                    gathered[n_populations, i] += gathered[k, i]
            _update_group(stream, prior, chain, gathered, alphas[chain, group])


@subroutine
def _log_density_of_locations(alphas: Array, mean: float, weight: float) -> float:
    shape = weight * mean
    result = alphas.size * (shape * math.log(weight) - math.lgamma(shape))
    for location in range(alphas.size):
        result += shape * math.log(alphas[location]) - weight * alphas[location]
    return result


@kernel
def update_locations(
    keys: U64, sweep: int, alphas: F64, largest: float, largest_weight: float, means: F64, weights: F64
) -> None:
    """Update means[chain, population] and r, where each location's α is Gamma(r · mean, rate r)."""
    n_chains, n_locations, n_populations = alphas.shape
    narrowest = 0.5 / math.sqrt(n_locations)
    for chain in range(n_chains):
        stream, own = open_stream(keys[chain], sweep, wide(LOCATION_SITE)), means[chain]
        for _ in range(_ROUNDS):
            weight = weights[chain]
            for k in range(n_populations):
                trial = own[k] * _step(stream, narrowest, 2.0)
                log_ratio = math.log(trial / own[k]) + _log_density_of_locations(
                    alphas[chain, :, k], trial, weight
                )
                log_ratio -= _log_density_of_locations(alphas[chain, :, k], own[k], weight)
                if trial < largest and accept(stream, log_ratio):
                    own[k] = trial
            trial = weight * _step(stream, narrowest, 2.0)
            log_ratio = math.log(trial / weight)
            for k in range(n_populations):
                log_ratio += _log_density_of_locations(alphas[chain, :, k], own[k], trial)
                log_ratio -= _log_density_of_locations(alphas[chain, :, k], own[k], weight)
            if trial < largest_weight and accept(stream, log_ratio):
                weights[chain] = trial


@kernel
def draw_proportions(
    first: int, last: int, keys: U64, sweep: int, counts: F32, alphas: F64, group: I64, proportions: F32
) -> None:
    """Draw proportions[chain, population, individual] from Dirichlet(α + counts). Group -1 is left alone."""
    _, n_populations, n_individuals = proportions.shape
    shapes = np.empty((n_populations, n_individuals), np.float32)
    best, total = np.empty(n_individuals, np.float32), np.empty(n_individuals, np.float32)
    for chain in range(first, last):
        for k in range(n_populations):
            for n in range(n_individuals):
                shapes[k, n] = max(
                    alphas[chain, index(max(group[n], 0)), k] + counts[chain, k, n], NEGLIGIBLE
                )
        stream = open_stream(keys[chain], sweep, wide(PROPORTION_SITE))
        drawn = log_gammas(stream, shapes.reshape(shapes.size)).reshape(shapes.shape)
        best[:], total[:] = -np.inf, 0
        for k in range(n_populations):
            for n in range(n_individuals):
                best[n] = max(best[n], drawn[k, n])
        for k in range(n_populations):
            for n in range(n_individuals):
                drawn[k, n] = maths.exp(drawn[k, n] - best[n])
                total[n] += drawn[k, n]
        for k in range(n_populations):
            for n in range(n_individuals):
                share = drawn[k, n] / total[n] if drawn[k, n] > NEGLIGIBLE else np.float32(0)
                proportions[chain, k, n] = share if group[n] >= 0 else proportions[chain, k, n]
