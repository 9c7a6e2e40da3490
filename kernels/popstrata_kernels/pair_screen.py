"""Cheap tests, on vectors of tables, that spare nearly all pairs the exact fit.

Within a population, the statistic is the least deviance of any model without interaction. So the deviance of
one such model is a ceiling on it, and we take the one whose odds are the product of the two margins' odds.
With ln r ≤ (r - 1)(r + 5) / (4r + 2), which is tight to third order, the ceiling needs no logarithm.

Overall, the sum of the ceilings is a ceiling, but a loose one with many populations. Pairs that pass it are
screened by the score statistic, which bounds nothing and is given a margin.
"""

from typing import Any

from popstrata_kernels import pair_algebra, simd
from popstrata_kernels.jit import inlined

_SMOOTHING = 0.05  # keeps all odds finite, and any value leaves the ceiling valid
_TINY = 1e-20


@inlined
def _odds(cases: Any, controls: Any) -> Any:
    return (cases + _SMOOTHING) / (controls + _SMOOTHING)


@inlined
def _margin_odds(cases: Any, controls: Any) -> tuple[Any, Any]:
    """The factors of the rows and of the columns, from two results of `read_table`."""
    (_, a, b, total), (_, c, d, other_total) = cases, controls
    scale = _odds(other_total, total)
    rows = _odds(a[0], c[0]) * scale, _odds(a[1], c[1]) * scale, _odds(a[2], c[2]) * scale
    return rows, (_odds(b[0], d[0]), _odds(b[1], d[1]), _odds(b[2], d[2]))


@inlined
def _cell_ceiling(cases: Any, controls: Any, odds: Any) -> Any:
    """Twice the ceiling. All counts here are scaled by 1 + odds, which saves a division."""
    size, excess = cases + controls, cases - controls * odds
    expected = size * odds
    spread = (expected + excess * (2 / 3)) * (size - excess * (2 / 3))
    return excess * excess * (spread + size * expected) / (spread * expected + _TINY)


@inlined
def _row_ceiling(cases: Any, controls: Any, row: Any, columns: Any) -> tuple[Any, Any]:
    total = (
        _cell_ceiling(cases[0], controls[0], row * columns[0])
        + _cell_ceiling(cases[1], controls[1], row * columns[1])
        + _cell_ceiling(cases[2], controls[2], row * columns[2])
    )
    least = simd.minimum(cases[0] + controls[0], cases[1] + controls[1])
    return total, simd.minimum(least, cases[2] + controls[2])


@inlined
def ceiling(cases: Any, controls: Any) -> tuple[Any, Any]:
    """The most that a population's statistic can be, and the size of its smallest cell."""
    rows, columns = _margin_odds(cases, controls)
    total0, least0 = _row_ceiling(cases[0][0], controls[0][0], rows[0], columns)
    total1, least1 = _row_ceiling(cases[0][1], controls[0][1], rows[1], columns)
    total2, least2 = _row_ceiling(cases[0][2], controls[0][2], rows[2], columns)
    # A little over a half, for rounding.
    return (total0 + total1 + total2) * 0.5005, simd.minimum(simd.minimum(least0, least1), least2)


@inlined
def _cell_fit(cases: Any, controls: Any, odds: Any) -> tuple[Any, Any]:
    share = 1.0 / (odds + 1.0)
    return (cases + controls) * odds * share * share, (cases - controls * odds) * share


@inlined
def _row_block(cases: Any, controls: Any, row: Any, columns: Any, ridge: Any) -> Any:
    w0, e0 = _cell_fit(cases[0], controls[0], row * columns[0])
    w1, e1 = _cell_fit(cases[1], controls[1], row * columns[1])
    w2, e2 = _cell_fit(cases[2], controls[2], row * columns[2])
    return pair_algebra.row_block((w0, w1, w2), (e0, e1, e2), ridge)


@inlined
def add_to_score(system: Any, cases: Any, controls: Any, ridge: Any) -> Any:
    """Add a population to the equations of the overall score statistic."""
    rows, columns = _margin_odds(cases, controls)
    return pair_algebra.add_population(
        system,
        _row_block(cases[0][0], controls[0][0], rows[0], columns, ridge),
        _row_block(cases[0][1], controls[0][1], rows[1], columns, ridge),
        _row_block(cases[0][2], controls[0][2], rows[2], columns, ridge),
        ridge,
    )
