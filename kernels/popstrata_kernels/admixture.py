"""The log-likelihood of ancestry proportions, with the origins of all copies summed out, and its derivatives.

    ln L(q) = the sum over an individual's allele copies of ln(q · the allele's frequencies)

Proportions are by tile, and frequencies are [chain, population, allele]. Each kernel adds a chunk's share to
totals that are padded to whole tiles.
"""

import math
from typing import Any

import numpy as np

from popstrata_kernels import maths, simd
from popstrata_kernels.arrays import F32, F64, I32, U32
from popstrata_kernels.bits import index
from popstrata_kernels.copies import (
    FIRST,
    FIRST_OTHER,
    SECOND,
    SECOND_OTHER,
    TILE,
    Copies,
    by_row,
    complement,
    own_frequency,
)
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.product import on_grid

_ROWS = 32
_MANTISSA_BITS, _MANTISSA, _BITS_OF_ONE, _EXPONENT_OF_ONE = 23, 0x7FFFFF, 0x3F800000, 127


@inlined
def by_copy(bits: U32, row: int, if_allele: Any, if_other: Any, if_neither: Any) -> tuple[Any, Any]:
    """A value for each of a row's two copies."""
    own = bits[index(row)]
    return (
        simd.where(own[FIRST], if_allele, simd.where(own[FIRST_OTHER], if_other, if_neither)),
        simd.where(own[SECOND], if_allele, simd.where(own[SECOND_OTHER], if_other, if_neither)),
    )


@subroutine
def _multiply_tile(bits: U32, proportions: F32, frequencies: F32, mantissas: F32, exponents: I32) -> None:
    """The product of all chances. Its exponent is moved aside before it can underflow."""
    zero, exponent = simd.zeros(mantissas, TILE), simd.zeros(exponents, TILE)
    one = product = simd.filled(zero, 1)
    for row in range(bits.shape[0]):
        frequency = own_frequency(zero, proportions, 0, frequencies, row)
        first, second = by_copy(bits, row, frequency, complement(frequency), one)
        product = product * (first * second)
        if row % 2:
            whole = simd.reinterpret(product, exponent)
            exponent = exponent + (whole >> _MANTISSA_BITS)
            product = simd.reinterpret((whole & _MANTISSA) | _BITS_OF_ONE, zero)
    simd.store(mantissas, 0, product)
    simd.store(exponents, 0, exponent - bits.shape[0] // 2 * _EXPONENT_OF_ONE)


@kernel
def add_log_likelihoods(copies: Copies, proportions: F32, frequencies: F32, totals: F64) -> None:
    """totals is [chain, individual]."""
    mantissas, exponents = np.empty(TILE, np.float32), np.empty(TILE, np.int32)
    for chain in range(frequencies.shape[0]):
        own = by_row(copies, frequencies[chain])
        for tile in range(copies.bits.shape[0]):
            _multiply_tile(copies.bits[tile], proportions[chain, tile], own, mantissas, exponents)
            for i in range(TILE):
                value = maths.log(np.float64(mantissas[i])) + exponents[i] * math.log(2)
                totals[chain, index(tile * TILE + i)] += on_grid(value)


@subroutine
def fill_derivatives(bits: U32, proportions: F32, frequencies: F32, second_order: bool, values: F32) -> None:
    """Set values[row, lane] to the slope of ln L in an individual's own frequency, or to its curvature."""
    zero = simd.zeros(values, TILE)
    for row in range(bits.shape[0]):
        frequency = simd.at_least(own_frequency(zero, proportions, 0, frequencies, row), 1e-12)
        rest = complement(frequency)
        inverse = np.float32(1) / (frequency * rest)
        first, second = by_copy(bits, row, rest, zero - frequency, zero)
        if second_order:
            simd.store(values, row * TILE, (first * first + second * second) * inverse * inverse)
        else:
            simd.store(values, row * TILE, (first + second) * inverse)


@subroutine
def add_weighted(values: F32, weights: F32, sums: F32) -> None:
    """sums[column, lane] += weights[row, column] · values[row, lane], over the rows of `weights`."""
    zero = simd.zeros(values, TILE)
    for column in range(weights.shape[1]):
        even, odd = simd.load(zero, sums, column * TILE), zero
        for row in range(weights.shape[0]):
            even, odd = odd, even + simd.load(zero, values, row * TILE) * weights[row, column]
        simd.store(sums, column * TILE, even + odd)


@allocating
def _contrasts(frequencies: F32, second_order: bool) -> F32:
    """Frequencies [row, population] less their mean, which proportions cannot feel, or their products."""
    n_rows, n_populations = frequencies.shape
    centred = np.empty_like(frequencies)
    for row in range(n_rows):
        mean = np.float32(0)
        for k in range(n_populations):
            mean += frequencies[row, k]
        for k in range(n_populations):
            centred[row, k] = frequencies[row, k] - mean / np.float32(n_populations)
    if not second_order:
        return centred
    products = np.empty((n_rows, n_populations**2), np.float32)
    for row in range(n_rows):
        for j in range(n_populations):
            for k in range(n_populations):
                products[row, j * n_populations + k] = centred[row, j] * centred[row, k]
    return products


@kernel
def add_derivatives(
    copies: Copies, proportions: F32, frequencies: F32, second_order: bool, totals: F64
) -> None:
    """Slopes [chain, population, individual] within the simplex, or curvatures [chain, K², individual]."""
    n_tiles, n_rows, _ = copies.bits.shape
    values, sums = np.empty((_ROWS, TILE), np.float32), np.empty((totals.shape[1], TILE), np.float32)
    for chain in range(frequencies.shape[0]):
        own = by_row(copies, frequencies[chain])
        weights = _contrasts(own, second_order)
        for tile in range(n_tiles):
            sums[:] = 0
            for start in range(0, n_rows, _ROWS):
                bits = copies.bits[tile, start : start + _ROWS]
                fill_derivatives(bits, proportions[chain, tile], own[start:], second_order, values)
                add_weighted(values, weights[start : start + _ROWS], sums)
            for column in range(sums.shape[0]):
                for i in range(TILE):
                    totals[chain, column, index(tile * TILE + i)] += on_grid(sums[column, i])
