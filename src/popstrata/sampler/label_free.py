"""Memberships that owe nothing to the labels, for tests of those labels.

The chains run on without the labels until they have forgotten them. Unlike new chains, they stay in their
modes, so the populations are still the ones that the run reports.
"""

import numpy as np

from popstrata.matching import best_match
from popstrata.sampler.admixed import AdmixedAncestry
from popstrata.sampler.chains import Chains
from popstrata_kernels.arrays import F64, Array

_SWEEPS = (60, 90)  # to forget, and to keep
_SWEEPS_IF_CLEAR, _CLEAR = (4, 4), 0.002
_SWEEPS_IF_ADMIXED = (20, 60)  # a label is then worth one allele copy, and is soon forgotten


def _add_aligned(total: F64, more: Array) -> None:
    total += more[best_match(more @ total.T)] if total.any() else more


def run_on(chains: Chains, without: list[int]) -> F64:
    """[chain, population, individual], ignoring the loci `without`. The chains are of no use afterwards."""
    sums = np.zeros(chains.model.memberships.shape)
    if len(sums[0]) == 1:
        return sums + 1
    chains.drop_labels(without)
    chains.sweep_unrecorded()
    forget, keep = _SWEEPS_IF_CLEAR if chains.model.uncertainty() < _CLEAR else _SWEEPS
    if isinstance(chains.model, AdmixedAncestry):
        forget, keep = _SWEEPS_IF_ADMIXED
    for sweep in range(forget + keep):
        chains.sweep_unrecorded()
        for total, weights in zip(sums, chains.model.memberships if sweep >= forget else (), strict=False):
            _add_aligned(total, weights)
    return sums / keep


def pooled(by_chain: F64, numbered_as: F64) -> F64:
    """The chains' mean. Matching each to the labelled result would let the labels back in."""
    total = np.zeros(numbered_as.shape)
    for own in by_chain:
        _add_aligned(total, own)
    result: F64 = total[best_match(total @ numbered_as.T)] / len(by_chain)
    return result
