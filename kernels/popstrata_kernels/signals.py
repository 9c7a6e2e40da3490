"""Signals and their prior.

A signal is a row of integers: its size, its scope (a population, or K for all), its kind, and its sorted
loci. A chain has a fixed number of slots, each empty (size 0) or holding a signal. They are independent, but
that two signals of one scope never share a locus.
"""

import math
from typing import NamedTuple

import numpy as np

from popstrata_kernels.arrays import F64, I32, I64
from popstrata_kernels.jit import inlined, kernel, subroutine

SIZE, SCOPE, KIND, LOCI = 0, 1, 2, 3

ADDITIVE, CARRIER, RECESSIVE, GENERAL = 0, 1, 2, 3
MAX_CELLS = 128
"""A general table with more cells than this has no prior weight."""


class Kind(NamedTuple):
    """A risk pattern with a normal prior on its log odds ratios, and its prior weight."""

    pattern: int
    mean: float
    sd: float
    weight_alone: float  # for one locus
    weight_together: float  # for several


KINDS = (
    Kind(ADDITIVE, 0.0, 0.3, 0.25, 0.0),
    Kind(ADDITIVE, 0.0, 1.0, 0.2, 0.0),
    Kind(RECESSIVE, 0.0, 4.0, 0.1, 0.0),
    Kind(CARRIER, 0.0, 1.5, 0.15, 0.15),
    # A rare combination can be seen only if it is nearly penetrant, so that case gets weight of its own.
    Kind(CARRIER, 4.0, 1.5, 0.15, 0.55),
    Kind(GENERAL, 0.0, 0.7, 0.075, 0.2),
    Kind(GENERAL, 0.0, 2.0, 0.075, 0.1),
)
PENETRANT = 4
KIND_PATTERN = np.array([kind.pattern for kind in KINDS])
KIND_MEAN = np.array([kind.mean for kind in KINDS])
KIND_SD = np.array([kind.sd for kind in KINDS])
KIND_WEIGHT = np.array([[kind.weight_alone for kind in KINDS], [kind.weight_together for kind in KINDS]])


class SignalPrior(NamedTuple):
    log_odds: F64  # [scope, size] of one particular set against an empty slot
    log_kind_odds: F64  # [scope, kind] a further factor on them
    reach: I64  # [locus] one past the last locus that may come next in a set
    window: int
    favoured: I32  # [set, field] signals that weigh more, in any scope
    boosts: F64  # [set] by how many times their usual weight


@subroutine
def kind_chance(signal: I32) -> float:
    return float(KIND_WEIGHT[min(signal[SIZE], 2) - 1, signal[KIND]])


@subroutine
def shared_loci(left: I32, right: I32) -> int:
    shared = 0
    for i in range(LOCI, LOCI + left[SIZE]):
        for j in range(LOCI, LOCI + right[SIZE]):
            shared += left[i] == right[j]
    return shared


@inlined
def same_set(left: I32, right: I32) -> bool:
    return bool(left[LOCI] == right[LOCI] and left[SIZE] == right[SIZE] == shared_loci(left, right))


@kernel
def log_prior(prior: SignalPrior, signal: I32) -> float:
    """Against an empty slot, and without the effects."""
    size = signal[SIZE]
    if size == 0:
        return 0.0
    if signal[LOCI] < 0 or signal[LOCI + size - 1] >= prior.reach.size or kind_chance(signal) == 0:
        return -np.inf
    for i in range(LOCI, LOCI + size - 1):
        if not signal[i] < signal[i + 1] < prior.reach[signal[i]]:
            return -np.inf
    weight = kind_chance(signal)
    for i in range(prior.boosts.size):
        if prior.favoured[i, KIND] == signal[KIND] and same_set(prior.favoured[i], signal):
            weight *= 1 + prior.boosts[i]
    scope = signal[SCOPE]
    return float(prior.log_odds[scope, size] + prior.log_kind_odds[scope, signal[KIND]] + math.log(weight))
