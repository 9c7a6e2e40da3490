"""Sums over runs of items with the same owner, such as the alleles of a locus."""

import numpy as np

from popstrata_kernels.arrays import F32, I32, Array
from popstrata_kernels.bits import index
from popstrata_kernels.jit import inlined, subroutine


@subroutine
def sum_by_owner(values: Array, owner: I32, sums: Array) -> None:
    """One sum for each owner."""
    sums[:] = 0
    for i in range(owner.size):
        sums[index(owner[i])] += values[i]


@inlined
def _combine_runs(values: F32, owner: I32, result: F32, largest: bool) -> None:
    """Items meet their neighbours at growing distances. That is vectorised, and one round does for SNPs."""
    for i in range(owner.size):
        result[i] = values[i]
    nothing = np.float32(-np.inf if largest else 0)
    for distance in range(1, owner.size):
        count, any_run = owner.size - distance, False
        for i in range(count):
            any_run |= owner[i] == owner[index(i + distance)]
        if not any_run:
            return
        for source, target in ((distance, 0), (0, distance)):
            for i in range(count):
                value, so_far = values[index(i + source)], result[index(i + target)]
                other = value if owner[i] == owner[index(i + distance)] else nothing
                result[index(i + target)] = (
                    (other if other > so_far else so_far) if largest else so_far + other
                )


@subroutine
def own_total(values: F32, owner: I32, result: F32) -> None:
    """For each item, the sum over its run."""
    _combine_runs(values, owner, result, False)


@subroutine
def own_maximum(values: F32, owner: I32, result: F32) -> None:
    _combine_runs(values, owner, result, True)
