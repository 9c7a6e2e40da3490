"""The log-likelihood of ancestry proportions, with the origins of all copies summed out, and its derivatives.

    ln L(q) = the sum over an individual's allele copies of ln(q · the allele's frequencies)

Proportions are by tile, and frequencies are [chain, population, allele]. Each kernel adds a chunk's share to
totals that are padded to whole tiles.
"""

import math
from typing import Any

import numpy as np

from popstrata_kernels import maths, simd
from popstrata_kernels.arrays import F32, F64, I32, U32, U64
from popstrata_kernels.bits import index, opaque, wide
from popstrata_kernels.copies import (
    FIRST,
    FIRST_OTHER,
    ROWS_A_WORD,
    SECOND,
    SECOND_OTHER,
    TILE,
    Copies,
    by_row,
    complement,
    own_frequency,
    rows_of,
    take_row,
)
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.lanes import aligned_zeros
from popstrata_kernels.masks import HAS_MASKS, where
from popstrata_kernels.product import on_grid

_LANES = TILE if HAS_MASKS else 16  # as many as the registers hold
_MANTISSA_BITS, _MANTISSA, _BITS_OF_ONE, _EXPONENT_OF_ONE = 23, 0x7FFFFF, 0x3F800000, 127


@inlined
def by_copy(
    bits: U32, row: int, if_allele: Any, if_other: Any, if_neither: Any, lane: int = 0
) -> tuple[Any, Any]:
    """A value for each of a row's two copies."""
    own = bits[index(row)]
    return (
        where(own[FIRST], lane, if_allele, where(own[FIRST_OTHER], lane, if_other, if_neither)),
        where(own[SECOND], lane, if_allele, where(own[SECOND_OTHER], lane, if_other, if_neither)),
    )


