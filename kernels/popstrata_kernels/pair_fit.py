"""The likelihood-ratio test of interaction, by Newton's method on the model of `pair_algebra`.

Cell 9k + 3i + j holds those of population k with classes i and j. Its members come in groups that share
their odds before the two loci are considered: one group when there are only counts, or one an individual.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from popstrata_kernels import maths, pair_algebra
from popstrata_kernels.arrays import F64, I64
from popstrata_kernels.bits import index
from popstrata_kernels.jit import allocating, inlined, reduction, subroutine

CELLS = 9
FIELDS = 6
TEST, ANCHOR, PARTNER, DF, STATISTIC, SCALE = range(FIELDS)
"""The fields of a hit. Its statistic, divided by its scale, is a chi-square."""

_RIDGE = 1e-9
_FADE = 0.25
# Where a cell's risk tends to 0 or 1, each step closes a fixed share of the gap, so this is the error too.
_TOLERANCE = 1e-5
_MOST_STEPS, _MOST_HALVINGS, _LONGEST_STEP = 60, 20, 5.0


class Cells(NamedTuple):
    start: I64  # [cell + 1] offsets of groups
    members: F64  # [group]
    odds: F64  # [group]
    size: F64  # [cell]
    cases: F64  # [cell]
    predictor: F64  # [cell] the rest are the state of a fit
    weight: F64
    residual: F64
    step: F64


@allocating
def empty_cells(n_populations: int, n_groups: int) -> Cells:
    """Cell c starts as group c alone, with even odds."""
    n = CELLS * n_populations
    room, state = max(n, n_groups), np.zeros((6, n))
    return Cells(
        np.arange(n + 1),
        np.ones(room),
        np.ones(room),
        state[0],
        state[1],
        state[2],
        state[3],
        state[4],
        state[5],
    )


@inlined
def populations_of(test: int, n_populations: int) -> tuple[int, int]:
    """Tests are numbered by population, and the overall one comes last."""
    return (0, n_populations) if test == n_populations else (test, test + 1)


@reduction
def _sum_groups(members: F64, odds: F64, factor: float) -> tuple[float, float, float]:
    normaliser, expected, weight = 0.0, 0.0, 0.0
    for i in range(members.size):
        own = odds[i] * factor
        share = 1.0 / (1.0 + own)
        normaliser += members[i] * maths.log(1.0 + own)
        expected += members[i] * own * share
        weight += members[i] * own * share * share
    return normaliser, expected, weight


@subroutine
def evaluate(cells: Cells, first: int, last: int) -> float:
    """The log likelihood of populations first to last, less what the groups' own odds add to it."""
    total = 0.0
    for cell in range(index(CELLS * first), index(CELLS * last)):
        cells.weight[cell], cells.residual[cell] = 0.0, 0.0
        if cells.size[cell]:
            begin, end, predictor = cells.start[cell], cells.start[cell + index(1)], cells.predictor[cell]
            normaliser, expected, cells.weight[cell] = _sum_groups(
                cells.members[begin:end], cells.odds[begin:end], math.exp(predictor)
            )
            cells.residual[cell] = cells.cases[cell] - expected
            total += cells.cases[cell] * predictor - normaliser
    return total


@inlined
def _three(values: F64, at: int) -> tuple[float, float, float]:
    return values[index(at)], values[index(at + 1)], values[index(at + 2)]


@inlined
def _rows(cells: Cells, population: int) -> Any:
    at, w, e = CELLS * population, cells.weight, cells.residual
    return (
        pair_algebra.row_block(_three(w, at), _three(e, at), _RIDGE),
        pair_algebra.row_block(_three(w, at + 3), _three(e, at + 3), _RIDGE),
        pair_algebra.row_block(_three(w, at + 6), _three(e, at + 6), _RIDGE),
    )


@subroutine
def _system(cells: Cells, first: int, last: int) -> Any:
    system = pair_algebra.no_system(0.0)
    for population in range(first, last):
        row0, row1, row2 = _rows(cells, population)
        system = pair_algebra.add_population(system, row0, row1, row2, _RIDGE)
    return system


