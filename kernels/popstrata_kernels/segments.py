"""Sums over runs of items with the same owner, such as the alleles of a locus."""

import numpy as np

from popstrata_kernels.arrays import F32, I32, Array
from popstrata_kernels.bits import index, opaque
from popstrata_kernels.jit import inlined, subroutine
from popstrata_kernels.lanes import larger


@subroutine
def sum_by_owner(values: Array, owner: I32, sums: Array) -> None:
    """One sum for each owner."""
    sums[:] = 0
    for i in range(owner.size):
        sums[index(owner[i])] += values[i]


@inlined
def _met(value: np.float32, other: np.float32, together: bool, largest: bool) -> np.float32:
    if largest:
        return np.float32(larger(value, other if together else value))
    return np.float32(value + (other if together else np.float32(0)))


@inlined
def _combine_runs(values: F32, owner: I32, result: F32, largest: bool) -> None:
    """Where no run is longer than two, as with SNPs, items need only meet their neighbours."""
    last, long_runs = owner.size - 1, np.int32(owner.size < 2)
    for i in range(last - 1):
        before, here, after = index(i), index(i + 1), index(i + 2)
        long_runs = np.int32(long_runs | np.int32(owner[before] == owner[after]))
        so_far = _met(values[here], values[before], owner[before] == owner[here], largest)
        result[here] = _met(so_far, values[after], owner[after] == owner[here], largest)
    if not long_runs:
        result[0] = _met(values[0], values[1], owner[0] == owner[1], largest)
        result[last] = _met(values[last], values[last - 1], owner[last] == owner[last - 1], largest)
        return
    start, so_far = 0, np.float32(0)
    for i in range(owner.size):
        so_far = _met(values[i], so_far, i > start, largest)
        if i == last or owner[index(i + 1)] != owner[i]:
            while start <= i:
                result[index(start)], start = so_far, opaque(start + 1)


@subroutine
def own_total(values: F32, owner: I32, result: F32) -> None:
    """For each item, the sum over its run."""
    _combine_runs(values, owner, result, False)


@subroutine
def own_maximum(values: F32, owner: I32, result: F32) -> None:
    _combine_runs(values, owner, result, True)
