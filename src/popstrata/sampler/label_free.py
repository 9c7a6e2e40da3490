"""Memberships that owe nothing to the labels, for tests of those labels.

The chains run on without the labels until they have forgotten them. Unlike new chains, they stay in their
modes, so the populations are still the ones that the run reports.
"""

import numpy as np

from popstrata.matching import best_match
from popstrata.sampler.chains import Chains
from popstrata.sampler.disease_prior import uncertainty
from popstrata_kernels.arrays import F64, Array

_SWEEPS = (60, 90)  # to forget, and to keep
_SWEEPS_IF_CLEAR, _CLEAR = (4, 4), 0.002


def _add_aligned(total: F64, more: Array) -> None:
    total += more[best_match(more @ total.T)] if total.any() else more


def run_on(chains: Chains, without: list[int]) -> F64:
    """[chain, population, individual], ignoring the loci `without`. The chains are of no use afterwards."""
    sums = np.zeros(chains.ancestry.weights.shape)
    if len(sums[0]) == 1:
        return sums + 1
    chains.drop_labels(without)
    chains.sweep_unrecorded()
    forget, keep = _SWEEPS_IF_CLEAR if uncertainty(chains.ancestry.weights) < _CLEAR else _SWEEPS
    for sweep in range(forget + keep):
        chains.sweep_unrecorded()
        for total, weights in zip(sums, chains.ancestry.weights if sweep >= forget else (), strict=False):
            _add_aligned(total, weights)
    return sums / keep


def pooled(by_chain: F64, numbered_as: F64) -> F64:
    """The chains' mean. Matching each to the labelled result would let the labels back in."""
    total = np.zeros(numbered_as.shape)
    for own in by_chain:
        _add_aligned(total, own)
    result: F64 = total[best_match(total @ numbered_as.T)] / len(by_chain)
    return result