@subroutine
def find_step(cells: Cells, first: int, last: int, interact: np.bool_) -> float:
    """Set Newton's step from the weights and residuals, and return twice the gain that it promises."""
    x1, y1, x2, y2 = 0.0, 0.0, 0.0, 0.0
    if interact:
        x1, y1, x2, y2 = pair_algebra.interaction(_system(cells, first, last), _RIDGE)
    promise = 0.0
    for population in range(first, last):
        row0, row1, row2 = _rows(cells, population)
        slopes = pair_algebra.add_blocks(pair_algebra.add_blocks(row0, row1), row2)
        g = slopes[3] - row1[0] * x1 - row1[1] * y1 - row2[0] * x2 - row2[1] * y2
        h = slopes[4] - row1[1] * x1 - row1[2] * y1 - row2[1] * x2 - row2[2] * y2
        x, y = pair_algebra.solve(slopes, g, h, _RIDGE)
        at = CELLS * population
        for slope1, slope2 in ((x, y), (x + x1, y + y1), (x + x2, y + y2)):
            (w0, w1, w2), (e0, e1, e2) = _three(cells.weight, at), _three(cells.residual, at)
            level = (e0 + e1 + e2 - w1 * slope1 - w2 * slope2) / (w0 + w1 + w2 + _RIDGE)
            cells.step[at], cells.step[at + 1], cells.step[at + 2] = level, level + slope1, level + slope2
            promise += level * (e0 + e1 + e2) + slope1 * e1 + slope2 * e2
            at += 3
    return promise


@subroutine
def maximise(cells: Cells, first: int, last: int, interact: np.bool_) -> float:
    """The greatest log likelihood, starting from the present predictor."""
    best, own = evaluate(cells, first, last), range(CELLS * first, CELLS * last)
    for _ in range(_MOST_STEPS):
        if find_step(cells, first, last, interact) < _TOLERANCE:
            break
        longest = _LONGEST_STEP
        for cell in own:
            longest = max(longest, abs(cells.step[cell]) * (cells.size[cell] > 0))
        move = length = _LONGEST_STEP / longest
        before = best
        for _ in range(_MOST_HALVINGS):
            for cell in own:
                cells.predictor[cell] += move * cells.step[cell]
            best = evaluate(cells, first, last)
            if best >= before:
                break
            length /= 2
            move = -length
    return best


@subroutine
def fit_main_effects(cells: Cells, first: int, last: int) -> float:
    total = 0.0
    for population in range(first, last):
        for cell in range(CELLS * population, CELLS * (population + 1)):
            cells.predictor[cell] = 0.0
        total += maximise(cells, population, population + 1, np.bool_(False))
    return total


@subroutine
def degrees_of_freedom(cells: Cells, first: int, last: int) -> int:
    """How many of the four interactions the cells that have members can tell from main effects."""
    for cell in range(CELLS * first, CELLS * last):
        cells.weight[cell], cells.residual[cell] = cells.size[cell] > 0, 0.0
    return int(pair_algebra.rank(_system(cells, first, last), _RIDGE, 1e-5) + 0.5)


@inlined
def _margin_leverage(weight: F64, population: int, cell: int) -> float:
    """A cell's leverage without the interaction, as it would be if the loci were independent."""
    total, row, column = _RIDGE, 0.0, 0.0
    for other in range(CELLS):
        own = weight[index(CELLS * population + other)]
        total, row, column = (
            total + own,
            row + own * (other // 3 == cell // 3),
            column + own * (other % 3 == cell % 3),
        )
    return 1 - (1 - row / total) * (1 - column / total)


@subroutine
def bartlett_factor(cells: Cells, first: int, last: int, df: int) -> float:
    """By how much small cells inflate the statistic. Call it once the main effects are fitted.

    A free risk for a cell of n members and variance w adds (1/w - 1/n) / 6 too much to the mean. Each cell
    adds that, times the rise in its squared leverage. The term fades out where all populations
    together have a variance below about 1/2: the expansion fails there, and the cell cannot reach the tail.
    """
    excess = 0.0
    for cell in range(CELLS):
        pooled = 0.0
        for population in range(first, last):
            pooled += cells.weight[index(CELLS * population + cell)] + _RIDGE
        fade = pooled**2 / (pooled**2 + _FADE)
        for population in range(first, last):
            weight, size = cells.weight[CELLS * population + cell], cells.size[CELLS * population + cell]
            if size:
                before = _margin_leverage(cells.weight, population, cell)
                after = before + (1 - before) * (weight + _RIDGE) / pooled
                excess += (after**2 - before**2) * (1 / (weight + _RIDGE) - 1 / size) * fade / 6
    return 1 + excess / df
