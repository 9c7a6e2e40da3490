"""Cheap tests, on vectors of tables, that spare nearly all pairs the exact fit.

Within a population, the statistic is the least deviance of any model without interaction. So the deviance of
one such model is a ceiling on it, and we take the one whose odds are the product of each locus's own odds.
With ln r ≤ (r - 1)(r + 5) / (4r + 2), which is tight to third order, the ceiling needs no logarithm.

Overall, the sum of the ceilings is a ceiling, but a loose one with many populations. Pairs that pass it are
screened by the score statistic, which bounds nothing and is given a margin.
"""

from typing import Any

from popstrata_kernels import pair_algebra, simd
from popstrata_kernels.jit import inlined

_TINY = 1e-20


@inlined
def _cell_ceiling(cases: Any, controls: Any, odds: Any) -> Any:
    """Twice the ceiling. All counts here are scaled by 1 + odds, which saves a division."""
    size, excess = cases + controls, cases - controls * odds
    expected = size * odds
    spread = (expected + excess * (2 / 3)) * (size - excess * (2 / 3))
    return excess * excess * ((spread + size * expected) / (spread * expected + _TINY))


@inlined
def _row_ceiling(cases: Any, controls: Any, row: Any, columns: Any) -> Any:
    return (
        _cell_ceiling(cases[0], controls[0], row * columns[0])
        + _cell_ceiling(cases[1], controls[1], row * columns[1])
        + _cell_ceiling(cases[2], controls[2], row * columns[2])
    )


@inlined
def ceiling(cases: Any, controls: Any, odds: Any) -> Any:
    """The most that a population's statistic can be, from `read_table` and `read_odds`."""
    rows, columns = odds
    total = (
        _row_ceiling(cases[0], controls[0], rows[0], columns)
        + _row_ceiling(cases[1], controls[1], rows[1], columns)
        + _row_ceiling(cases[2], controls[2], rows[2], columns)
    )
    return total * 0.5005  # a little over a half, for rounding


@inlined
def _sizes(cases: Any, controls: Any) -> tuple[Any, Any, Any]:
    return cases[0] + controls[0], cases[1] + controls[1], cases[2] + controls[2]


@inlined
def freedom_lost(cases: Any, controls: Any, one: Any) -> Any:
    """At least as many degrees of freedom as a testable table lacks. An empty cell costs at most one."""
    n00, n01, n02 = _sizes(cases[0], controls[0])
    n10, n11, n12 = _sizes(cases[1], controls[1])
    n20, n21, n22 = _sizes(cases[2], controls[2])
    usual = simd.minimum(simd.minimum(n00, n01), simd.minimum(n10, n11))
    usual = simd.minimum(usual, simd.minimum(simd.minimum(n02, n20), one))
    return 3.0 - usual * (simd.minimum(n12, one) + simd.minimum(n21, one) + simd.minimum(n22, one))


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
def add_to_score(system: Any, cases: Any, controls: Any, odds: Any, ridge: Any) -> Any:
    """Add a population to the equations of the overall score statistic."""
    rows, columns = odds
    return pair_algebra.add_population(
        system,
        _row_block(cases[0], controls[0], rows[0], columns, ridge),
        _row_block(cases[1], controls[1], rows[1], columns, ridge),
        _row_block(cases[2], controls[2], rows[2], columns, ridge),
        ridge,
    )
