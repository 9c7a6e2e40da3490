"""Moves ancestry proportions with the origins of all copies summed out.

Given the origins, proportions move by a hundredth of their uncertainty in a sweep. Here they take many cheap
steps under a quadratic stand-in for ln L, and one exact evaluation decides on them all (a surrogate
transition; Liu 2001). The stand-in is expanded around an anchor that does not depend on the current state.

A step shares the ancestry from two populations anew between them. Its proposal has a spike at each end, as
the prior has when α is small, and a bell between them.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.alphas import NEGLIGIBLE
from popstrata_kernels.arrays import F32, F64, I64, U64
from popstrata_kernels.bits import index, wide
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.random import EXCHANGE_SITE, VERDICT_SITE, below, open_stream, uniforms

_ZERO, _HALF, _ONE = np.float32(0), np.float32(0.5), np.float32(1)
_INDIVIDUALS, _ROUNDS = 256, 2
_ANY_PARTNER = 0.1
_FLATTEST, _FAR, _REACH, _SAFETY = np.float32(1e-3), np.float32(4), np.float32(10), np.float32(0.04)
_SHARE, _REST, _ALPHA, _OTHER_ALPHA, _SLOPE, _CURVATURE = range(6)
"""Fields of a pair of populations, in units of the ancestry that the two have together."""


class Surrogate(NamedTuple):
    anchors: F32  # [chain, population, individual]
    slopes: F64  # [chain, population, individual and padding] of ln L at the anchor
    curvatures: F32  # [chain, individual, population, population]


@inlined
def _spike(peak: Any, variance: Any, alpha: Any) -> tuple[Any, Any, Any]:
    """The weight and reach of the proposal at one end, and its density over share^(α - 1).

    `peak` is the likelihood's, measured from that end. A far end keeps a little weight, to let chains out.
    """
    near = peak < _FAR * np.sqrt(variance)
    beyond = min(peak, _ZERO)
    reach = max(peak, _ZERO) + _REACH * variance / (np.sqrt(beyond * beyond + _REACH * variance) - beyond)
    reach, weight = (min(reach, _ONE), _ONE) if near else (_ONE, _SAFETY)
    return weight, reach, weight * alpha * maths.exp(-alpha * maths.log(reach))


@inlined
def _log(share: Any) -> Any:
    return maths.log(max(share, NEGLIGIBLE))


@subroutine
def _exchange(pairs: F32, noise: F32, count: int) -> None:
    """A Metropolis-Hastings step for each of pairs[field, individual]. Its outcome replaces the noise."""
    for i in range(count):
        share, rest, slope = pairs[_SHARE, i], pairs[_REST, i], pairs[_SLOPE, i]
        alpha, other_alpha = min(pairs[_ALPHA, i], _ONE), min(pairs[_OTHER_ALPHA, i], _ONE)
        curvature = max(pairs[_CURVATURE, i], _FLATTEST)
        variance = _ONE / curvature
        # The slope at one end, which is the same wherever the chain is.
        peak = (slope + pairs[_CURVATURE, i] * share) * variance
        deviation = np.sqrt(variance)
        low_weight, low_reach, low = _spike(peak, variance, alpha)
        high_weight, high_reach, high = _spike(_ONE - peak, variance, other_alpha)
        bell_weight = np.float32((peak > -deviation) & (peak < _ONE + deviation) & (deviation < _HALF))
        bell = bell_weight / (deviation * np.float32(math.sqrt(2 * math.pi)))

        pick, log_noise = noise[0, i] * (low_weight + high_weight + bell_weight), maths.log(noise[1, i])
        is_low, is_bell = pick <= low_weight, pick > low_weight + high_weight
        spiked = (low_reach if is_low else high_reach) * maths.exp(
            log_noise / (alpha if is_low else other_alpha)
        )
        sine = maths.sine(np.float32(math.pi) * (noise[2, i] - _HALF))
        near = peak + deviation * np.sqrt(np.float32(-2) * log_noise) * sine if is_bell else spiked
        new_share, new_rest = (near, _ONE - near) if is_low | is_bell else (_ONE - near, near)

        log_share, log_rest, log_new_share, log_new_rest = (
            _log(share),
            _log(rest),
            _log(new_share),
            _log(new_rest),
        )
        # Each density of the proposal is over that of the prior, with α cut at 1.
        x, y = maths.exp((_ONE - alpha) * log_share), maths.exp((_ONE - other_alpha) * log_rest)
        back = (low * y if share <= low_reach else _ZERO) + (high * x if rest <= high_reach else _ZERO)
        back += (
            bell * maths.exp(-_HALF * curvature * (share - peak) * (share - peak)) * max(x * y, NEGLIGIBLE)
        )
        x, y = maths.exp((_ONE - alpha) * log_new_share), maths.exp((_ONE - other_alpha) * log_new_rest)
        forth = (low * y if new_share <= low_reach else _ZERO) + (
            high * x if new_rest <= high_reach else _ZERO
        )
        forth += bell * maths.exp(-_HALF * curvature * (new_share - peak) * (new_share - peak)) * x * y

        change = new_share - share if share < rest else rest - new_rest
        log_ratio = change * (slope - _HALF * pairs[_CURVATURE, i] * change) + _log(back) - _log(forth)
        log_ratio += (pairs[_ALPHA, i] - alpha) * (log_new_share - log_share)
        log_ratio += (pairs[_OTHER_ALPHA, i] - other_alpha) * (log_new_rest - log_rest)
        taken = (near >= _ZERO) & (near <= _ONE) & (maths.log(noise[3, i]) < log_ratio)
        noise[0, i], noise[1, i] = (new_share, new_rest) if taken else (share, rest)
        noise[2, i] = change if taken else _ZERO


@inlined
def _partner(weights: F32, moved: int, uniform: Any) -> int:
    """Another population, mostly one that the individual has much of. The weights sum to 1."""
    rest, partner = uniform * (_ONE - weights[index(moved)]), 0
    for k in range(weights.size - 2):
        rest -= weights[index(k + (k >= moved))]
        partner += rest > 0
    return partner + (partner >= moved)


@allocating
def _walk(
    stream: U64, shares: F32, slopes: F32, curvatures: F32, weights: F32, alphas: F32, gains: F64
) -> None:
    """Arrays are [individual, population]. The order of the steps is as likely as its reverse."""
    count, n_populations = shares.shape
    pairs, partners = np.empty((6, _INDIVIDUALS), np.float32), np.empty(count, np.uint32)
    moved, stride = below(stream, n_populations), 1 if below(stream, 2) else n_populations - 1
    for _ in range(_ROUNDS * n_populations):
        moved = (moved + stride) % n_populations
        noise, j = uniforms(stream, 5 * _INDIVIDUALS).reshape(5, _INDIVIDUALS), index(moved)
        for i in range(count):
            k = index(_partner(weights[i], moved, noise[4, i]))
            both, own, partners[i] = max(shares[i, j] + shares[i, k], NEGLIGIBLE), curvatures[i], k
            pairs[_SHARE, i], pairs[_REST, i] = shares[i, j] / both, shares[i, k] / both
            pairs[_ALPHA, i], pairs[_OTHER_ALPHA, i] = alphas[i, j], alphas[i, k]
            both = both if both > 1e-12 else _ZERO
            pairs[_SLOPE, i] = (slopes[i, j] - slopes[i, k]) * both
            pairs[_CURVATURE, i] = (own[j, j] + own[k, k] - own[j, k] - own[k, j]) * both * both
        _exchange(pairs, noise, count)
        for i in range(count):
            k, own = index(partners[i]), curvatures[i]
            both = shares[i, j] + shares[i, k]
            both = both if both > NEGLIGIBLE else _ZERO
            share, rest, change = np.float64(noise[0, i]) * both, np.float64(noise[1, i]) * both, noise[2, i]
            shares[i, j], shares[i, k] = share * (share > NEGLIGIBLE), rest * (rest > NEGLIGIBLE)
            if abs(np.float64(change) * both) > 1e-12:
                gains[i] += change * (pairs[_SLOPE, i] - _HALF * pairs[_CURVATURE, i] * change)
                for other in range(n_populations):
                    slopes[i, other] -= (own[j, other] - own[k, other]) * (change * both)


@kernel
def propose_proportions(
    first: int,
    last: int,
    keys: U64,
    sweep: int,
    surrogate: Surrogate,
    alphas: F64,
    group: I64,
    proportions: F32,
    proposed: F32,
    gains: F64,
) -> None:
    """Set proposed[chain, population, individual], and gains[chain, individual] in the stand-in."""
    _, n_populations, n_individuals = proportions.shape
    for chain in range(first, last):
        stream, anchors = open_stream(keys[chain], sweep, wide(EXCHANGE_SITE)), surrogate.anchors[chain]
        gains[chain] = 0
        for start in range(0, n_individuals, _INDIVIDUALS):
            count = min(_INDIVIDUALS, n_individuals - start)
            room = np.empty((4, count, n_populations), np.float32)
            shares, slopes, weights, own_alphas = room[0], room[1], room[2], room[3]
            curvatures = surrogate.curvatures[chain, start : start + count]
            for i in range(count):
                n = index(start + i)
                for k in range(n_populations):
                    slope = surrogate.slopes[chain, k, n]
                    for j in range(n_populations):
                        slope -= curvatures[i, k, j] * (np.float64(proportions[chain, j, n]) - anchors[j, n])
                    shares[i, k], slopes[i, k] = proportions[chain, k, n], slope
                    weights[i, k] = (1 - _ANY_PARTNER) * anchors[k, n] + _ANY_PARTNER / n_populations
                    own_alphas[i, k] = max(alphas[chain, index(max(group[n], 0)), k], NEGLIGIBLE)
            _walk(stream, shares, slopes, curvatures, weights, own_alphas, gains[chain, start:])
            for k in range(n_populations):
                for i in range(count):
                    proposed[chain, k, index(start + i)] = shares[i, k]


@kernel
def decide_proportions(
    keys: U64,
    sweep: int,
    group: I64,
    label_chances: F32,
    gains: F64,
    log_likelihoods: F64,
    proposed: F32,
    proportions: F32,
) -> F64:
    """Take or leave each proposal, given log_likelihoods[current or proposed, chain, individual].

    The label's likelihood counts too. Returns ln L and the share taken, each by chain.
    """
    n_chains, n_populations, n_individuals = proportions.shape
    result = np.zeros((2, n_chains))
    for chain in range(n_chains):
        noise = uniforms(open_stream(keys[chain], sweep, wide(VERDICT_SITE)), n_individuals)
        for n in range(n_individuals):
            now, then = 0.0, 0.0
            for k in range(n_populations):
                now += np.float64(proportions[chain, k, n]) * label_chances[chain, k, n]
                then += np.float64(proposed[chain, k, n]) * label_chances[chain, k, n]
            error = log_likelihoods[1, chain, n] - log_likelihoods[0, chain, n] - gains[chain, n]
            taken = (group[n] >= 0) & (maths.log(noise[n] * now / then) < error)
            for k in range(n_populations):
                proportions[chain, k, n] = proposed[chain, k, n] if taken else proportions[chain, k, n]
            result[0, chain] += log_likelihoods[index(taken), chain, n]
            result[1, chain] += taken / n_individuals
    return result
