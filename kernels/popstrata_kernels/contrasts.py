"""Weighted sums of bit planes, as rows of reals."""

import numpy as np

from popstrata_kernels.arrays import F32, I64, U64
from popstrata_kernels.bits import index
from popstrata_kernels.doses import _add_bits
from popstrata_kernels.jit import kernel


@kernel
def plane_sums(
    bits: U64, row_start: I64, planes: I64, weights: F32, constants: F32, individuals: I64, scales: F32
) -> F32:
    """[row, individual]: the row's constant plus the weights of its planes that are set, times the scale."""
    halves = bits.view(np.uint32)
    result = np.empty((constants.size, individuals.size), np.float32)
    everyone = np.empty(32 * halves.shape[1], np.float32)
    for row in range(constants.size):
        everyone[:] = constants[row]
        for entry in range(row_start[row], row_start[row + 1]):
            _add_bits(halves[planes[entry]], weights[entry], everyone)
        for n in range(individuals.size):
            result[row, n] = everyone[index(individuals[n])] * scales[n]
    return result