@subroutine
def _multiply_tile(
    bits: U32, occupied: U64, proportions: F32, frequencies: F32, mantissas: F32, exponents: I32
) -> None:
    """The product of all chances. Its exponent is moved aside before it can underflow."""
    for lane in range(0, TILE, _LANES):
        zero, exponent = simd.zeros(mantissas, _LANES), simd.zeros(exponents, _LANES)
        one = product = simd.filled(zero, 1)
        taken = 0
        for word in range(occupied.shape[0]):
            rows = rows_of(occupied, word, lane, _LANES)
            while rows:
                row, rows = take_row(rows)
                row += ROWS_A_WORD * word
                frequency = own_frequency(zero, proportions, lane, frequencies, row)
                first, second = by_copy(bits, row, frequency, complement(frequency), one, lane)
                product, taken = product * (first * second), taken + 1
                if taken % 2 == 0:
                    whole = simd.reinterpret(product, exponent)
                    exponent = exponent + (whole >> _MANTISSA_BITS)
                    product = simd.reinterpret((whole & _MANTISSA) | _BITS_OF_ONE, zero)
        simd.store(mantissas, lane, product)
        simd.store(exponents, lane, exponent - taken // 2 * _EXPONENT_OF_ONE)


@kernel
def add_log_likelihoods(copies: Copies, proportions: F32, frequencies: F32, totals: F64) -> None:
    """totals is [chain, individual]."""
    mantissas, exponents = np.empty(TILE, np.float32), np.empty(TILE, np.int32)
    for chain in range(frequencies.shape[0]):
        own = by_row(copies, frequencies[chain])
        for tile in range(copies.bits.shape[0]):
            _multiply_tile(
                copies.bits[tile], copies.occupied[tile], proportions[chain, tile], own, mantissas, exponents
            )
            for i in range(TILE):
                value = maths.log(np.float64(mantissas[i])) + exponents[i] * math.log(2)
                totals[chain, index(tile * TILE + i)] += on_grid(value)


@subroutine
def _fill_derivatives(
    bits: U32, rows: Any, lane: int, proportions: F32, frequencies: F32, second_order: bool, values: F32
) -> None:
    """Set values[row, lane] to the slope of ln L in an individual's own frequency, or to its curvature."""
    zero = simd.zeros(values, _LANES)
    nothing = simd.filled(zero, opaque(wide(0)))  # a known 0 would make each blend two instructions
    while rows:
        row, rows = take_row(rows)
        frequency = simd.at_least(own_frequency(zero, proportions, lane, frequencies, row), 1e-12)
        rest = complement(frequency)
        first, second = by_copy(bits, row, rest, nothing - frequency, nothing, lane)
        variance = frequency * rest
        if second_order:
            first, second = first / variance, second / variance
            simd.store(values, row * _LANES, first * first + second * second)
        else:
            simd.store(values, row * _LANES, (first + second) / variance)


@subroutine
def _add_weighted(values: F32, rows: Any, lane: int, weights: F32, sums: F32) -> None:
    """sums[column, lane] += weights[row, column] · values[row, lane]. Columns come in pairs."""
    zero = simd.zeros(values, _LANES)
    for column in range(0, weights.shape[1], 2):
        place, to_come = column * TILE + lane, rows
        left, right = simd.load(zero, sums, place), simd.load(zero, sums, place + TILE)
        while to_come:
            row, to_come = take_row(to_come)
            value, own = simd.load(zero, values, row * _LANES), weights[index(row)]
            left, right = left + value * own[index(column)], right + value * own[index(column + 1)]
        simd.store(sums, place, left)
        simd.store(sums, place + TILE, right)


@inlined
def _n_columns(n_populations: int, second_order: bool) -> int:
    count = n_populations * (n_populations - 1) // 2 if second_order else n_populations - 1
    return count + count % 2


@allocating
def _contrasts(frequencies: F32, second_order: bool) -> F32:
    """Frequencies [row, population] less their mean, which proportions cannot feel, or their products.

    They sum to 0, so the last population's are left out.
    """
    n_rows, n_populations = frequencies.shape
    result = np.zeros((n_rows, _n_columns(n_populations, second_order)), np.float32)
    for row in range(n_rows):
        own, mean, column = frequencies[row], np.float32(0), 0
        for k in range(n_populations):
            mean += own[index(opaque(k))]
        mean /= np.float32(n_populations)
        for j in range(n_populations - 1):
            for k in range(j + 1 if second_order else 1):
                factor = own[index(opaque(k))] - mean if second_order else np.float32(1)
                result[row, index(column)] = (own[j] - mean) * factor
                column += 1
    return result


@subroutine
def _add_with_last(sums: F32, column: int, totals: F64, place: int, last: int, first: int) -> None:
    for i in range(TILE):
        value = on_grid(sums[index(column), i])
        totals[index(place), index(first + i)] += value
        totals[index(last), index(first + i)] -= value


@subroutine
def _add_curvatures(sums: F32, n_populations: int, totals: F64, first: int) -> None:
    last = n_populations - 1
    for j in range(last):
        for k in range(last):
            column, row = max(j, k) * (max(j, k) + 1) // 2 + min(j, k), j * n_populations
            _add_with_last(sums, column, totals, row + k, row + last, first)
            _add_with_last(sums, column, totals, last * n_populations + last, last * n_populations + k, first)


@kernel
def add_derivatives(
    copies: Copies, proportions: F32, frequencies: F32, second_order: bool, totals: F64
) -> None:
    """Slopes [chain, population, individual] within the simplex, or curvatures [chain, K², individual]."""
    (n_tiles, n_rows, _), n_populations = copies.bits.shape, frequencies.shape[1]
    values = aligned_zeros(ROWS_A_WORD * _LANES)
    sums = aligned_zeros(_n_columns(n_populations, second_order) * TILE).reshape(-1, TILE)
    for chain in range(frequencies.shape[0]):
        own = by_row(copies, frequencies[chain])
        weights = _contrasts(own, second_order)
        for tile in range(n_tiles):
            sums[:] = 0
            for start in range(0, n_rows, ROWS_A_WORD):
                bits, shares = copies.bits[tile, start:], proportions[chain, tile]
                for lane in range(0, TILE, _LANES):
                    rows = rows_of(copies.occupied[tile], start // ROWS_A_WORD, lane, _LANES)
                    _fill_derivatives(bits, rows, lane, shares, own[start:], second_order, values)
                    _add_weighted(values, rows, lane, weights[start:], sums)
            if second_order:
                _add_curvatures(sums, n_populations, totals[chain], tile * TILE)
            for k in range(0 if second_order else n_populations - 1):
                _add_with_last(sums, k, totals[chain], k, n_populations - 1, tile * TILE)
