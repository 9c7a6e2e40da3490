"""The concentration c of frequencies that are Dirichlet(c · base), drawn by slice sampling (Neal 2003).

It is λ where the base is all ones, and θ = (1 - F) / F where the base is the ancestral frequencies.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels import maths
from popstrata_kernels.arrays import F64, U64
from popstrata_kernels.bits import wide
from popstrata_kernels.jit import inlined, kernel, reduction, subroutine
from popstrata_kernels.random import FREQUENCY_PRIOR_SITE, open_stream, uniform

# Beyond these a concentration or a base acts as at the limit: float32 frequencies could not tell.
_LEAST_LOG, _MOST_LOG, _SMALLEST_BASE = math.log(1e-4), math.log(1e5), 1e-26
_DEVIATIONS_IN_A_WINDOW, _WIDE_WINDOW, _SHARE_OF_WIDE_WINDOWS = 10.0, 10.0, 0.2
_MOST_TRIES = 200


class Family(NamedTuple):
    """A kind of concentration, with the prior density (1 + c)^-power · exp(-rate / (1 + c)), to `largest`."""

    power: float
    rate: float
    largest: float
    shared: bool  # by all populations
    freedom: float  # the alleles less the loci
    terms: F64  # [term, 2] s and w of each w · ln Γ(c s) in the Dirichlets' constants that never changes
    number: int  # keeps its random numbers apart from another family's


@inlined
def concentration_of(log_concentration: float) -> float:
    return math.exp(min(max(log_concentration, _LEAST_LOG), _MOST_LOG))


@inlined
def floored(base: float) -> float:
    return base if base > _SMALLEST_BASE else _SMALLEST_BASE


@reduction
def _total(values: F64) -> float:
    result = 0.0
    for i in range(values.size):
        result += values[i]
    return result


@subroutine
def _log_density(log_value: float, family: Family, bases: F64, rows: int, score: float, room: F64) -> float:
    """Of ln c, given some rows of frequencies whose total of base · ln(frequency) is `score`."""
    if log_value >= math.log(family.largest):
        return -math.inf
    value, constant = concentration_of(log_value), 0.0
    for term in range(family.terms.shape[0]):
        constant += family.terms[term, 1] * math.lgamma(value * family.terms[term, 0])
    for start in range(0, bases.size, room.size):
        some = bases[start : start + room.size]
        for i in range(some.size):
            room[i] = maths.log_gamma(value * floored(some[i]))
        constant -= _total(room[: some.size])
    log_sum = max(log_value, 0.0) + math.log1p(math.exp(-abs(log_value)))
    prior = log_value - family.power * log_sum - family.rate * math.exp(-log_sum)
    return prior + rows * constant + value * score


@subroutine
def _slice(stream: U64, now: float, family: Family, bases: F64, rows: int, score: float, room: F64) -> float:
    level = _log_density(now, family, bases, rows, score, room) + math.log(uniform(stream))
    width = _DEVIATIONS_IN_A_WINDOW / math.sqrt(1 + rows * family.freedom / 2)
    if uniform(stream) < _SHARE_OF_WIDE_WINDOWS:
        width = _WIDE_WINDOW
    low = now - width * uniform(stream)
    high = low + width
    for _ in range(_MOST_TRIES):
        tried = low + (high - low) * uniform(stream)
        if _log_density(tried, family, bases, rows, score, room) >= level:
            return tried
        low, high = (tried, high) if tried < now else (low, tried)
    return now


@kernel
def draw_concentrations(
    first: int, last: int, keys: U64, sweep: int, family: Family, bases: F64, scores: F64, logs: F64
) -> None:
    """Update ln c in logs[chain, population], for a range of chains.

    bases[chain, allele] is empty where family.terms says it all. scores[chain, row] has a row for each
    population, or any number of rows if c is shared.
    """
    room = np.empty(512)
    for chain in range(first, last):
        stream = open_stream(keys[chain] + np.uint64(family.number), sweep, wide(FREQUENCY_PRIOR_SITE))
        rows = scores.shape[1] if family.shared else 1
        for k in range(0, scores.shape[1], rows):
            score = _total(scores[chain, k : k + rows])
            drawn = _slice(stream, logs[chain, k], family, bases[chain], rows, score, room)
            logs[chain, k : logs.shape[1] if family.shared else k + 1] = drawn
