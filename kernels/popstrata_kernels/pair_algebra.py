"""Weighted least squares for the interaction of two loci, in closed form, on numbers or on vectors of them.

In each population, cell (i, j) of the 3 × 3 table has the predictor a_i + b_j + γ_ij, with γ shared by the
populations and zero in row 0 and column 0. Taking out a leaves each row with two slopes. Taking out b then
leaves four equations for γ, which add over populations.

A Block (p, q, r, g, h) is the equations [[p, q], [q, r]] x = (g, h). A Coupling is a 2 × 2 matrix, by rows.
A System is the Blocks of rows 1 and 2 of γ, and the Coupling between them.
`ridge` makes empty cells harmless.
"""

from typing import Any

from popstrata_kernels.jit import inlined

Block = tuple[Any, Any, Any, Any, Any]
Coupling = tuple[Any, Any, Any, Any]
System = tuple[Block, Block, Coupling]


@inlined
def row_block(weights: Any, residuals: Any, ridge: Any) -> Block:
    """From the three cells of a row."""
    w0, w1, w2 = weights
    scale = 1.0 / (w0 + w1 + w2 + ridge)
    share1, share2, excess = w1 * scale, w2 * scale, residuals[0] + residuals[1] + residuals[2]
    return (
        share1 * (w0 + w2),
        0.0 - share1 * w2,
        share2 * (w0 + w1),
        residuals[1] - share1 * excess,
        residuals[2] - share2 * excess,
    )


@inlined
def add_blocks(a: Block, b: Block) -> Block:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3], a[4] + b[4]


@inlined
def _pivots(block: Block, ridge: Any) -> tuple[Any, Any, Any]:
    """The two reciprocal pivots, and the multiplier between them."""
    first = 1.0 / (block[0] + ridge)
    multiplier = block[1] * first
    return first, 1.0 / (block[2] - multiplier * block[1] + ridge), multiplier


@inlined
def solve(block: Block, g: Any, h: Any, ridge: Any) -> tuple[Any, Any]:
    first, second, multiplier = _pivots(block, ridge)
    y = (h - multiplier * g) * second
    return g * first - multiplier * y, y


@inlined
def _reduce(block: Block, coupling: Coupling, pivot: Block, ridge: Any) -> Block:
    """What is left of `block` without the unknowns of `pivot`, which index the rows of `coupling`."""
    c00, c01, c10, c11 = coupling
    (x0, y0), (x1, y1) = solve(pivot, c00, c10, ridge), solve(pivot, c01, c11, ridge)
    return (
        block[0] - x0 * c00 - y0 * c10,
        block[1] - x0 * c01 - y0 * c11,
        block[2] - x1 * c01 - y1 * c11,
        block[3] - x0 * pivot[3] - y0 * pivot[4],
        block[4] - x1 * pivot[3] - y1 * pivot[4],
    )


@inlined
def no_system(zero: Any) -> System:
    block = (zero, zero, zero, zero, zero)
    return block, block, (zero, zero, zero, zero)


@inlined
def add_population(system: System, row0: Block, row1: Block, row2: Block, ridge: Any) -> System:
    slopes, old = add_blocks(add_blocks(row0, row1), row2), system[2]
    (x0, y0), (x1, y1) = solve(slopes, row1[0], row1[1], ridge), solve(slopes, row1[1], row1[2], ridge)
    return (
        add_blocks(system[0], _reduce(row1, (row1[0], row1[1], row1[1], row1[2]), slopes, ridge)),
        add_blocks(system[1], _reduce(row2, (row2[0], row2[1], row2[1], row2[2]), slopes, ridge)),
        (
            old[0] - x0 * row2[0] - y0 * row2[1],
            old[1] - x0 * row2[1] - y0 * row2[2],
            old[2] - x1 * row2[0] - y1 * row2[1],
            old[3] - x1 * row2[1] - y1 * row2[2],
        ),
    )


@inlined
def interaction(system: System, ridge: Any) -> tuple[Any, Any, Any, Any]:
    """γ_11, γ_12, γ_21 and γ_22."""
    first, second, c = system
    rest = _reduce(second, c, first, ridge)
    x2, y2 = solve(rest, rest[3], rest[4], ridge)
    x1, y1 = solve(first, first[3] - c[0] * x2 - c[1] * y2, first[4] - c[2] * x2 - c[3] * y2, ridge)
    return x1, y1, x2, y2


@inlined
def score(system: System, ridge: Any) -> Any:
    """Rao's statistic."""
    x1, y1, x2, y2 = interaction(system, ridge)
    return x1 * system[0][3] + y1 * system[0][4] + x2 * system[1][3] + y2 * system[1][4]


@inlined
def rank(system: System, ridge: Any, small: Any) -> Any:
    """Nearly the number of pivots that are well above `small`, which must be well above `ridge`."""
    a, b, _ = _pivots(system[0], ridge)
    c, d, _ = _pivots(_reduce(system[1], system[2], system[0], ridge), ridge)
    return _large(a, small) + _large(b, small) + _large(c, small) + _large(d, small)


@inlined
def _large(reciprocal: Any, small: Any) -> Any:
    return 1.0 / (1.0 + small * reciprocal)
