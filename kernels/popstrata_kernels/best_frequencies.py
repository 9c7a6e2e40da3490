"""The likeliest allele frequencies for given admixture proportions, by Newton's method at each locus.

Slopes and curvatures in the frequencies are sums over individuals, of a value for each row times the
individual's proportions or their products. So they are matrix products.
"""

from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import simd
from popstrata_kernels.admixture import by_copy
from popstrata_kernels.arrays import F32, F64, I32, I64, U32
from popstrata_kernels.bits import index
from popstrata_kernels.copies import TILE, Copies, by_row, by_tile, complement, own_frequency
from popstrata_kernels.jit import allocating, inlined, kernel, subroutine
from popstrata_kernels.newton import Problem, new_problem, room_to_fall, solve, steadied

_ROWS, _TILES, _LANES = 16, 16, 8
_STRIP = _TILES * TILE
_EXCHANGES = 4  # rounds of trades within one step, at a locus with many alleles


class Weights(NamedTuple):
    """Proportions as the kernels take them. Columns are padded to a multiple of 3."""

    tiles: F32  # [tile, population, lane]
    single: F32  # [strip, population, individual in strip]
    paired: F32  # [strip, pair of populations, individual in strip]


@kernel
def weights_of(proportions: F32) -> Weights:
    """From proportions[population, individual]."""
    n_populations, n_individuals = proportions.shape
    n_strips, n_pairs = -(-n_individuals // _STRIP), n_populations * (n_populations + 1) // 2
    single = np.zeros((n_strips, n_populations + -n_populations % 3, _STRIP), np.float32)
    paired = np.zeros((n_strips, n_pairs + -n_pairs % 3, _STRIP), np.float32)
    for strip in range(n_strips):
        start, pair = strip * _STRIP, 0
        for j in range(n_populations):
            for i in range(min(_STRIP, n_individuals - start)):
                single[strip, j, i] = proportions[j, start + i]
            for k in range(j + 1):
                for i in range(_STRIP):
                    paired[strip, pair, i] = single[strip, j, i] * single[strip, k, i]
                pair += 1
    return Weights(by_tile(proportions.reshape(1, n_populations, n_individuals))[0], single, paired)


@subroutine
def _fill_strip(bits: U32, tiles: F32, frequencies: F32, rows: I64, slopes: F32, curvatures: F32) -> None:
    """[row, individual in strip]: both derivatives of ln L in the individual's own frequency."""
    zero = simd.zeros(slopes, TILE)
    for tile in range(bits.shape[0]):
        own_bits, proportions = bits[tile], tiles[tile]
        for i in range(rows.size):
            frequency = simd.at_least(own_frequency(zero, proportions, 0, frequencies, rows[i]), 1e-12)
            rest = complement(frequency)
            inverse = np.float32(1) / (frequency * rest)
            first, second = by_copy(own_bits, rows[i], rest * inverse, zero - frequency * inverse, zero)
            simd.store(slopes, i * _STRIP + tile * TILE, first + second)
            simd.store(curvatures, i * _STRIP + tile * TILE, first * first + second * second)


@inlined
def _add_three(sums: Any, values: Any, weights: Any) -> Any:
    return sums[0] + values * weights[0], sums[1] + values * weights[1], sums[2] + values * weights[2]


@inlined
def _flush_three(sums: Any, totals: F64, row: int, column: int) -> None:
    totals[index(row), index(column)] += simd.total(sums[0])
    totals[index(row), index(column + 1)] += simd.total(sums[1])
    totals[index(row), index(column + 2)] += simd.total(sums[2])


@subroutine
def _add_products(values: F32, n_rows: int, weights: F32, length: int, totals: F64) -> None:
    """totals[row, column] += values[row] · weights[column], 4 rows by 3 columns at a time in registers."""
    zero = simd.zeros(values, _LANES)
    for column in range(0, weights.shape[0], 3):
        for row in range(0, n_rows, 4):
            a = b = c = d = (zero, zero, zero)
            for i in range(length // _LANES):
                at_row, at_column = row * _STRIP + i * _LANES, column * _STRIP + i * _LANES
                three = (
                    simd.load(zero, weights, at_column),
                    simd.load(zero, weights, at_column + _STRIP),
                    simd.load(zero, weights, at_column + 2 * _STRIP),
                )
                a = _add_three(a, simd.load(zero, values, at_row), three)
                b = _add_three(b, simd.load(zero, values, at_row + _STRIP), three)
                c = _add_three(c, simd.load(zero, values, at_row + 2 * _STRIP), three)
                d = _add_three(d, simd.load(zero, values, at_row + 3 * _STRIP), three)
            _flush_three(a, totals, row, column)
            _flush_three(b, totals, row + 1, column)
            _flush_three(c, totals, row + 2, column)
            _flush_three(d, totals, row + 3, column)


@allocating
def _derivatives(copies: Copies, weights: Weights, frequencies: F32, rows: I64) -> tuple[F64, F64]:
    """Slopes [listed row, population] and curvatures [listed row, pair], at frequencies[row, population]."""
    slopes = np.zeros((rows.size + 3, weights.single.shape[1]))
    curvatures = np.zeros((rows.size + 3, weights.paired.shape[1]))
    values = np.zeros((2, _ROWS, _STRIP), np.float32)
    for strip in range(weights.single.shape[0]):
        bits, tiles = copies.bits[strip * _TILES : (strip + 1) * _TILES], weights.tiles[strip * _TILES :]
        for start in range(0, rows.size, _ROWS):
            some, length = rows[start : start + _ROWS], bits.shape[0] * TILE
            _fill_strip(bits, tiles, frequencies, some, values[0], values[1])
            _add_products(values[0], some.size, weights.single[strip], length, slopes[start:])
            _add_products(values[1], some.size, weights.paired[strip], length, curvatures[start:])
    return slopes, curvatures


@subroutine
def _add_row(slope: F64, curvature: F64, slopes: F64, curvatures: F64) -> None:
    """Add a row's derivatives to its allele's."""
    pair = 0
    for j in range(slopes.size):
        slopes[j] += slope[j]
        for k in range(j + 1):
            curvatures[j, k] += curvature[index(pair)]
            curvatures[k, j] = curvatures[j, k]
            pair += 1


@subroutine
def _step_two_alleles(problem: Problem, frequencies: F32, allele: int) -> float:
    for k in range(problem.slope.size):
        frequency, curvature = np.float64(frequencies[k, allele]), problem.curvature[k, k]
        problem.low[k] = -room_to_fall(frequency, curvature)
        problem.high[k] = room_to_fall(1 - frequency, curvature)
        problem.curvature[k, k] = steadied(curvature)
    gain = solve(problem)
    for k in range(problem.slope.size):
        frequencies[k, allele] += problem.step[k]
        frequencies[k, allele - 1] = 1 - frequencies[k, allele]
    return gain


@allocating
def _step_many_alleles(problem: Problem, frequencies: F32, first: int, slopes: F64, curvatures: F64) -> float:
    """Each allele in turn trades with each population's commonest, which is a problem of two alleles."""
    n_alleles, n_populations = slopes.shape
    values, lowest, gain = np.empty(slopes.shape), np.empty(slopes.shape), 0.0
    partner = np.zeros(n_populations, np.int64)
    for a in range(n_alleles):
        for k in range(n_populations):
            values[a, k] = frequencies[k, first + a]
            lowest[a, k] = values[a, k] - room_to_fall(values[a, k], curvatures[a, k, k])
            partner[k] = a if values[a, k] > values[partner[k], k] else partner[k]
    for turn in range(_EXCHANGES * n_alleles):
        a = turn % n_alleles
        for j in range(n_populations):
            b = partner[j]
            for k in range(n_populations):
                problem.curvature[j, k] = curvatures[a, j, k] + curvatures[b, j, k] * (partner[k] == b)
            problem.curvature[j, j] = steadied(problem.curvature[j, j])
            problem.slope[j] = slopes[a, j] - slopes[b, j]
            problem.low[j] = min(lowest[a, j] - values[a, j], 0.0) * (a != b)
            problem.high[j] = max(values[b, j] - lowest[b, j], 0.0) * (a != b)
        gain += solve(problem)
        for j in range(n_populations):
            b, step = partner[j], problem.step[j]
            values[a, j] += step
            values[b, j] -= step
            for k in range(n_populations):
                slopes[a, k] -= curvatures[a, j, k] * step
                slopes[b, k] += curvatures[b, j, k] * step
    for k in range(n_populations):
        total = 0.0
        for a in range(n_alleles):
            total += values[a, k]
        for a in range(n_alleles):
            frequencies[k, first + a] = values[a, k] / total
    return gain


@kernel
def refit_frequencies(
    copies: Copies,
    locus: I32,
    allele_start: I64,
    weights: Weights,
    frequencies: F32,
    rounds: int,
    enough: float,
) -> None:
    """Improve frequencies[population, allele]. A locus is done once a step promises less than `enough`."""
    n_populations = frequencies.shape[0]
    problem, rows = new_problem(n_populations), np.arange(copies.slot.size)
    for _ in range(rounds):
        slopes, curvatures = _derivatives(copies, weights, by_row(copies, frequencies), rows)
        start, n_kept = 0, 0
        while start < rows.size:
            own, end = locus[copies.slot[rows[start]]], start + 1
            while end < rows.size and locus[copies.slot[rows[end]]] == own:
                end += 1
            first, n_alleles = allele_start[own], allele_start[own + 1] - allele_start[own]
            if n_alleles == 2:
                problem.slope[:] = 0
                problem.curvature[:] = 0
                for i in range(start, end):
                    _add_row(slopes[i], curvatures[i], problem.slope, problem.curvature)
                gain = _step_two_alleles(problem, frequencies, first + 1)
            else:
                by_allele = np.zeros((n_alleles, n_populations))
                squares = np.zeros((n_alleles, n_populations, n_populations))
                for i in range(start, end):
                    allele = copies.slot[rows[i]] - first
                    _add_row(slopes[i], curvatures[i], by_allele[allele], squares[allele])
                gain = _step_many_alleles(problem, frequencies, first, by_allele, squares)
            if gain > enough:
                for i in range(start, end):
                    rows[n_kept] = rows[i]
                    n_kept += 1
            start = end
        if not n_kept:
            break
        rows = rows[:n_kept]
